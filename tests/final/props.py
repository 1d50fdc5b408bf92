"""Things that stand around a card, and ways to put a card into a shot. See `stage`."""

import bpy

from tests.final import stage


def _principled(obj, **values):
    tree = obj.data.materials[0].node_tree
    shader = tree.nodes["Principled BSDF"]
    tree.links.new(shader.outputs[0], tree.nodes["Material Output"].inputs[0])
    for name, value in values.items():
        shader.inputs[name.replace("_", " ").title().replace("Ior", "IOR")].default_value = value
    return obj


def lit_cube(**transform):
    return _principled(stage.add_cube(**transform), base_color=(0.8, 0.3, 0.1, 1))


def holdout_cube(**transform):
    return stage.add_cube(is_holdout=True, **transform)


def pane(alpha=0.4, **transform):
    obj = stage.add_mesh_card(color=stage.RED, **transform)
    obj.color[3] = alpha
    return _principled(
        obj, base_color=(0, 0, 0, 1), emission_color=(1, 0, 0, 1), emission_strength=1, alpha=alpha
    )


def blended_pane(**transform):
    obj = pane(**transform)
    obj.data.materials[0].surface_render_method = "BLENDED"
    return obj


def glass(**transform):
    obj = stage.add_cube(color=(1, 1, 1), **transform)
    return _principled(obj, base_color=(1, 0.9, 0.8, 1), transmission_weight=1, roughness=0, ior=1.1)


def fog(**transform):
    obj = stage.add_cube(**transform)
    tree = obj.data.materials[0].node_tree
    tree.links.clear()
    volume = tree.nodes.new("ShaderNodeVolumePrincipled")
    volume.inputs["Color"].default_value, volume.inputs["Emission Strength"].default_value = (0, 0, 0, 1), 0.3
    tree.links.new(volume.outputs[0], tree.nodes["Material Output"].inputs["Volume"])
    return obj


def drawing(**transform):
    bpy.ops.object.grease_pencil_add(type="MONKEY")
    return stage.placed(bpy.context.view_layer.objects.active, transform)


def into_collection(obj, in_scene=True):
    collection = bpy.data.collections.new("Scan")
    for home in obj.users_collection:
        home.objects.unlink(obj)
    collection.objects.link(obj)
    if in_scene:
        bpy.context.scene.collection.children.link(collection)
    return collection


def _at_points(points):
    mesh = bpy.data.meshes.new("Points")
    mesh.from_pydata(points, [], [])
    return stage.link(bpy.data.objects.new("Points", mesh))


def collection_instance(card):
    empty = stage.link(bpy.data.objects.new("Instance", None))
    empty.instance_type, empty.instance_collection = "COLLECTION", into_collection(card, in_scene=False)
    return empty


def linked_instance(card, library):
    collection = into_collection(card, in_scene=False)
    bpy.data.libraries.write(str(library), {collection})
    name = collection.name
    bpy.data.batch_remove([collection, card])
    with bpy.data.libraries.load(str(library), link=True) as (_, linked):
        linked.collections = [name]
    empty = stage.link(bpy.data.objects.new("Instance", None))
    empty.instance_type, empty.instance_collection = "COLLECTION", linked.collections[0]
    return empty


def particles(card, points):
    into_collection(card, in_scene=False)
    emitter = _at_points(points)
    settings = emitter.modifiers.new("Particles", "PARTICLE_SYSTEM").particle_system.settings
    settings.count, settings.emit_from, settings.use_emit_random = len(points), "VERT", False
    settings.frame_start = settings.frame_end = -1
    settings.physics_type, settings.normal_factor, settings.particle_size = "NO", 0, 0.6
    settings.use_rotations, settings.rotation_mode = True, "GLOB_X"
    # Blender turns a particle's X axis to its rotation.
    settings.use_rotation_instance, card.track_axis = False, "POS_X"
    settings.render_type, settings.instance_object = "OBJECT", card
    return emitter


def scattered(card, points, way):
    """By Geometry Nodes, from a "collection", as an "instance", as "geometry" or "realized"."""
    source = into_collection(card, in_scene=False)
    tree = bpy.data.node_groups.new("Scatter", "GeometryNodeTree")
    for side in ("INPUT", "OUTPUT"):
        tree.interface.new_socket("Geometry", in_out=side, socket_type="NodeSocketGeometry")
    scatter = last = tree.nodes.new("GeometryNodeInstanceOnPoints")
    scatter.inputs["Scale"].default_value = (0.6, 0.6, 0.6)
    info = tree.nodes.new("GeometryNodeCollectionInfo" if way == "collection" else "GeometryNodeObjectInfo")
    info.inputs[0].default_value = source if way == "collection" else card
    if way == "instance":
        info.inputs["As Instance"].default_value = True
    if way == "realized":
        last = tree.nodes.new("GeometryNodeRealizeInstances")
        tree.links.new(scatter.outputs[0], last.inputs[0])
    tree.links.new(info.outputs[-1], scatter.inputs["Instance"])
    tree.links.new(tree.nodes.new("NodeGroupInput").outputs[0], scatter.inputs["Points"])
    tree.links.new(last.outputs[0], tree.nodes.new("NodeGroupOutput").inputs[0])
    obj = _at_points(points)
    obj.modifiers.new("Scatter", "NODES").node_group = tree
    return obj

"""Builds small shots. It needs only bpy and numpy, so the real program can import it too.

The camera stands at -Y and looks at the origin. A card is a flat square in the XZ plane, made either of
splats or of a glowing mesh: the mesh, rendered by Blender alone, is the right answer for the splats.
"""

import math
from functools import partial

import bpy
import numpy as np

SIZE = (96, 64)
DISTANCE = 6.0
CARD_COLOR = (0.2, 0.8, 0.4)  # display values
RED, BLUE, YELLOW, BLACK = (1, 0, 0), (0, 0, 1), (1, 1, 0), (0, 0, 0)


def linear(display):
    display = np.asarray(display, float)
    return np.where(display <= 0.04045, display / 12.92, ((display + 0.055) / 1.055) ** 2.4)


def new_shot(engine="CYCLES", world=BLUE, samples=16):
    bpy.ops.wm.read_homefile(use_empty=True, load_ui=False)
    return set_up(bpy.context.scene, engine, world, samples)


def set_up(scene, engine, world=BLUE, samples=16):
    render = scene.render
    render.engine = engine
    render.resolution_x, render.resolution_y = SIZE
    render.dither_intensity = 0
    scene.view_settings.view_transform = "Standard"
    scene.cycles.samples = scene.eevee.taa_render_samples = samples
    scene.cycles.use_denoising = scene.cycles.use_adaptive_sampling = False
    scene.display.shading.light, scene.display.shading.color_type = "FLAT", "OBJECT"
    scene.world = bpy.data.worlds.new("World")
    scene.world.color = world
    scene.world.node_tree.nodes["Background"].inputs["Color"].default_value = (*world, 1)
    # EEVEE's default probes take a software driver many seconds.
    scene.world.probe_resolution = scene.eevee.gi_cubemap_resolution = "128"
    scene.eevee.use_shadows = scene.eevee.use_fast_gi = False
    scene.camera = add_camera()
    return scene


def add_camera(location=(0, -DISTANCE, 0)):
    camera = link(bpy.data.objects.new("Camera", bpy.data.cameras.new("Camera")))
    camera.location, camera.rotation_euler = location, (math.pi / 2, 0, 0)
    return camera


def add_splats(path, **transform):
    bpy.ops.splat_stream.import_scene(filepath=str(path), up_axis="+Z")
    return placed(bpy.context.view_layer.objects.active, transform)


def add_mesh_card(color=None, **transform):
    mesh = bpy.data.meshes.new("Card")
    mesh.from_pydata([(-1, 0, -1), (1, 0, -1), (1, 0, 1), (-1, 0, 1)], [], [(0, 1, 2, 3)])
    return _glowing(mesh, linear(CARD_COLOR) if color is None else color, transform)


def add_unlit_card(**transform):
    """Like a scan, it lights nothing and casts no shadow."""
    card = lights_nothing(add_mesh_card(**transform))
    card.data.materials[0].cycles.emission_sampling = "NONE"
    return card


def lights_nothing(obj):
    obj.visible_diffuse = obj.visible_glossy = obj.visible_shadow = obj.visible_volume_scatter = False
    return obj


def add_cube(color=RED, **transform):
    corners = [(x, y, z) for x in (-0.5, 0.5) for y in (-0.5, 0.5) for z in (-0.5, 0.5)]
    faces = [(0, 1, 3, 2), (4, 6, 7, 5), (0, 4, 5, 1), (2, 3, 7, 6), (0, 2, 6, 4), (1, 5, 7, 3)]
    mesh = bpy.data.meshes.new("Cube")
    mesh.from_pydata(corners, [], faces)
    return _glowing(mesh, color, transform)


def half_buried_cube(add_card):
    """A card that fills the picture, and a cube with one corner through it."""
    card = add_card(scale=(2.6, 2.6, 2.6))
    add_cube(location=(0, 0.15, 0), rotation_euler=(0.6, 0.3, 0.7), scale=(1.4, 1.4, 1.4))
    return card


def meshes_around_a_veil(veil):
    """A red card behind the veil's left half, and a yellow one in front of its right half."""
    add_splats(veil)
    add_mesh_card(RED, location=(-1, 1, 0))
    add_mesh_card(YELLOW, location=(1.2, -1, 0))


def acts(card, veil):
    """Frame 1: the half-buried cube. 2: the same with a mesh card. 3: the veil. 4: a holdout."""
    scene = bpy.context.scene
    builders = (
        lambda: half_buried_cube(partial(add_splats, card)),
        lambda: half_buried_cube(add_mesh_card),
        lambda: meshes_around_a_veil(veil),
        lambda: (add_splats(card), setattr(add_cube(location=(0, -2, 0)), "is_holdout", True)),
    )
    scene.frame_end = len(builders)
    for number, act in enumerate(builders, 1):
        before = set(scene.objects)
        act()
        for obj in set(scene.objects) - before:
            keyframe(obj, "hide_render", {frame: frame != number for frame in range(1, len(builders) + 1)})


def fly_past(row):
    """Ten blurred frames under a splat budget."""
    scene = new_shot(samples=2)
    scene.frame_end, scene.render.use_motion_blur = 10, True
    settings = scene.splat_stream_render
    settings.use_full_detail, settings.splat_budget, settings.blur_samples = False, 1800, 2
    add_splats(row)
    add_cube(location=(0.5, 0, 0), rotation_euler=(0.6, 0.3, 0.7))
    keyframe(scene.camera, "location", {1: (-3, -4, 0), 10: (3, -4, 0)})
    return scene


def keyframe(owner, path, values):
    """Linear keys, from {frame: value}."""
    for frame, value in values.items():
        setattr(owner, path, value)
        owner.keyframe_insert(path, frame=frame)
    for curve in owner.id_data.animation_data.action.layers[0].strips[0].channelbags[0].fcurves:
        for point in curve.keyframe_points:
            point.interpolation = "LINEAR"


def render_to(path, **options):
    bpy.context.scene.render.filepath = str(path)
    bpy.ops.render.render(write_still=True, **options)
    return path


def _glowing(mesh, color, transform):
    material = bpy.data.materials.new("Glow")
    nodes = material.node_tree.nodes
    emission = nodes.new("ShaderNodeEmission")
    emission.inputs["Color"].default_value = (*color, 1)
    material.node_tree.links.new(emission.outputs[0], nodes["Material Output"].inputs["Surface"])
    mesh.materials.append(material)
    obj = link(bpy.data.objects.new(mesh.name, mesh))
    obj.color = material.diffuse_color = (*color, 1)
    return placed(obj, transform)


def link(obj):
    bpy.context.scene.collection.objects.link(obj)
    return obj


def placed(obj, transform):
    for name, value in transform.items():
        setattr(obj, name, value)
    return obj

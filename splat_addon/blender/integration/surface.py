"""A scan's surface as a Blender object."""

from typing import TYPE_CHECKING, Any

import bpy
import numpy as np
from bpy.props import BoolProperty, IntProperty, StringProperty
from mathutils import Matrix

from ...core.arrays import Array
from ...core.errors import SplatError, quoted
from ...core.gamut import srgb_to_linear
from .. import brackets, crops, paths, placements, preferences
from ..final.graph import Graph
from ..long_work import LongWork
from ..objects import EditsSplatObject, is_deleted, splat_objects
from . import glow
from .glow import COLOR, paint

if TYPE_CHECKING:
    from ...surface.meshing import Shell
    from ...surface.surfacing import Surfacing

RESOLUTION, FACES = 400, 1_000_000
_UNDRAWN, _MATERIAL = "Splat Stream Undrawn", "Splat Stream Surface"
# The brackets leave out the outermost splats, which in a room are its walls.
_BULK_GROWTH = 1.2


def surface_of(scan: bpy.types.Object) -> Any:
    """Its own, and not one that it shares with the scan from which it was duplicated."""
    surface = scan.splat_stream.surface
    return surface if surface and not is_deleted(surface) and surface.parent == scan else None


def name_of(instance: placements.Instance) -> str:
    """Of what a surface is built from."""
    return f"{instance.whole_rule.digest} {instance.object.splat_stream.up_axis} {instance.look.grade}"


class BuildsSurface(LongWork, EditsSplatObject):
    bl_options: Any = {"REGISTER", "UNDO"}
    doing = "Building the surface"

    def surfacing(self, context: bpy.types.Context, region: str, resolution: int, faces: int) -> "Surfacing":
        from ...streaming.jobs import JobPool
        from ...surface.surfacing import SurfaceWishes, Surfacing

        depsgraph, camera = context.evaluated_depsgraph_get(), context.scene.camera
        instance = placements.own_instance(depsgraph, context.object)
        if region:
            if region not in bpy.data.objects:
                raise SplatError(f"There is no object named {quoted(region)}")
            box = bpy.data.objects[region].evaluated_get(depsgraph)
            place, focus = np.array(box.matrix_world, np.float64) @ crops.box_of(box), None
            if not crops.has_volume(place):
                raise SplatError(f"{quoted(region)} is flat, so nothing lies in it")
        else:
            low, high = brackets.file_corners(context.object)[[0, -1]]
            bulk = np.diag([*(_BULK_GROWTH * (high - low) / 2 + 0.01 * (high - low).max()), 1])
            bulk[:3, 3] = (low + high) / 2
            place = instance.matrix @ bulk
            focus = np.array(camera.evaluated_get(depsgraph).matrix_world.translation) if camera else None
        self._scan_id, self._name = context.object.session_uid, name_of(instance)
        self._from_world = brackets.file_to_object(context.object) @ np.linalg.inv(instance.matrix)
        self._grade = instance.look.grade.matrix(is_linear=False)
        wishes = SurfaceWishes(place, focus, resolution, faces)
        location = paths.location_of(context.object)
        return Surfacing(
            location, instance.matrix, instance.whole_rule, wishes, preferences.read_options(), JobPool()
        )

    def attach(self, shell: "Shell") -> Any:
        """Gives the scan, which may have been deleted meanwhile. An earlier surface keeps its settings."""
        scan: Any = next((obj for obj in splat_objects() if obj.session_uid == self._scan_id), None)
        if scan is None:
            raise SplatError("The scan was deleted")
        positions = shell.positions @ self._from_world[:3, :3].T + self._from_world[:3, 3]
        quads = shell.quads if np.linalg.det(self._from_world) > 0 else shell.quads[:, ::-1]
        colors = srgb_to_linear((shell.colors @ self._grade[:, :3].T + self._grade[:, 3]).clip(0, 1))
        # Blender keeps single precision, which survey coordinates would use up.
        middle = positions.mean(axis=0).astype(np.float32)
        mesh = _mesh(f"{scan.name} Surface", positions - middle, quads, colors)
        surface = surface_of(scan) or _new_surface(scan, mesh)
        if (earlier := surface.data) != mesh:
            earlier.user_remap(mesh)
            bpy.data.meshes.remove(earlier)
        surface.matrix_parent_inverse, surface.matrix_basis = Matrix(), Matrix.Translation(middle)
        scan.splat_stream.surface, scan.splat_stream.surface_for = surface, self._name
        return scan


class SPLAT_STREAM_OT_build_surface(BuildsSurface, bpy.types.Operator):
    """Make a mesh that follows the splats, to snap to, measure, walk on and collide with. It is not drawn"""

    bl_idname = "splat_stream.build_surface"
    bl_label = "Build Surface"
    # Not REGISTER: each change in the redo panel would hold the window for a whole build.
    bl_options: Any = {"UNDO"}

    region: StringProperty(
        name="Region",
        description="An object whose box it is to fill evenly. With none, it covers the scan's bulk",
    )
    resolution: IntProperty(
        name="Resolution",
        description="The cells along the region's longest side",
        default=RESOLUTION,
        min=8,
        max=4096,
    )
    faces: IntProperty(
        name="Most Faces",
        description="Its cells grow until it has no more than this",
        default=FACES,
        min=100,
        max=5_000_000,
    )
    ask: BoolProperty(description="Ask for the options first", options={"HIDDEN", "SKIP_SAVE"})

    def invoke(self, context: bpy.types.Context, _event: bpy.types.Event) -> set[Any]:
        return context.window_manager.invoke_props_dialog(self) if self.ask else self.execute(context)

    def draw(self, context: bpy.types.Context) -> None:
        self.layout.use_property_split = True
        self.layout.prop_search(self, "region", context.scene, "objects")
        self.layout.prop(self, "resolution")
        self.layout.prop(self, "faces")

    def begin(self, context: bpy.types.Context) -> "Surfacing":
        return self.surfacing(context, self.region, self.resolution, self.faces)

    def end(self, context: bpy.types.Context, surfacing: "Surfacing") -> None:
        assert surfacing.shell
        scan = self.attach(surfacing.shell)
        if image := context.scene.splat_stream.integration.panorama:
            glow.renew(context, scan, image)
        self.report(
            {"INFO"},
            f"{len(surfacing.shell.quads):,} faces, in cells from {surfacing.shell.grid.cell:.3g} units",
        )


def _mesh(name: str, positions: Array, quads: Array, colors: Array) -> Any:
    mesh: Any = bpy.data.meshes.new(name)
    mesh.vertices.add(len(positions))
    mesh.loops.add(quads.size)
    mesh.polygons.add(len(quads))
    mesh.attributes["position"].data.foreach_set("vector", positions.astype(np.float32).ravel())
    mesh.attributes[".corner_vert"].data.foreach_set("value", np.ravel(quads))
    mesh.polygons.foreach_set("loop_start", np.arange(0, quads.size, 4, dtype=np.int32))
    mesh.update(calc_edges=True)
    paint(mesh, COLOR, colors)
    mesh.color_attributes.active_color_name = mesh.color_attributes.default_color_name = COLOR
    mesh.materials.append(bpy.data.materials.get((_MATERIAL, None)) or _material())
    return mesh


def _material() -> Any:
    material: Any = bpy.data.materials.new(_MATERIAL)
    material.node_tree.nodes.clear()
    add = Graph(material.node_tree)
    add.node(
        "ShaderNodeOutputMaterial",
        add("ShaderNodeBsdfDiffuse", add("ShaderNodeAttribute", attribute_name=COLOR)),
    )
    add.lay_out()
    return material


def _new_surface(scan: bpy.types.Object, mesh: bpy.types.Mesh) -> Any:
    surface: Any = bpy.data.objects.new(mesh.name, mesh)
    surface.parent, surface.splat_stream.is_surface = scan, True
    for kind in ("camera", "diffuse", "glossy", "transmission", "volume_scatter", "shadow"):
        setattr(surface, f"visible_{kind}", False)
    # Blender snaps only to what is displayed as solid, but lets an instancer go undrawn.
    surface.modifiers.new(_UNDRAWN, "NODES").node_group = (
        bpy.data.node_groups.get((_UNDRAWN, None)) or _instancing()
    )
    surface.show_instancer_for_viewport = surface.show_instancer_for_render = False
    crops.link_beside(surface, scan)
    return surface


def _instancing() -> Any:
    """Adds one instance of nothing."""
    tree: Any = bpy.data.node_groups.new(_UNDRAWN, "GeometryNodeTree")
    for side in ("INPUT", "OUTPUT"):
        tree.interface.new_socket("Geometry", in_out=side, socket_type="NodeSocketGeometry")
    add = Graph(tree)
    joined = add.node("GeometryNodeJoinGeometry", add("NodeGroupInput"))
    nothing = add("GeometryNodeGeometryToInstance", add("GeometryNodeMeshLine", 0))
    tree.links.new(nothing.socket, joined.inputs[0])
    tree.links.new(joined.outputs[0], add.node("NodeGroupOutput").inputs[0])
    add.lay_out()
    return tree


classes = (SPLAT_STREAM_OT_build_surface,)

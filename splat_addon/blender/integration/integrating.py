"""One button that sets a shot up for meshes in a scan, and one that takes it all away."""

from typing import TYPE_CHECKING, Any

import bpy
import numpy as np

from ...core.arrays import Array
from ...core.errors import SplatError
from .. import crops, placements
from ..final import gpu_context
from ..final.graph import Graph, Term
from ..objects import is_splat_object, splat_objects, stands_for_scan
from . import glow, panorama, surface
from .lights import pixels_of

if TYPE_CHECKING:
    from ...surface.surfacing import Surfacing

# On a surface that Integrate has built, and on a mesh that it has hidden from its probe.
_ADDED, _HIDDEN = "splat_stream_integrated", "splat_stream_hidden_from_probe"
_SURFACED_TYPES = ("MESH", "CURVE", "SURFACE", "FONT", "META")


class SPLAT_STREAM_OT_integrate(surface.BuildsSurface, panorama.LiftsHighlights, bpy.types.Operator):
    """Let meshes cast shadows on the scan, and let it light them and show in their reflections"""

    bl_idname = "splat_stream.integrate"
    bl_label = "Integrate"
    bl_options: Any = {"UNDO"}

    def invoke(self, context: bpy.types.Context, _event: bpy.types.Event) -> set[Any]:
        return context.window_manager.invoke_props_dialog(self)

    def execute(self, context: bpy.types.Context) -> set[Any]:
        try:
            if not is_current(context, context.object):
                return super().execute(context)
            self._finish(context, context.object)
        except SplatError as error:
            self.report({"ERROR"}, str(error))
            return {"CANCELLED"}
        return {"FINISHED"}

    def begin(self, context: bpy.types.Context) -> "Surfacing":
        self._is_new = not surface.surface_of(context.object)
        return self.surfacing(context, "", surface.RESOLUTION, surface.FACES)

    def end(self, context: bpy.types.Context, surfacing: "Surfacing") -> None:
        assert surfacing.shell
        scan = self.attach(surfacing.shell)
        if self._is_new:
            scan.splat_stream.surface[_ADDED] = True
        self._finish(context, scan)

    def _finish(self, context: bpy.types.Context, scan: bpy.types.Object) -> None:
        _integrate(context, scan, self.stops())
        stops = context.scene.splat_stream.integration.panorama[panorama.STOPS]
        self.report({"INFO"}, f"Highlights are {stops:.1f} stops above 1")


class SPLAT_STREAM_OT_remove_integration(bpy.types.Operator):
    """Take away all that Integrate has added to this scene, and put back what it has changed"""

    bl_idname = "splat_stream.remove_integration"
    bl_label = "Remove Integration"
    bl_options = {"REGISTER", "UNDO"}

    @classmethod
    def poll(cls, context: bpy.types.Context) -> bool:
        return bool(context.scene.splat_stream.integration.light_for)

    def execute(self, context: bpy.types.Context) -> set[str]:
        scene: Any = context.scene
        for scan in [obj for obj in splat_objects() if obj.name in scene.objects and obj.is_editable]:
            glow.remove(scan)
            settings = scan.splat_stream
            settings.use_shadows = False
            if (own := settings.surface) and own.get(_ADDED) and not settings.relight:
                mesh = own.data
                bpy.data.objects.remove(own)
                bpy.data.meshes.remove(mesh)
        _remove_surroundings(scene)
        record = scene.splat_stream.integration
        scene.eevee.use_raytracing &= not record.has_enabled_ray_tracing
        record.has_enabled_ray_tracing, record.light_for = False, ""
        return {"FINISHED"}


def is_current(context: bpy.types.Context, scan: bpy.types.Object) -> bool:
    """Whether it has a surface, built from the splats as they now are."""
    instance = placements.own_instance(context.evaluated_depsgraph_get(), scan)
    return bool(surface.surface_of(scan)) and scan.splat_stream.surface_for == surface.name_of(instance)


def light_name(scene: Any) -> str:
    """Of what the baked light depends on."""
    view = scene.view_settings
    names = (scene.splat_stream_render.color_mode, view.view_transform, view.look)
    places = [np.array(obj.matrix_world).round(3).tolist() for obj in splat_objects() if glow.glow_of(obj)]
    return f"{' '.join(names)} {view.exposure:.2f} {view.gamma:.2f} {places}"


def _integrate(context: Any, scan: Any, stops: float | None) -> None:
    scene, meshes = context.scene, _meshes(context)
    record, origin = scene.splat_stream.integration, _middle(context, meshes)
    image = panorama.bake(context, "Panorama", origin, panorama.WIDTH, stops)
    glow.add(context, scan, image)
    scan.splat_stream.use_shadows = True
    _remove_surroundings(scene)

    record.panorama, image.name, pixels = image, f"{scan.name} Panorama", pixels_of(image)
    image.pack()
    record.earlier_world = scene.world
    record.world = scene.world = _world(f"{scan.name} World", scene.world, image)
    # EEVEE would take a room's lamps for a sun, which its ceiling then hides.
    upper = pixels[len(pixels) // 2 :]
    if upper[..., 3].flat[upper[..., 1].argmax()] < np.linalg.norm(scan.dimensions):
        scene.world.sun_threshold = 0

    record.probe = _probe(
        f"{scan.name} Probe", origin, float(np.quantile(pixels[..., 3].clip(0, max(scan.dimensions)), 0.6))
    )
    crops.link_beside(record.probe, scan)
    for obj in (obj for obj in meshes if obj.is_editable and not obj.hide_probe_sphere):
        obj.hide_probe_sphere = obj[_HIDDEN] = True
    if not scene.eevee.use_raytracing and gpu_context.call(_can_trace_rays):
        scene.eevee.use_raytracing = record.has_enabled_ray_tracing = True
    record.light_for = light_name(scene)


def _can_trace_rays() -> bool:
    """EEVEE's ray tracing crashes Blender on Mesa's software Vulkan driver."""
    from ...render import device

    return not (device.describe().software and device.backend() == "VULKAN")


def _meshes(context: Any) -> list[Any]:
    return [
        obj
        for obj in context.view_layer.objects
        if obj.type in _SURFACED_TYPES and obj.visible_get() and obj.visible_camera and not obj.hide_render
        if not (is_splat_object(obj) or stands_for_scan(obj))
    ]


def _middle(context: Any, meshes: list[Any]) -> Array:
    """Where the light is taken: among the selected meshes, or all; with none, at the camera."""
    context.view_layer.update()
    chosen = [obj for obj in meshes if obj.select_get()] or meshes
    middles = [(np.array(obj.matrix_world) @ (*np.mean(obj.bound_box, axis=0), 1))[:3] for obj in chosen]
    if middles:
        return np.asarray(np.median(middles, axis=0))
    camera = context.scene.camera
    return np.array(camera.matrix_world.translation if camera else context.scene.cursor.location)


def _world(name: str, earlier: Any, image: Any) -> Any:
    """The camera goes on seeing the earlier one, through the gaps in the scan."""
    world: Any = earlier.copy() if earlier else bpy.data.worlds.new(name)
    world.name, world.use_fake_user, add = name, False, Graph(world.node_tree)
    output = add.tree.get_output_node("ALL") or add.node("ShaderNodeOutputWorld")
    seen = next((Term(add, link.from_socket) for link in output.inputs[0].links if earlier), None)
    direction = add("ShaderNodeMapping", add("ShaderNodeTexCoord"))
    light = add("ShaderNodeBackground", add("ShaderNodeTexEnvironment", direction, image=image))
    mixed = add("ShaderNodeMixShader", add.named("ShaderNodeLightPath", "Is Camera Ray"), light, seen)
    add.tree.links.new(mixed.socket, output.inputs[0])
    add.lay_out()
    return world


def _probe(name: str, origin: Array, distance: float) -> Any:
    """For EEVEE, whose reflections get their parallax from it."""
    probe: Any = bpy.data.lightprobes.new(name, "SPHERE")
    probe.influence_distance, probe.clip_start, probe.clip_end = distance, distance / 200, 100 * distance
    obj = bpy.data.objects.new(name, probe)
    obj.location = origin.tolist()
    return obj


def _remove_surroundings(scene: Any) -> None:
    record, added = scene.splat_stream.integration, list[Any]()
    if world := record.world:
        if scene.world == world:
            scene.world = record.earlier_world
        added.append(world)
    if record.panorama:
        added.append(record.panorama)
    if record.probe:
        added += [record.probe, record.probe.data]
    bpy.data.batch_remove(added)
    record.earlier_world = None
    for obj in scene.objects:
        if obj.is_editable and obj.pop(_HIDDEN, False):
            obj.hide_probe_sphere = False


classes = (SPLAT_STREAM_OT_integrate, SPLAT_STREAM_OT_remove_integration)

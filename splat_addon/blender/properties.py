"""What a .blend stores: `Object.splat_stream` and `Scene.splat_stream`.

The property names and the enum numbers are a file format. Add to them; never rename or renumber.
"""

from contextlib import suppress
from typing import Any

import bpy
from bpy import props

from ..core.grading import NEUTRAL_KELVIN
from . import brackets, crops, paths
from .editing.properties import SplatStreamFilters, SplatStreamText
from .meshes import closed_mesh
from .redraw import redraw_viewports

# As the coarsest level, this stands for however many levels the file has.
LAST_LEVEL = 31

UP_AXIS_ITEMS = (
    ("-Y", "-Y", "Y points down in the file, as in most captures", 0),
    ("+Y", "+Y", "Y points up in the file", 1),
    ("+Z", "+Z", "Z points up in the file, as in Blender: coordinates are left unchanged", 2),
    ("-Z", "-Z", "Z points down in the file", 3),
    ("+X", "+X", "X points up in the file", 4),
    ("-X", "-X", "X points down in the file", 5),
)


def _changed(_self: Any, _context: bpy.types.Context) -> None:
    # Having a callback also makes Blender re-evaluate the owner when a script sets the property.
    redraw_viewports()


def _source_changed(self: Any, _context: bpy.types.Context) -> None:
    paths.hide_secrets(self)
    redraw_viewports()


def _up_axis_changed(self: Any, _context: bpy.types.Context) -> None:
    if self.is_scene:
        brackets.follow_up_axis(self.id_data)


def _crop_object_changed(self: Any, context: bpy.types.Context) -> None:
    self.follows_scan = False
    if (
        self.shape == "BOX"
        and self.object
        and closed_mesh(self.object.evaluated_get(context.evaluated_depsgraph_get()))
    ):
        self.shape = "MESH"
    _crop_shape_changed(self, context)


def _crop_shape_changed(self: Any, _context: bpy.types.Context) -> None:
    crops.keep_evaluated(self.id_data)
    redraw_viewports()


def _relight_changed(self: Any, context: Any) -> None:
    """It is by its surface that a scan shadows itself."""
    scan = self.id_data
    is_building = any(
        each and each.bl_idname == "SPLAT_STREAM_OT_build_surface"
        for each in getattr(context.window, "modal_operators", ())
    )
    if (
        self.relight
        and not (self.surface or is_building)
        and scan.is_editable
        and scan.name in context.view_layer.objects
    ):
        with context.temp_override(object=scan), suppress(RuntimeError):
            bpy.ops.splat_stream.build_surface("INVOKE_DEFAULT" if context.area else "EXEC_DEFAULT")
    redraw_viewports()


_KEYABLE: dict[str, Any] = {"update": _changed, "override": {"LIBRARY_OVERRIDABLE"}}
_FIXED: dict[str, Any] = {**_KEYABLE, "options": set()}


class SplatStreamCrop(bpy.types.PropertyGroup):
    object: props.PointerProperty(
        name="Object",
        description="The object that gives the crop its place and size",
        type=bpy.types.Object,
        **{**_FIXED, "update": _crop_object_changed},
    )
    shape: props.EnumProperty(
        name="Shape",
        description="The shape of the crop",
        items=(
            ("BOX", "Box", "The object's bounding box", "MESH_CUBE", 0),
            ("ELLIPSOID", "Ellipsoid", "The ellipsoid that fits the object's bounding box", "SPHERE", 1),
            (
                "MESH",
                "Mesh",
                "The real shape of a closed mesh. Any other object crops by its box",
                "MESH_DATA",
                2,
            ),
        ),
        **{**_FIXED, "update": _crop_shape_changed},
    )
    keep: props.EnumProperty(
        name="Keep",
        description="Which splats remain. Cropped splats cost no budget",
        items=(
            ("INSIDE", "Inside", "Keep the splats inside this shape, or inside another such crop", 0),
            ("OUTSIDE", "Outside", "Remove the splats inside this shape", 1),
        ),
        **_KEYABLE,
    )
    enabled: props.BoolProperty(name="Enabled", description="Apply this crop", default=True, **_KEYABLE)
    follows_scan: props.BoolProperty(
        name="Follows Scan",
        description="A duplicate of the scan takes this crop along",
        options={"HIDDEN"},
    )


class SplatStreamObject(bpy.types.PropertyGroup):
    is_scene: props.BoolProperty(
        name="Splat Scene", description="This object stands for a splat scene", options={"HIDDEN"}
    )
    filepath: props.StringProperty(
        name="Source",
        description="The path or URL of the scene",
        subtype="FILE_PATH",
        **{**_FIXED, "update": _source_changed, "options": {"PATH_SUPPORTS_BLEND_RELATIVE"}},
    )
    bounds_low: props.FloatVectorProperty(
        name="Low Corner",
        description="Of the scene without its floaters, in file coordinates",
        options={"HIDDEN"},
    )
    bounds_high: props.FloatVectorProperty(
        name="High Corner",
        description="Of the scene without its floaters, in file coordinates",
        options={"HIDDEN"},
    )
    bounds_for: props.StringProperty(
        name="Bounds For",
        description="Names the edits and crops that the bounds were fitted to",
        options={"HIDDEN"},
    )
    up_axis: props.EnumProperty(
        name="Up Axis",
        description="The direction in the file that points up",
        items=UP_AXIS_ITEMS,
        options=set(),
        update=_up_axis_changed,
    )
    proxy_up_axis: props.EnumProperty(
        name="Proxy Up Axis",
        description="The up axis for which the object's mesh was built",
        items=UP_AXIS_ITEMS,
        options={"HIDDEN"},
    )
    brackets_id: props.IntProperty(
        name="Brackets ID",
        description="The number that marks the vertices of the object's mesh",
        options={"HIDDEN"},
    )
    applied_transform: props.FloatVectorProperty(
        name="Applied Transform",
        description="The last transform that the object's mesh was known to have, as three rows",
        size=12,
        default=(1, 0, 0, 0, 0, 1, 0, 0, 0, 0, 1, 0),
        options={"HIDDEN"},
    )
    use_unnamed_environment: props.BoolProperty(
        name="Environment",
        description="Also draw the environment.sog that lies beside the scene without being named in it",
        **_KEYABLE,
    )
    finest_level: props.IntProperty(
        name="Finest Level",
        description="The most detailed level that may be drawn. Level 0 is the full detail",
        min=0,
        max=LAST_LEVEL,
        **_KEYABLE,
    )
    coarsest_level: props.IntProperty(
        name="Coarsest Level",
        description="The least detailed level that may be drawn",
        default=LAST_LEVEL,
        min=0,
        max=LAST_LEVEL,
        **_KEYABLE,
    )
    display: props.EnumProperty(
        name="Display As",
        description="How viewports show the scene. Renders always show splats",
        items=(
            ("SPLATS", "Splats", "The scene as it was captured", 0),
            ("POINTS", "Points", "A dot at the centre of each splat", 1),
            ("BOUNDS", "Bounds", "Only a box, which loads nothing and costs no budget", 2),
        ),
        **_KEYABLE,
    )
    sh_bands: props.IntProperty(
        name="SH Bands",
        description="The most spherical-harmonic bands to use. With 0, colours do not change with the view",
        default=4,
        min=0,
        max=4,
        **_KEYABLE,
    )
    exposure: props.FloatProperty(
        name="Exposure",
        description="Brighten or darken the splats, in stops",
        min=-32,
        max=32,
        soft_min=-5,
        soft_max=5,
        **_KEYABLE,
    )
    tint: props.FloatVectorProperty(
        name="Tint",
        description="Multiply the colour of every splat",
        subtype="COLOR",
        default=(1, 1, 1),
        min=0,
        soft_max=1,
        **_KEYABLE,
    )
    temperature: props.FloatProperty(
        name="Temperature",
        description="The colour of the light that is to look white. More makes the splats warmer",
        subtype="COLOR_TEMPERATURE",
        default=NEUTRAL_KELVIN,
        min=1500,
        max=40000,
        soft_min=2500,
        soft_max=15000,
        step=5000,
        precision=0,
        **_KEYABLE,
    )
    black_point: props.FloatProperty(
        name="Black Point",
        description="The shown value that becomes black",
        min=-1,
        max=1,
        soft_min=-0.25,
        soft_max=0.5,
        step=1,
        **_KEYABLE,
    )
    white_point: props.FloatProperty(
        name="White Point",
        description="The shown value that becomes white",
        default=1,
        min=0,
        max=10,
        soft_min=0.5,
        soft_max=1.5,
        step=1,
        **_KEYABLE,
    )
    contrast: props.FloatProperty(
        name="Contrast",
        description="Spread the colours away from middle grey",
        default=1,
        min=0,
        max=10,
        soft_max=2,
        step=1,
        **_KEYABLE,
    )
    saturation: props.FloatProperty(
        name="Saturation",
        description="The strength of the colours. With 0 the splats are grey",
        default=1,
        min=0,
        max=10,
        soft_max=2,
        step=1,
        **_KEYABLE,
    )
    opacity: props.FloatProperty(
        name="Opacity",
        description="Multiply the opacity of every splat",
        subtype="FACTOR",
        default=1,
        min=0,
        max=1,
        **_KEYABLE,
    )
    splat_size: props.FloatProperty(
        name="Splat Size",
        description="Multiply the size of every splat",
        default=1,
        min=0,
        max=16,
        soft_max=2,
        step=1,
        **_KEYABLE,
    )
    crops: props.CollectionProperty(
        name="Crops",
        description="Shapes that cut splats away",
        type=SplatStreamCrop,
        override={"LIBRARY_OVERRIDABLE", "USE_INSERTION"},
    )
    relight: props.FloatProperty(
        name="Relight",
        description="The share of the splats' color that comes from lamps. With 1, only they light it",
        subtype="FACTOR",
        min=0,
        max=1,
        **{**_KEYABLE, "update": _relight_changed},
    )
    use_shadows: props.BoolProperty(
        name="Catch Shadows",
        description="Meshes cast shadows and contact occlusion on the splats",
        **_KEYABLE,
    )
    surface: props.PointerProperty(
        name="Surface", description="The mesh that follows the splats", type=bpy.types.Object, **_FIXED
    )
    glow: props.PointerProperty(
        name="Glow", description="The copy of the surface that lights meshes", type=bpy.types.Object, **_FIXED
    )
    anchor: props.StringProperty(
        name="Anchor",
        description="The latitude, longitude and height of its file's origin, if that is on the globe",
        options={"HIDDEN"},
    )
    origin_rest: props.FloatVectorProperty(
        name="Origin Rest", description="What rounding its location has left out", options={"HIDDEN"}
    )
    is_surface: props.BoolProperty(
        name="Is Surface", description="This mesh stands for a scan's splats", options={"HIDDEN"}
    )
    surface_for: props.StringProperty(
        name="Surface For",
        description="Names the edits and crops that the surface was built from",
        options={"HIDDEN"},
    )
    crop_sizes: props.FloatProperty(
        name="Crop Sizes",
        description="Its driver has Blender evaluate the crops that are hidden",
        options={"HIDDEN", "ANIMATABLE"},
    )
    active_crop: props.IntProperty(name="Active Crop", description="The crop shown below", min=0, **_FIXED)
    edits: props.CollectionProperty(
        name="Edits",
        description="What has been erased, restored and separated, in order",
        type=SplatStreamText,
        override={"LIBRARY_OVERRIDABLE", "USE_INSERTION"},
    )
    selection: props.CollectionProperty(
        name="Selection",
        description="The strokes that make up the selection of splats",
        type=SplatStreamText,
        override={"LIBRARY_OVERRIDABLE", "USE_INSERTION"},
    )
    filters: props.PointerProperty(
        name="Filters",
        description="They narrow the selection of splats",
        type=SplatStreamFilters,
        override={"LIBRARY_OVERRIDABLE"},
    )


class SplatStreamIntegration(bpy.types.PropertyGroup):
    world: props.PointerProperty(name="World", description="The world that was added", type=bpy.types.World)
    panorama: props.PointerProperty(
        name="Panorama", description="The image that was baked", type=bpy.types.Image
    )
    earlier_world: props.PointerProperty(
        name="Earlier World", description="The world that it replaced", type=bpy.types.World
    )
    probe: props.PointerProperty(
        name="Probe", description="The light probe that was added", type=bpy.types.Object
    )
    has_enabled_ray_tracing: props.BoolProperty(
        name="Has Enabled Ray Tracing", description="EEVEE's ray tracing was off before"
    )
    light_for: props.StringProperty(
        name="Light For", description="Names the view transform and the places that the light was baked for"
    )


class SplatStreamScene(bpy.types.PropertyGroup):
    splat_budget: props.IntProperty(
        name="Splat Budget",
        description="The most splats that a viewport draws, over all objects",
        default=3_000_000,
        min=1000,
        soft_min=100_000,
        soft_max=20_000_000,
        **_FIXED,
    )
    navigation_share: props.FloatProperty(
        name="While Navigating",
        description="The share of the splat budget that is drawn while the view moves",
        subtype="PERCENTAGE",
        default=50,
        min=1,
        max=100,
        precision=0,
        **_FIXED,
    )
    target_fps: props.IntProperty(
        name="Target Frame Rate",
        description="Lower the resolution while the view moves to hold this frame rate. 0 never lowers it",
        default=30,
        min=0,
        max=240,
        **_FIXED,
    )
    allocator: props.EnumProperty(
        name="Allocator",
        description="How the splat budget is shared among the parts of the scenes",
        items=(
            ("AUTO", "Automatic", "By the error that is really seen, measured from the picture", 0),
            ("ERROR", "Error", "By the errors in the file and the size of each part on screen", 1),
            ("DISTANCE", "Distance", "By the distance from the camera alone", 2),
        ),
        **_FIXED,
    )
    max_error_pixels: props.FloatProperty(
        name="Maximum Error",
        description="Stop refining where the gain is below this size on screen. 0 spends the whole budget",
        subtype="PIXEL",
        min=0,
        soft_max=8,
        **_KEYABLE,
    )
    use_foveation: props.BoolProperty(
        name="Foveation", description="Spend more of the budget around one place in the picture", **_KEYABLE
    )
    foveation_strength: props.FloatProperty(
        name="Strength",
        description="How fast detail falls off outside the radius",
        default=8,
        min=0,
        soft_max=50,
        **_KEYABLE,
    )
    foveation_radius: props.FloatProperty(
        name="Radius",
        description="The size of the favoured area, as a share of the picture's height",
        subtype="FACTOR",
        default=0.15,
        min=0,
        soft_max=1,
        **_KEYABLE,
    )
    foveation_centre: props.FloatVectorProperty(
        name="Centre",
        description="The favoured place, from 0 to 1 across the picture, starting at the bottom left",
        subtype="XYZ",
        size=2,
        default=(0.5, 0.5),
        min=0,
        max=1,
        **_KEYABLE,
    )
    foveation_object: props.PointerProperty(
        name="Focus Object",
        description="Favour the place where this object is, in place of a fixed centre",
        type=bpy.types.Object,
        **_FIXED,
    )
    overlay: props.EnumProperty(
        name="Overlay",
        description="Colour the splats in viewports to show what the allocator chose",
        items=(
            ("NONE", "None", "The captured colours", 0),
            ("LEVEL", "Level", "One colour for each level of detail", 1),
            ("ERROR", "Error", "Coloured by the error that remains", 2),
        ),
        **_FIXED,
    )
    freeze_selection: props.BoolProperty(
        name="Freeze Selection",
        description="Keep the splats that are drawn now, so that they can be inspected from elsewhere",
        **_FIXED,
    )
    anchor: props.StringProperty(
        name="Anchor",
        description="The latitude, longitude and height that the origin stands for",
        options={"HIDDEN"},
    )
    integration: props.PointerProperty(
        name="Integration", description="What Integrate has changed", type=SplatStreamIntegration
    )


classes = (
    SplatStreamIntegration,
    SplatStreamText,
    SplatStreamFilters,
    SplatStreamCrop,
    SplatStreamObject,
    SplatStreamScene,
)


def register() -> None:
    overridable = {"LIBRARY_OVERRIDABLE"}
    bpy.types.Object.splat_stream = props.PointerProperty(type=SplatStreamObject, override=overridable)
    bpy.types.Scene.splat_stream = props.PointerProperty(type=SplatStreamScene, override=overridable)


def unregister() -> None:
    del bpy.types.Object.splat_stream
    del bpy.types.Scene.splat_stream

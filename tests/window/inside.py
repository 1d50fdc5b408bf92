"""Runs inside Blender: the names that a test's source can use."""

import sys

import bpy
from bpy_extras.view3d_utils import location_3d_to_region_2d
from mathutils import Matrix, Vector  # noqa: F401  (for the tests)

MODULE = "bl_ext.user_default.splat_stream"


def module(name):
    """Looked up each time, because a test may have disabled the add-on and enabled it again."""
    return sys.modules[f"{MODULE}.{name}"]


def engine():
    return module("blender.running").engine()


def preferences():
    return bpy.context.preferences.addons[MODULE].preferences


def window():
    return bpy.data.window_managers[0].windows[0]


def viewports():
    return [area for area in window().screen.areas if area.type == "VIEW_3D"]


def regions():
    return [region for area in viewports() for region in area.regions if region.type == "WINDOW"]


def area(index=0):
    return next(found for found in viewports() if regions()[index] in found.regions[:])


def space(index=0):
    return area(index).spaces.active


def state(index=0):
    return module("blender.viewport.state").regions.get(regions()[index].as_pointer())


def ops(name, /, *arguments, index=0, **properties):
    """Call an operator with the mouse over a viewport, so to speak."""
    group, operator = name.split(".")
    with bpy.context.temp_override(window=window(), area=area(index), region=regions()[index]):
        return getattr(getattr(bpy.ops, group), operator)(*arguments, **properties)


def add(path, up_axis="+Z", frame_view=False):
    ops(
        "splat_stream.import_scene",
        "EXEC_DEFAULT",
        True,
        filepath=str(path),
        up_axis=up_axis,
        frame_view=frame_view,
    )
    return window().view_layer.objects.active


def add_cube(location, size=2):
    ops("mesh.primitive_cube_add", location=location, size=size)
    return window().view_layer.objects.active


def look(eye, target=(0, 0, 0), index=0):
    data, back = regions()[index].data, Vector(eye) - Vector(target)
    data.view_location, data.view_distance = target, back.length
    data.view_rotation = back.to_track_quat("Z", "Y")


def pixel_of(point, index=0):
    """Where Blender itself draws a point, from the region's bottom left."""
    region = regions()[index]
    return tuple(location_3d_to_region_2d(region, region.data, point))


def rectangle(index=0):
    """The region on the screen: left, bottom, width and height."""
    region = regions()[index]
    return window().x + region.x, window().y + region.y, region.width, region.height


def send(kind, value, pixel, **modifiers):
    region = regions()[0]
    window().event_simulate(kind, value, x=region.x + int(pixel[0]), y=region.y + int(pixel[1]), **modifiers)


def open_all_panels():
    """A closed panel is never drawn, and only a click or a new registration opens it."""
    panels = [cls for cls in module("blender.panels").classes if issubclass(cls, bpy.types.Panel)]
    for cls in reversed(panels):
        bpy.utils.unregister_class(cls)
    for cls in panels:
        cls.bl_options = set()
        bpy.utils.register_class(cls)


def sidebar():
    return next(region for region in area().regions if region.type == "UI")


def is_idle():
    return not module("blender.timer").is_awake()


def redraw_now():
    ops("wm.redraw_timer", type="DRAW", iterations=1)


def bare_stage():
    """One viewport that shows nothing of its own, over black."""
    bpy.context.preferences.view.smooth_view = 0
    bpy.context.preferences.system.viewport_aa = "OFF"
    bpy.context.preferences.use_preferences_save = False
    view = space()
    view.overlay.show_overlays = view.show_gizmo = False
    with bpy.context.temp_override(window=window(), area=area()):
        view.show_region_toolbar = False
    view.shading.background_type, view.shading.background_color = "VIEWPORT", (0, 0, 0)
    view.shading.light, view.shading.color_type, view.shading.single_color = "FLAT", "SINGLE", (1, 1, 1)
    window().scene.render.dither_intensity = 0
    look((0, -9, 7))


# Headers lie beside the picture, not over it.
bpy.context.preferences.system.use_region_overlap = False
draws = []
bpy.types.SpaceView3D.draw_handler_add(lambda: draws.append(None), (), "WINDOW", "POST_PIXEL")

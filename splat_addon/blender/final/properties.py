"""What a .blend stores about final frames: `splat_stream_render` of a scene, a view layer and an object.

The property names and the enum numbers are a file format. Add to them; never rename or renumber.
"""

import bpy
from bpy.props import BoolProperty, EnumProperty, IntProperty, PointerProperty, StringProperty


class SplatStreamSceneRender(bpy.types.PropertyGroup):
    use_full_detail: BoolProperty(
        name="Full Detail",
        description="Render the finest level of everything in view, in several parts if it does not fit "
        "the VRAM budget",
        default=True,
        options=set(),
    )
    splat_budget: IntProperty(
        name="Splat Budget",
        description="The most splats in a rendered frame",
        default=4_000_000,
        min=1,
        soft_max=50_000_000,
        options=set(),
    )
    ray_traced_budget: IntProperty(
        name="Ray-Traced Budget",
        description="The most splats that Cycles holds for lighting and reflections",
        default=1_000_000,
        min=1,
        soft_max=10_000_000,
        options=set(),
    )
    blur_samples: IntProperty(
        name="Blur Samples",
        description="How many pictures of the splats are averaged for depth of field and motion blur",
        default=32,
        min=1,
        soft_max=256,
        max=4096,
        options=set(),
    )
    color_mode: EnumProperty(
        name="Color",
        description="How the splats meet the scene's view transform",
        items=(
            ("CAPTURED", "As Captured", "Keep the colors of the capture under any view transform", 0),
            ("LINEAR", "Scene Linear", "Treat the capture as light, which the view transform changes", 1),
        ),
        default="CAPTURED",
        options=set(),
    )

    # The rest is bookkeeping, which no panel shows. `role` and `source` mark version 0.1.0's own scenes.
    role: EnumProperty(
        items=(
            ("USER", "User", "One of the user's scenes", 0),
            ("LAYER", "Layer", "Draws the splats of its source scene for the compositor", 1),
            ("CHECK", "Check", "Stops a render whose splats failed", 2),
        ),
        options={"HIDDEN"},
    )
    source: PointerProperty(type=bpy.types.Scene, options={"HIDDEN"})
    borrowed_settings: StringProperty(options={"HIDDEN"})
    suspended_compositor: PointerProperty(type=bpy.types.NodeTree, options={"HIDDEN"})


class SplatStreamLayerRender(bpy.types.PropertyGroup):
    use_splats: BoolProperty(
        name="Splats", description="Render the splat scenes of this view layer", default=True, options=set()
    )


class SplatStreamObjectRender(bpy.types.PropertyGroup):
    use_ray_tracing: BoolProperty(
        name="Ray Traced",
        description="Let these splats light meshes and show in their reflections. Needs Cycles and "
        "Blender 5.3 or later",
        options=set(),
        override={"LIBRARY_OVERRIDABLE"},
    )


def register() -> None:
    bpy.utils.register_class(SplatStreamSceneRender)
    bpy.utils.register_class(SplatStreamObjectRender)
    bpy.utils.register_class(SplatStreamLayerRender)
    bpy.types.ViewLayer.splat_stream_render = PointerProperty(type=SplatStreamLayerRender)
    bpy.types.Scene.splat_stream_render = PointerProperty(type=SplatStreamSceneRender)
    bpy.types.Object.splat_stream_render = PointerProperty(
        type=SplatStreamObjectRender, override={"LIBRARY_OVERRIDABLE"}
    )


def unregister() -> None:
    del bpy.types.Object.splat_stream_render
    del bpy.types.Scene.splat_stream_render
    del bpy.types.ViewLayer.splat_stream_render
    bpy.utils.unregister_class(SplatStreamLayerRender)
    bpy.utils.unregister_class(SplatStreamObjectRender)
    bpy.utils.unregister_class(SplatStreamSceneRender)

"""The view layer that a render with no compositor gives as its picture.

In a window that is the first one rendered. Without a window Blender renders them all, even for a
single-layer render, and tells no handler which one it will show.
"""

import dis
from types import FrameType

import bpy

FIRST = ""


def of_call(scene: bpy.types.Scene, caller: FrameType | None) -> str | None:
    """`caller` is the Python code that called the render operator, if any. None means that it is unknown."""
    if not bpy.app.background or not caller or sum(layer.use for layer in scene.view_layers) < 2:
        return FIRST
    code = caller.f_code
    if any(each == "layer" or (isinstance(each, tuple) and "layer" in each) for each in code.co_consts):
        return None
    if dis.opname[code.co_code[caller.f_lasti]] == "CALL_FUNCTION_EX":
        # Its keywords came from a dictionary.
        names = {each.get("layer", FIRST) for each in caller.f_locals.values() if type(each) is dict}
        if len(names) != 1:
            return None
        if (name := names.pop()) in scene.view_layers.keys():  # noqa: SIM118
            return str(name)
    return None if scene.render.use_single_layer else FIRST

"""The frames at which objects, or what they are made of, have a key."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

import bpy
from bpy_extras import anim_utils

# Following these would reach the keys of everything else.
_NOT_FOLLOWED = (bpy.types.Object, bpy.types.Collection, bpy.types.Scene, bpy.types.World)


def of(objects: Iterable[bpy.types.Object]) -> set[int]:
    used = defaultdict(list)
    for block, users in bpy.data.user_map().items():
        for user in users if not isinstance(block, _NOT_FOLLOWED) else ():
            used[user].append(block)
    waiting: list[bpy.types.ID] = list(objects)
    found = set()
    while waiting:
        found.add(block := waiting.pop())
        waiting += used.pop(block, ())
        # A material's nodes are a part of it, and have keys of their own.
        waiting += [tree] if (tree := getattr(block, "node_tree", None)) else []
    return {frame for block in found for frame in _own(block)}


def _own(block: Any) -> Iterator[int]:
    if isinstance(block, bpy.types.GreasePencil):
        yield from (frame.frame_number for layer in block.layers for frame in layer.frames)
    animation = getattr(block, "animation_data", None)
    bag = animation and anim_utils.action_get_channelbag_for_slot(animation.action, animation.action_slot)
    yield from (round(key.co.x) for curve in (bag.fcurves if bag else ()) for key in curve.keyframe_points)

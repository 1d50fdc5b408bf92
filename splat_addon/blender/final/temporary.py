"""Data that exists only during a render. It is marked, so that it is found in a file saved meanwhile too."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import bpy
import numpy as np

from ...core.arrays import Array

# A custom property on the data and nodes that are ours. It says what each is for.
ROLE = "splat_stream_role"


def marked[T: bpy.types.ID](block: T | None, role: str, is_saved: bool = False) -> T:
    assert block is not None
    block[ROLE] = role
    block.is_runtime_data = not is_saved
    return block


def is_ours(owner: Any) -> bool:
    return ROLE in owner


def remove(*roles: str) -> None:
    data = bpy.data
    kinds = (data.objects, data.meshes, data.pointclouds, data.materials, data.worlds, data.images)
    if found := [b for kind in (*kinds, data.node_groups, data.scenes) for b in kind if b.get(ROLE) in roles]:
        data.batch_remove(found)


def new_image(role: str) -> bpy.types.Image:
    """Four channels of plain numbers."""
    image = bpy.data.images.new("Splat Stream", 1, 1, alpha=True, float_buffer=True, is_data=True)
    image.alpha_mode = "CHANNEL_PACKED"
    return marked(image, role)


def fill(image: bpy.types.Image, pixels: Array) -> bpy.types.Image:
    if tuple(image.size) != pixels.shape[1::-1]:
        image.generated_height, image.generated_width = pixels.shape[:2]
    values: Any = image.pixels
    values.foreach_set(np.ravel(pixels).astype(np.float32, copy=False))
    image.update()
    image.update_tag()
    return image


@contextmanager
def without_handlers() -> Iterator[None]:
    """No add-on is told of what is done with a temporary scene."""
    names = [
        name for name in dir(bpy.app.handlers) if name.startswith(("render_", "frame_change_", "depsgraph_"))
    ]
    kept = {name: list(getattr(bpy.app.handlers, name)) for name in names}
    for name in names:
        getattr(bpy.app.handlers, name).clear()
    try:
        yield
    finally:
        for name, handlers in kept.items():
            getattr(bpy.app.handlers, name)[:] = handlers

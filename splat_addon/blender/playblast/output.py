"""Writes finished pictures as a scene's output settings say. Only a render can, so they become a strip."""

import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import bpy

from ...core.errors import SplatError
from ..final import temporary, written

_ROLE = "playblast"


def write(scene: bpy.types.Scene, pictures: Mapping[int, Path], is_animation: bool) -> None:
    """`pictures` are PNGs in one folder, by frame."""
    started, name = time.time(), scene.name
    try:
        with temporary.without_handlers():
            edit = _edit_of(scene, pictures)
            # Burnt-in metadata and the output path may name the scene.
            edit.rename(name, mode="ALWAYS")
            try:
                bpy.ops.render.render(animation=is_animation, write_still=not is_animation, scene=edit.name)
            except RuntimeError as error:
                raise SplatError(str(error).removeprefix("Error: ").strip()) from None
            _check(edit, pictures, started)
    finally:
        temporary.remove(_ROLE)
        if scene.name != name:
            scene.name = name


def _edit_of(scene: bpy.types.Scene, pictures: Mapping[int, Path]) -> bpy.types.Scene:
    """A copy keeps the format, the metadata and the sound."""
    edit: Any = temporary.marked(scene.copy(), _ROLE)
    render, first, last = edit.render, min(pictures), max(pictures)
    edit.use_preview_range, edit.frame_start, edit.frame_end = False, first, last
    render.use_sequencer, render.use_compositing, render.use_border = True, False, False
    render.use_overwrite, render.dither_intensity = True, 0
    # The pictures hold display values already.
    settings = render.image_settings
    settings.color_management = "OVERRIDE"
    settings.display_settings.display_device = edit.sequencer_colorspace_settings.name = "sRGB"
    view = settings.view_settings
    view.view_transform, view.look, view.exposure, view.gamma = "Standard", "None", 0, 1
    view.use_curve_mapping = view.use_white_balance = False

    editor = edit.sequence_editor_create()
    for strip in editor.strips:
        strip.mute |= strip.type != "SOUND"
    channel = max((each.channel for each in editor.strips), default=0) + 1
    editor.channels[channel].mute = False
    strip = editor.strips.new_image("Playblast", str(pictures[first]), channel, first)
    strip.blend_type, shown = "REPLACE", pictures[first]
    for frame in range(first + 1, last + 1):
        shown = pictures.get(frame, shown)
        strip.elements.append(shown.name)
    edit.view_layers[0].update()
    return edit


def _check(edit: bpy.types.Scene, pictures: Mapping[int, Path], started: float) -> None:
    if edit.render.is_movie_format:
        written.check_closed_video(edit)
        return
    errors = []
    for frame in pictures:
        edit.frame_current = frame
        try:
            written.check_frame(edit, started)
        except SplatError as error:
            errors.append(error)
    if errors:
        raise errors[0]

"""Pieces that the panels share."""

import textwrap
from typing import TYPE_CHECKING

import bpy

if TYPE_CHECKING:
    from ..building.build import Build

_CHARACTER_PIXELS = 6.4
_MARGIN_PIXELS = 85


class Section:
    """A panel of settings."""

    name: str
    layout: bpy.types.UILayout

    def form(self, animated: bool = True) -> bpy.types.UILayout:
        self.layout.use_property_split = True
        self.layout.use_property_decorate = animated
        return self.layout


def sentence(context: bpy.types.Context, layout: bpy.types.UILayout, text: str, icon: str = "ERROR") -> None:
    """A label does not wrap by itself."""
    width = context.region.width / context.preferences.system.ui_scale - _MARGIN_PIXELS
    column = layout.box().column(align=True)
    column.scale_y = 0.8
    for index, line in enumerate(textwrap.wrap(text, max(16, int(width / _CHARACTER_PIXELS)))):
        column.label(text=line, icon="BLANK1" if index else icon, translate=False)


def bar(layout: bpy.types.UILayout, share: float, text: str) -> None:
    layout.progress(factor=min(max(share, 0), 1), type="BAR", text=text, translate=False)


def count(splats: int) -> str:
    if splats >= 999_500:
        return f"{splats / 1e6:.1f}M"
    return f"{splats / 1e3:.0f}k" if splats >= 10_000 else f"{splats:,}"


def building(build: "Build") -> str:
    if (seconds := build.seconds_left) is None:
        return "Building levels..."
    return (
        "Building levels: " + (f"{seconds / 60:.0f} min" if seconds > 100 else f"{seconds:.0f} s") + " left"
    )

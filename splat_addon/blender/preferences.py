"""Settings that belong to the machine rather than to a .blend, and handing them to the engine."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import bpy
from bpy.props import BoolProperty, FloatProperty, IntProperty, StringProperty

from ..core.asset import ReadOptions
from ..core.disk_cache import DiskCache, default_folder
from ..engine.messages import Settings
from . import doctor, reported_vram
from .redraw import redraw_viewports

if TYPE_CHECKING:
    from ..engine.engine import Engine

ADDON = __package__.rpartition(".")[0]
MEGABYTE = 1 << 20
GIGABYTE = 1 << 30

_overrides: list[tuple[ReadOptions, int | None]] = []


def _changed(_self: Any, _context: bpy.types.Context) -> None:
    # Each redraw configures the engine.
    redraw_viewports()


class SplatStreamPreferences(bpy.types.AddonPreferences):
    bl_idname = ADDON

    use_automatic_vram: BoolProperty(
        name="Automatic",
        description="Size the VRAM budget from the graphics card and the free memory",
        default=True,
        update=_changed,
    )
    vram_budget_mb: IntProperty(
        name="VRAM Budget (MB)",
        description="The most graphics memory that all splat scenes, viewports and renders use together",
        default=1024,
        min=4,
        soft_max=16384,
        update=_changed,
    )
    cache_folder: StringProperty(
        name="Cache Folder",
        description="Where decoded and downloaded chunks are kept. Empty means the user's cache folder",
        subtype="DIR_PATH",
        update=_changed,
    )
    cache_size_gb: FloatProperty(
        name="Cache Size (GB)",
        description="Past this size the chunks that were used longest ago are deleted",
        default=DiskCache.limit_bytes / GIGABYTE,
        min=0,
        soft_max=256,
        step=100,
        precision=1,
        update=_changed,
    )
    use_surface_clicks: BoolProperty(
        name="Click on Splats",
        description="Let clicks that select, or that place the 3D cursor, land on the splats",
        default=True,
    )

    def draw(self, context: bpy.types.Context) -> None:
        layout = self.layout
        layout.use_property_split = True
        self.draw_vram_budget(layout)
        layout.separator()
        layout.prop(self, "cache_folder", placeholder=str(default_folder()))
        layout.prop(self, "cache_size_gb")
        row = layout.split(factor=0.4)
        row.label()
        row.operator("splat_stream.clear_cache", icon="TRASH")
        layout.separator()
        layout.prop(self, "use_surface_clicks")
        layout.separator()
        doctor.draw(context, layout, read_options().cache.folder)

    def draw_vram_budget(self, layout: bpy.types.UILayout) -> None:
        column = layout.column(heading="VRAM Budget")
        column.prop(self, "use_automatic_vram")
        if not self.use_automatic_vram:
            column.prop(self, "vram_budget_mb", text="Megabytes")


def stored() -> SplatStreamPreferences | None:
    """None when the package was imported and registered by a script, not installed."""
    addon = bpy.context.preferences.addons.get(ADDON)
    return addon.preferences if addon else None


@contextmanager
def overriding(read_options: ReadOptions, vram_budget_bytes: int | None) -> Iterator[None]:
    """Lets a command line's options win over the preferences. A budget of None leaves the preferred one."""
    _overrides.append((read_options, vram_budget_bytes))
    try:
        yield
    finally:
        _overrides.pop()


def read_options() -> ReadOptions:
    if _overrides:
        return _overrides[-1][0]
    cache = DiskCache()
    if chosen := stored():
        folder = os.path.expanduser(bpy.path.abspath(chosen.cache_folder))
        cache = DiskCache(Path(folder) if folder else cache.folder, int(chosen.cache_size_gb * GIGABYTE))
    return ReadOptions(cache, online=bpy.app.online_access)


def configure_engine() -> "Engine":
    """The process's engine, with the preferences as they are now."""
    from ..engine import engine as engines

    chosen = stored()
    budget = chosen.vram_budget_mb * MEGABYTE if chosen and not chosen.use_automatic_vram else None
    if _overrides:
        budget = _overrides[-1][1] or budget
    engine = engines.shared()
    engine.configure(
        Settings(budget, reported_vram.total_bytes, read_options(), has_window=not bpy.app.background)
    )
    return engine


classes = (SplatStreamPreferences,)

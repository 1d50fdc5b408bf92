"""The add-on's one timer. It runs only while there is something to wait for."""

import math
import time

import bpy

from . import bounds, running
from .objects import splat_objects
from .paths import location_if_known
from .redraw import redraw_panels, redraw_viewports
from .viewport import mesh_list, state

_POLL_SECONDS = 0.02
_PANEL_SECONDS = 0.2
_TIDY_SECONDS = 0.3
_PROGRESS_SECONDS = 1.0

# When each chore is next due, in monotonic time.
_due = dict.fromkeys(("panels", "tidy", "bounds", "progress"), math.inf)


def refresh_panels_soon() -> None:
    _due["panels"] = min(_due["panels"], time.monotonic() + _PANEL_SECONDS)
    wake_if_needed()


def tidy_soon() -> None:
    """Tidying looks at every object, so it waits for a pause in the changes."""
    _due["tidy"] = time.monotonic() + _TIDY_SECONDS
    wake_if_needed()


def tidy() -> None:
    """Give back what belongs to viewports that have closed and to scenes that no object uses."""
    state.forget_closed_regions()
    if not state.drawing_regions():
        mesh_list.free()
    if engine := running.engine():
        locations = {location_if_known(obj) for obj in splat_objects() if obj.users}
        if engine.close_viewports(keep=state.drawing_regions()):
            # The others can now have their share of the memory.
            redraw_viewports()
        engine.retain(locations)


def wake_if_needed() -> None:
    if not is_awake() and _has_work():
        bpy.app.timers.register(_tick, persistent=True)


def is_awake() -> bool:
    return bpy.app.timers.is_registered(_tick)


def stop() -> None:
    _due.update(dict.fromkeys(_due, math.inf))
    bounds.stop_fitting()
    if is_awake():
        bpy.app.timers.unregister(_tick)


def _has_work() -> bool:
    engine = running.engine()
    return bool(
        (engine and engine.busy)
        or bounds.is_fitting()
        or min(_due.values()) < math.inf
        or any(region.wants_redraw or region.rests_at or region.is_stale for region in state.regions.values())
    )


def _tick() -> float | None:
    engine = running.engine()
    if engine and engine.poll():
        redraw_viewports()
        refresh_panels_soon()
    now = time.monotonic()
    if engine and engine.assets.is_building and _due["progress"] == math.inf:
        _due["progress"] = now + _PROGRESS_SECONDS
    if _due["progress"] <= now:
        _due["progress"] = math.inf
        redraw_viewports()
        refresh_panels_soon()
    redrawing = _redraw_regions(now)
    if _due["tidy"] <= now and not running.is_rendering():
        _due["tidy"] = math.inf
        tidy()
        _due["bounds"] = now
        refresh_panels_soon()
    if (_due["bounds"] <= now or bounds.is_fitting()) and not (
        running.is_dragging() or running.is_rendering()
    ):
        if _due["bounds"] <= now:
            _due["bounds"] = math.inf
            bounds.start_fitting()
        bounds.finish_fitting()
    if _due["panels"] <= now:
        _due["panels"] = math.inf
        redraw_panels()
    if not _has_work():
        return None
    return 0 if redrawing else _POLL_SECONDS


def _redraw_regions(now: float) -> bool:
    if state.forget_closed_regions():
        tidy_soon()
    on_screen = state.open_regions()
    redrawing = False
    for key, region in state.regions.items():
        if region.rests_at and region.rests_at <= now:
            region.rests_at, region.wants_redraw = None, True
        if region.is_stale and not running.is_rendering():
            region.is_stale, region.wants_redraw = False, True
        if region.wants_redraw:
            region.wants_redraw, redrawing = False, True
            on_screen[key].tag_redraw()
    return redrawing

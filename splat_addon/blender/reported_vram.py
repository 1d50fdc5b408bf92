"""How much VRAM the driver reports. Python can learn that only from the status bar's text."""

import re

import bpy

# "VRAM: 0.7/2.0 GiB", or "VRAM: 1.3 GiB Free" from drivers that know no total. The words are translated.
_LAST_NUMBER = re.compile(r"(\d+\.\d)\D*$")

total_bytes: int | None = None


def parse(with_vram: str, without_vram: str) -> int | None:
    """The figure in the one field that the first status text has and the second lacks."""
    added = _fields(with_vram)
    for name in _fields(without_vram):
        added.pop(name, None)
    found = _LAST_NUMBER.search("".join(added.values()))
    return (int(float(found[1]) * (1 << 30)) or None) if found else None


def _fields(text: str) -> dict[str, str]:
    """By their words alone, because the other figures change too."""
    return {re.sub(r"[\d.]", "", field).strip(): field for field in text.split("|")}


def probe() -> None:
    """Shows the figure for a moment. The preference is read-only where the driver reports nothing."""
    global total_bytes
    preferences = bpy.context.preferences
    view = preferences.view
    if view.is_property_readonly("show_statusbar_vram"):
        return
    window = bpy.data.window_managers[0].windows[0]
    was_shown, was_dirty = view.show_statusbar_vram, preferences.is_dirty
    texts = []
    for shown in (True, False):
        view.show_statusbar_vram = shown
        # The text also counts the scene's objects, and a timer has no scene of its own.
        with bpy.context.temp_override(window=window):
            texts.append(window.screen.statusbar_info())
    view.show_statusbar_vram = was_shown
    preferences.is_dirty = was_dirty
    total_bytes = parse(*texts)

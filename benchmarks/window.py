"""The main thread's time in the redraws of a real window: the start-up scene, with a scan in it."""

import json
import tempfile
from pathlib import Path

import numpy as np

from tests.support.program import MODULE, Program

from . import common
from .processes import tool

_FRAMES = 300
# Blender's own drawing is done in software, and would leave no time for anything else in a large one.
_SIZE = (560, 400)


def redraw_times() -> None:
    garden = common.references()["garden-0"]
    leaves = {"path": str(common.scene_path(garden)), "copies": 1} | garden
    tree = {"path": str(common.DATA / "rad" / "playbot.rad"), "copies": 49}
    tree |= {"eye": (0, -4, -8), "target": (0, 0, 0), "up": (0, -1, 0)}
    rows = {
        "garden, 1M": leaves | {"budget": 10**6},
        "garden, 10M": leaves | {"budget": 10**7},
        "49 of playbot.rad, 1M": tree | {"budget": 10**6},
        "49 of playbot.rad, 10M": tree | {"budget": 10**7},
        "garden, 1M to 6M, so that the pool grows": leaves | {"budget": 10**6, "grows_to": 6 * 10**6},
        "garden, 3M, the VRAM budget halved four times": leaves | {"budget": 3 * 10**6, "shrinks": True},
    }
    common.print_head(
        [
            "scene, splat budget",
            "drawn",
            "frames a second",
            "median (ms)",
            "99th percentile",
            "longest",
            "waits",
        ]
    )
    with tempfile.TemporaryDirectory() as folder:
        program = Program.install(tool("BLENDER"), Path(folder))
        for name, row in rows.items():
            result = Path(folder) / "times.json"
            order = json.dumps(row | {"module": MODULE, "frames": _FRAMES, "result": str(result)})
            script = Path(__file__).with_name("in_window.py")
            program.run("--window-geometry", 0, 0, *_SIZE, "--python", script, "--", order, window=True)
            measured = json.loads(result.read_text())
            times = (f"{1000 * np.percentile(measured['seconds'], at):.1f}" for at in (50, 99, 100))
            common.print_row(
                name, f"{measured['splats']:,}", f"{measured['rate']:.0f}", *times, measured["waits"]
            )

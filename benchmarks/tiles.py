"""3D Tiles: picture quality beside Streamed SOG, and the cost of a tileset's size."""

import os
import re
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np

from splat_addon.core.placement import Placement
from splat_addon.core.quality import Quality
from splat_addon.core.view import View, look_at
from tests.support import tilesets
from tests.support.worlds import patch

from . import common, processes

_BUDGETS = (1_000_000, 2_000_000)
_FIRST_BUDGET, _TILE_SIDE = 100_000, 24
# The levels of a quadtree, for a little over a thousand tiles and a million.
_LEVELS = (6, 11)
_EYE = (0.2, -0.6, 0.4)


def garden() -> None:
    references = [each for name, each in common.references().items() if re.fullmatch(r"garden-\d", name)]
    source = common.scene_path(references[0])
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "splat_addon", "convert", str(source), "--up-axis=+Z"]
        seconds, peak = processes.time_and_peak([*command, "--output", f"{folder}/tileset.json"])
        sizes = [path.stat().st_size for path in Path(folder).rglob("*.glb")]
        print(f"{len(sizes):,} tiles of {sum(sizes) // common.MB} MB in all,", end=" ")
        print(f"written in {seconds:.0f} s and {peak // common.MB} MB of RAM.\n")
        common.print_head(["format", *(f"{budget // 10**6}M (dB)" for budget in _BUDGETS), "full detail"])
        with common.running_engine() as engine:
            for name, location in (("3D Tiles", folder), ("Streamed SOG", str(source))):
                placements, cells = [Placement(engine.open(location))], []
                for budget in (*_BUDGETS, None):
                    frames = (
                        engine.render(placements, common.view_of(each), Quality(budget))
                        for each in references
                    )
                    errors = list(map(common.squared_error, (frame.color for frame in frames), references))
                    cells.append(f"{common.decibels(float(np.mean(errors))):.1f}")
                common.print_row(name, *cells)


def _external(folder: Path, levels: int) -> str:
    """Each file names the next four times, at half the size, so that few files hold many tiles."""
    tilesets.write_glb(folder / "tile.glb", patch((0, 0, 0), _TILE_SIDE, 1))
    square = tilesets.box((0, 0, 0), (0.5, 0.5, 0.01))
    for level in range(levels):
        children = [
            tilesets.tile(
                square, f"{level + 1}.json", transform=[0.5, 0, 0, 0, 0, 0.5, 0, 0, 0, 0, 0.5, 0, x, y, 0, 1]
            )
            for x in (-0.25, 0.25)
            for y in (-0.25, 0.25)
        ]
        root = tilesets.tile(square, "tile.glb", children * (level + 1 < levels), 1 / _TILE_SIDE)
        tilesets.write_tileset(folder / f"{level}.json", root)
    return str(folder / "0.json")


@contextmanager
def _implicit(folder: Path, levels: int) -> Iterator[str]:
    """A server on loopback makes each tile when it is asked for."""
    root = tilesets.implicit_root(tilesets.box((0, 0, 0), (0.5, 0.5, 0.01)), levels, levels, 1 / _TILE_SIDE)
    tilesets.write_tileset(folder / "tileset.json", root)
    (folder / "subtrees").mkdir()
    (folder / "subtrees" / "0-0-0.subtree").write_bytes(tilesets.subtree(*[[1] * (4**levels // 3)] * 2))

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            path = folder / self.path[1:]
            if place := re.fullmatch(r"/(\d+)/(\d+)-(\d+)\.glb", self.path):
                side, x, y = 0.5 ** int(place[1]), int(place[2]), int(place[3])
                tilesets.write_glb(
                    path, patch(((x + 0.5) * side - 0.5, (y + 0.5) * side - 0.5, 0), _TILE_SIDE, side)
                )
            self.send_response(200)
            self.send_header("Content-Length", str(path.stat().st_size))
            self.end_headers()
            self.wfile.write(path.read_bytes())

        def log_message(self, *_: object) -> None:
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/tileset.json"
        server.shutdown()


def _first_picture(location: str) -> tuple[float, float, int]:
    """Seconds until a viewport shows something and until it has settled; the RAM of a frame's processes."""
    view = View.perspective(look_at(_EYE, (0, 0, 0), (0, 0, 1)), (960, 540), 60)
    with tempfile.TemporaryDirectory() as os.environ["SPLAT_STREAM_CACHE"], common.running_engine() as engine:
        started = time.perf_counter()
        step = common.stepper(engine, 0, [Placement(engine.open(location))], view, Quality(_FIRST_BUDGET))
        while not step().splats_drawn:
            time.sleep(0.005)
        first = time.perf_counter() - started
        common.settle(engine, step, 100_000)
        settled = time.perf_counter() - started
    with tempfile.TemporaryDirectory() as os.environ["SPLAT_STREAM_CACHE"]:
        command = [sys.executable, "-m", "splat_addon", "render", location, f"--splat-budget={_FIRST_BUDGET}"]
        command += [f"--eye={','.join(map(str, _EYE))}", "--target=0,0,0", "--resolution=960x540"]
        output = f"--output={os.environ['SPLAT_STREAM_CACHE']}/frame.png"
        return first, settled, processes.time_and_peak([*command, output])[1] // common.MB


def million() -> None:
    common.print_head(["tileset", "tiles", "first picture (s)", "settled (s)", "RAM (MB)"])
    # The first run also compiles the shaders, so it is not shown.
    for run, levels in enumerate((_LEVELS[0], *_LEVELS)):
        with tempfile.TemporaryDirectory() as folder, _implicit(Path(folder), levels) as url:
            for name, location in (("external", _external(Path(folder), levels)), ("implicit", url))[
                : 1 + run
            ]:
                first, settled, peak = _first_picture(location)
                if run:
                    common.print_row(name, f"{4**levels // 3:,}", f"{first:.2f}", f"{settled:.1f}", peak)


PARTS = {"garden": garden, "million": million}

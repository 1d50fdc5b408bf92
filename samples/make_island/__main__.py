"""Models the island, then has PlayCanvas's converter decimate it and write it. Run `./run sample`."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import numpy as np

from .backdrop import backdrop
from .buildings import buildings
from .land import ground, sea
from .light import bake
from .plants import plants
from .ply import write_ply
from .shapes import join

_OUTPUT = Path(__file__).resolve().parents[1] / "island"
_LEVELS = 4
_KEPT_PER_LEVEL = "35%"
# Small leaves and files, so that even this small scene has something to stream.
_LAYOUT = ["--lod-chunk-count", "32", "--lod-chunk-extent", "10", "--lod-chunk-min", "4"]


def main() -> None:
    random = np.random.default_rng(1)
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)

        def convert(*arguments: str) -> None:
            subprocess.run([os.environ["SPLAT_TRANSFORM"], "--quiet", *arguments], cwd=folder, check=True)

        write_ply(folder / "0.ply", bake(join([ground(), sea(), *buildings(), *plants(random)]), random))
        write_ply(folder / "backdrop.ply", backdrop())
        for level in range(1, _LEVELS):
            convert(f"{level - 1}.ply", "--decimate-adaptive", _KEPT_PER_LEVEL, f"{level}.ply")
        levels = [word for level in range(_LEVELS) for word in (f"{level}.ply", "--tag-lod", str(level))]
        (folder / "island").mkdir()
        convert(*_LAYOUT, *levels, "island/lod-meta.json")
        # Not named in the manifest: a sky would hide the island from an orthographic view.
        convert("backdrop.ply", "island/environment.sog")
        shutil.rmtree(_OUTPUT, ignore_errors=True)
        shutil.move(folder / "island", _OUTPUT)
    print(_OUTPUT / "lod-meta.json")


main()

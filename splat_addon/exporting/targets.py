"""The formats that can be written."""

from dataclasses import dataclass

from ..core.errors import SplatError, printable
from .contents import Writer
from .destination import MANIFEST, TILESET
from .glb import GlbWriter
from .ply import CompressedPlyWriter, PlyWriter
from .sog import SogWriter
from .spz import SpzWriter


@dataclass(frozen=True)
class Target:
    name: str
    ending: str
    writer: Writer | None  # None for a hierarchy
    most_bands: int
    is_sorted: bool = False  # it is smaller or more exact when neighbours lie together
    up_axis: str = "-Y"

    @property
    def prescribes_up(self) -> bool:
        """The others have -Y only by habit."""
        return self.up_axis != "-Y"


TARGETS = {
    "COMPRESSED_PLY": Target("compressed PLY", ".compressed.ply", CompressedPlyWriter(), 3, is_sorted=True),
    "PLY": Target("PLY", ".ply", PlyWriter(), 4),
    "SPZ": Target("SPZ", ".spz", SpzWriter(), 3, up_axis="+Y"),
    "SOG": Target("SOG", ".sog", SogWriter(), 4, is_sorted=True),
    "STREAMED_SOG": Target("Streamed SOG", f"/{MANIFEST}", None, 4, is_sorted=True),
    "GLB": Target("GLB", ".glb", GlbWriter(), 3, up_axis="+Y"),
    "TILES": Target("3D Tiles", f"/{TILESET}", None, 3, is_sorted=True, up_axis="+Z"),
}


def target_of(path: str) -> Target:
    plain = "/" + path.replace("\\", "/").lower()
    if found := next((target for target in TARGETS.values() if plain.endswith(target.ending)), None):
        return found
    endings = ", ".join(target.ending for target in TARGETS.values())
    raise SplatError(f"{printable(path)}: its name must end in one of {endings}")

"""Which file is the scene, in a folder or a zip."""

import os
import posixpath
import zlib
from collections.abc import Callable
from contextlib import suppress

from ..core.asset import ReadOptions
from ..core.errors import SplatError, printable, quoted
from ..sources import Source
from ..sources.base import folded
from .diagnosis import conversion_advice
from .documents import GZIP_MAGIC
from .registry import EXTENSIONS

_BINARY = [extension for extension in EXTENSIONS if extension != ".json"]
_WRAPPING_FOLDERS = 4
# JSON files under other names that are read to see whether one is the scene.
_JSON_FILES_TRIED = 16
_JSON_BYTES_TRIED = 1 << 20


def folder_names(folder: str) -> list[str]:
    """The files in a folder, and those in a folder that it merely wraps, as unpacking a zip leaves it."""
    names: list[str] = []
    prefix = ""
    for _ in range(_WRAPPING_FOLDERS):
        try:
            with os.scandir(os.path.join(folder, prefix)) as listing:
                entries = [e for e in listing if not e.name.startswith(".") and e.name != "__MACOSX"]
            folders = [entry.name for entry in entries if entry.is_dir(follow_symlinks=False)]
            names += [prefix + entry.name for entry in entries if entry.is_file()]
        except OSError as error:
            raise SplatError(f"{printable(folder)}: it cannot be read ({error.strerror})") from None
        if len(folders) != 1:
            break
        prefix += folders[0] + "/"
    return names


def find_asset(place: str, names: list[str], source_of: Callable[[str], Source], options: ReadOptions) -> str:
    """The one of `names` to open. Several equally good ones are an error, not a guess."""
    by_depth: dict[int, list[str]] = {}
    for name in sorted(names):
        by_depth.setdefault(name.count("/"), []).append(name)
    layers = [by_depth[depth] for depth in sorted(by_depth)]

    def ending(layer: list[str], *endings: str) -> list[str]:
        return [name for name in layer if folded("/" + name).endswith(endings)]

    def assets(layer: list[str]) -> list[str]:
        if found := ending(layer, "/meta.json"):
            return found
        others = ending(layer, ".json")[:_JSON_FILES_TRIED]
        if found := [name for name in others if _describes_splats(source_of(name), options)]:
            return found
        backdrops = set(ending(layer, "/environment.sog"))
        return [name for name in ending(layer, *_BINARY) if name not in backdrops]

    for search in (
        lambda layer: ending(layer, "/lod-meta.json"),
        assets,
        lambda layer: ending(layer, *_BINARY, ".zip"),
        # Opening one of these gives the command that converts it.
        lambda layer: [name for name in layer if conversion_advice(posixpath.basename(name), b"")][:1],
    ):
        for layer in layers:
            found = search(layer)
            if len(found) == 1:
                return found[0]
            if found:
                examples = f"{quoted(found[0])} and {quoted(found[1])}"
                raise SplatError(
                    f"{place}: it holds {len(found)} scenes, such as {examples}; open one of them"
                )
    raise SplatError(
        f"{place}: it holds no lod-meta.json, meta.json, {' or '.join(sorted(_BINARY, reverse=True))} file"
    )


def _describes_splats(file: Source, options: ReadOptions) -> bool:
    with suppress(SplatError, zlib.error):
        start = file.read_range(options, 0, _JSON_BYTES_TRIED)
        if start.startswith(GZIP_MAGIC):
            start = zlib.decompressobj(wbits=31).decompress(start, _JSON_BYTES_TRIED)
        return any(key in start for key in (b'"lodLevels"', b'"lods"', b'"quats"'))
    return False

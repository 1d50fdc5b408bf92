"""From a path or URL to an asset. A file's first bytes say what it is, so its name does not matter."""

import os
import re
import zlib
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from ..core.asset import Asset, ReadOptions
from ..core.errors import SplatError, enough_memory, printable, quoted
from ..core.tile_tree import TileTree
from ..sources import Source, address
from ..sources.archive import ZipMember, is_zip, open_archive
from ..sources.base import folded, with_refetch
from ..sources.local import LocalFile
from ..sources.url import open_url
from .diagnosis import conversion_advice, failed_download
from .documents import GZIP_MAGIC
from .edition import LocalEdition, RemoteEdition, stamps_of
from .flat.scan import FlatFile
from .registry import EXTENSIONS, READERS
from .sog.reader import open_single
from .tiles import reader as tiles

_HEAD_BYTES = 256
_OTHER_URL = re.compile(r"\s*(?!file:)[A-Za-z][A-Za-z0-9+.-]+://")
# A zip of a .sog, or of a download's zip, is common. A zip can also hold itself.
_NESTED_ZIPS = 3
_BINARY = [extension for extension in EXTENSIONS if extension != ".json"]
# In a folder, these come before the flat file from which they may have been made.
_STREAMED = (".sog", ".rad", ".3tz")
_WRAPPING_FOLDERS = 4
# JSON files under other names that are read to see whether one is the scene.
_JSON_FILES_TRIED = 16
_JSON_BYTES_TRIED = 1 << 20


def is_url(location: str) -> bool:
    return location.lstrip().lower().startswith(("http://", "https://"))


def open_asset(location: str, options: ReadOptions) -> Asset | FlatFile:
    """Read what describes the scene, and none of its splats. Raises only SplatError."""
    return with_refetch(is_url(location), partial(_open_location, location), options)


def _open_location(location: str, options: ReadOptions) -> Asset | FlatFile:
    file = _remote_file(location, options) if is_url(location) else _local_file(location, options)
    with enough_memory(file.name, "open"):
        if file.is_remote:
            edition = RemoteEdition(file, file.fingerprint(options))
            return replace(_open(file, options, _NESTED_ZIPS), edition=edition)
        top = stamps_of([file.local_path])
        asset = _open(file, options, _NESTED_ZIPS)
        if isinstance(asset, FlatFile):
            paths = {each.local_path for each in asset.files}
        elif isinstance(asset.layout, TileTree):
            # Its other files are known only as they are reached.
            paths = set()
        else:
            paths = {path for chunk in asset.chunks for path in chunk.local_paths}
        return replace(asset, edition=LocalEdition.of(top, paths))


def _remote_file(location: str, options: ReadOptions) -> Source:
    url = address.checked(location)
    # Such files run to gigabytes, so the name is reason enough not to fetch one.
    name = address.shown(url)
    if cause := conversion_advice(name):
        raise SplatError(f"{name}: {cause}")
    return open_url(url, options)


def _local_file(location: str, options: ReadOptions) -> Source:
    if not location:
        raise SplatError("no scene was given: choose a file, a folder or a URL")
    if _OTHER_URL.match(location):
        raise SplatError(f"{address.shown(address.checked(location))}: give a path or an http(s) URL")
    if location.startswith("file:///"):
        location = str(Path.from_uri(location))
    path = os.path.abspath(os.path.expanduser(location))
    if not os.path.isdir(path):
        return LocalFile(path)

    def source_of(name: str) -> Source:
        return LocalFile(os.path.join(path, *name.split("/")))

    return source_of(find_asset(printable(path), folder_names(path), source_of, options))


def _open(file: Source, options: ReadOptions, zips_left: int) -> Asset | FlatFile:
    head = file.read_range(options, 0, _HEAD_BYTES)
    if is_zip(head):
        return _open_zip(file, options, zips_left)
    if cause := failed_download(head):
        raise SplatError(f"{file.name}: {cause}")
    if cause := conversion_advice(file.name):
        raise SplatError(f"{file.name}: {cause}")
    is_json = head.lstrip(b"\xef\xbb\xbf \t\r\n").startswith((b"{", GZIP_MAGIC))
    if is_json and b'"geometricError"' in _start_of(file, options):
        return tiles.read_asset(file, options)
    for reader in READERS:
        if reader.recognises(file.name, head):
            return reader.read_asset(file, options)
    if head.startswith((b"RADC", b"RIFF")):
        whole = "the .rad file" if head.startswith(b"RADC") else "the meta.json"
        raise SplatError(f"{file.name}: it is only a part of a scene; open {whole} beside it")
    raise SplatError(f"{file.name}: it is not a zip, or any of {', '.join(EXTENSIONS)}")


def _open_zip(file: Source, options: ReadOptions, zips_left: int) -> Asset | FlatFile:
    if not zips_left:
        raise SplatError(f"{file.name}: zips are nested deeper than the limit of {_NESTED_ZIPS}")
    member = find_asset(file.name, open_archive(file, options).names(), partial(ZipMember, file), options)
    if folded("/" + member).endswith("/meta.json"):
        return open_single(file, options)
    return _open(ZipMember(file, member), options, zips_left - 1)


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
        return [name for name in ending(layer, *_STREAMED) if name not in backdrops]

    for search in (
        lambda layer: ending(layer, "/lod-meta.json"),
        lambda layer: ending(layer, "/" + tiles.TOP_FILE),
        assets,
        lambda layer: ending(layer, *_STREAMED, ".zip"),
        lambda layer: ending(layer, *_BINARY),
        # Opening one of these gives the command that converts it.
        lambda layer: [name for name in layer if conversion_advice(name)][:1],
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
        f"{place}: it holds no lod-meta.json, meta.json or tileset.json, and none of {', '.join(_BINARY)}"
    )


def _describes_splats(file: Source, options: ReadOptions) -> bool:
    start = _start_of(file, options)
    return any(key in start for key in (b'"lodLevels"', b'"lods"', b'"quats"', b'"geometricError"'))


def _start_of(file: Source, options: ReadOptions) -> bytes:
    """Unpacked, if it is gzipped."""
    with suppress(SplatError, zlib.error):
        start = file.read_range(options, 0, _JSON_BYTES_TRIED)
        is_packed = start.startswith(GZIP_MAGIC)
        return zlib.decompressobj(wbits=31).decompress(start, _JSON_BYTES_TRIED) if is_packed else start
    return b""

"""Files on a web server."""

import uuid
from contextlib import suppress
from dataclasses import dataclass, field, replace
from urllib.parse import urlsplit

from ..core import limits
from ..core.asset import ReadOptions
from ..core.errors import SplatError, quoted, without_secrets
from . import address, downloads
from .base import MissingFile, contained_name, digest
from .dates import ServerTime

# Files that are only ever needed whole, and the most that each may hold. Others are read by ranges.
_WHOLE_FILES = {
    "json": limits.MANIFEST_BYTES,
    "webp": limits.IMAGE_BYTES,
    "png": limits.IMAGE_BYTES,
    "radc": limits.IMAGE_BYTES,
}


@dataclass(frozen=True)
class UrlFile:
    # The file's URL; then, where the scene's own URL was redirected, its place beside the target.
    urls: tuple[str, ...] = field(repr=False)
    open_id: str
    # The version of the scene's top file, for the others. It keeps the copies of two editions apart.
    edition: str = ""
    is_top: bool = True
    opened: ServerTime = ServerTime()
    is_whole: bool = False  # it is never read by ranges
    is_remote = True
    local_path = ""

    @property
    def name(self) -> str:
        return address.shown(self.urls[0])

    def sibling(self, relative: str) -> "UrlFile":
        name = contained_name(self.name, relative)
        return replace(self, urls=tuple(address.beside(url, name) for url in self.urls), is_top=False)

    def linked(self, uri: str) -> "UrlFile":
        urls = tuple(filter(None, (address.linked(url, uri) for url in self.urls)))
        if not urls or len(uri) > limits.URI_CHARACTERS or not uri.isprintable():
            shown = quoted(without_secrets(uri[: limits.NAME_CHARACTERS]))
            raise SplatError(f"{self.name}: it names {shown}, which is not a file on its own server")
        return replace(self, urls=urls, is_top=False, is_whole=True)

    def fingerprint(self, options: ReadOptions) -> str:
        with downloads.current(self._remote(), options, self._limit()) as copy:
            # Two scenes may have the same manifest and different chunks.
            return digest(self._remote().key, copy.record.version)

    def size(self, options: ReadOptions) -> int:
        with downloads.current(self._remote(), options, self._limit()) as copy:
            return copy.record.size

    def read(self, options: ReadOptions, limit: int) -> bytes:
        return downloads.whole(self._remote(), options, limit)

    def read_range(self, options: ReadOptions, start: int, length: int) -> bytes:
        return downloads.part(self._remote(), options, start, length, self._limit())

    def located(self, options: ReadOptions) -> "UrlFile":
        """This file as the top of a scene, once the server has been asked for it."""
        edition = self.fingerprint(options)
        url = self.urls[0]
        answer = downloads.last_answer(self._remote())
        target = address.redirected(url, answer.url)
        # Some servers redirect every file to a signed address, and some only the scene's own link.
        moved = address.beside(target, "") != address.beside(url, "")
        return replace(self, urls=(url, target) if moved else (url,), edition=edition, opened=answer.moment)

    def _extension(self) -> str:
        return urlsplit(self.urls[0]).path.rpartition(".")[2].lower()

    def _limit(self) -> int:
        return _WHOLE_FILES.get(
            self._extension(), limits.TILE_BYTES if self.is_whole else limits.DOWNLOAD_BYTES
        )

    def _remote(self) -> downloads.Remote:
        key = f"download {address.identity(self.urls[0])} {'' if self.is_top else self.edition}"
        in_parts = not (self.is_whole or self._extension() in _WHOLE_FILES)
        return downloads.Remote(self.urls, self.name, key, self.open_id, in_parts, self.opened)


def open_url(url: str, options: ReadOptions) -> UrlFile:
    """The top file of the scene at `url`, which may be that of a folder."""
    open_id = uuid.uuid4().hex
    if urlsplit(url).path.rpartition("/")[2]:
        return UrlFile((url,), open_id).located(options)
    try:
        return UrlFile((address.beside(url, "lod-meta.json"),), open_id).located(options)
    except MissingFile:
        for name in ("meta.json", "tileset.json"):
            with suppress(MissingFile):
                return UrlFile((address.beside(url, name),), open_id).located(options)
        raise

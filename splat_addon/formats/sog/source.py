"""One SOG, loose or bundled in a zip, as a chunk of a scene."""

import hashlib
import posixpath
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from ...errors import SplatError
from .. import documents, limits
from ..chunk import Chunk
from ..scene import Access
from ..sources import Source
from ..sources.archive import Archive, is_zip, open_archive
from ..sources.base import contained_name, folded
from ..sources.refetching import with_refetch
from .boxes import Runs
from .decoding import ImageReader, check_image, decode
from .meta import Meta, read_meta


@dataclass(frozen=True)
class SogSource:
    # A meta.json, or a zip that holds one.
    file: Source
    # Where the manifest's last run in this chunk ends.
    rows_needed: int = 0
    # The manifest's model, for a chunk that states none.
    model: str = "default"
    runs: Runs = field(default=Runs(), repr=False)

    @property
    def name(self) -> str:
        return self.file.name

    @property
    def files(self) -> list[Source]:
        return [self.file]

    def meta(self, access: Access) -> Meta:
        return with_refetch(self.file.is_remote, self._meta, access)

    def _meta(self, access: Access) -> Meta:
        if self._is_bundle(access):
            return _bundled_meta(self.name, open_archive(self.file, access))[1]
        return _parse_meta(self.name, self.file.read(access, limits.META_BYTES))

    def fingerprint(self, access: Access) -> str:
        files = with_refetch(self.file.is_remote, self._files, access)
        parts = [file.fingerprint(access) for file in files]
        return hashlib.sha256(
            ascii((parts, self.rows_needed, self.model)).encode() + self.runs.table
        ).hexdigest()

    def load(self, access: Access) -> Chunk:
        return with_refetch(self.file.is_remote, self._load, access)

    def _load(self, access: Access) -> Chunk:
        with _enough_memory(self.name):
            meta, read_image = self._contents(access)
            self._check_runs(meta)
            chunk = decode(meta, read_image, self.model if meta.model is None else meta.model)
            self.runs.check(self.name, chunk)
            return chunk

    def problems(self, access: Access) -> list[str]:
        """Every fault that `load` would meet, where that stops at the first."""
        found: list[str] = []

        @contextmanager
        def noted() -> Iterator[None]:
            try:
                with _enough_memory(self.name):
                    yield
            except SplatError as error:
                found.append(str(error))

        with noted():
            self.load(access)
        if found:
            with noted():
                meta, read_image = self._contents(access)
                for index in range(len(meta.images)):
                    with noted():
                        check_image(meta, read_image, index)
        return list(dict.fromkeys(found))

    def _files(self, access: Access) -> list[Source]:
        images = () if self._is_bundle(access) else self._meta(access).images
        return [self.file, *map(self.file.sibling, images)]

    def _is_bundle(self, access: Access) -> bool:
        return is_zip(self.file.read_range(access, 0, 4))

    def _contents(self, access: Access) -> tuple[Meta, ImageReader]:
        def read_loose(name: str) -> tuple[str, bytes]:
            image = self.file.sibling(name)
            return image.name, image.read(access, limits.IMAGE_BYTES)

        def read_bundled(name: str) -> tuple[str, bytes]:
            member = posixpath.join(folder, contained_name(meta.name, name))
            return archive.name_of(member), archive.read(member, limits.IMAGE_BYTES)

        if not self._is_bundle(access):
            return self._meta(access), read_loose
        # All of it is needed, so one read beats one for each entry.
        archive = Archive.of_bytes(self.name, self.file.read(access, limits.SOG_BYTES))
        folder, meta = _bundled_meta(self.name, archive)
        return meta, read_bundled

    def _check_runs(self, meta: Meta) -> None:
        if meta.count < self.rows_needed:
            raise SplatError(
                f"{self.name}: a run goes past the chunk's end: it has {meta.count:,} splats, "
                f"and the scene needs {self.rows_needed:,}"
            )


@contextmanager
def _enough_memory(name: str) -> Iterator[None]:
    try:
        yield
    except MemoryError:
        raise SplatError(f"{name}: there is not enough memory to decode it") from None


def _parse_meta(name: str, data: bytes) -> Meta:
    return read_meta(documents.parse(name, documents.inflated(name, data, limits.META_BYTES)))


def _bundled_meta(name: str, archive: Archive) -> tuple[str, Meta]:
    """The folder in the zip that holds meta.json, and what that says."""
    members = [member for member in archive.names() if folded(posixpath.basename(member)) == "meta.json"]
    if not members:
        raise SplatError(f"{name}: the zip holds no meta.json")
    member = min(members, key=lambda member: member.count("/"))
    meta = _parse_meta(archive.name_of(member), archive.read(member, limits.META_BYTES))
    return posixpath.dirname(member), meta

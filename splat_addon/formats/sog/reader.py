"""A Streamed SOG manifest or a single SOG as an asset, and each SOG, loose or zipped, as a chunk."""

import posixpath
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace

import numpy as np

from ...core import limits
from ...core.asset import Asset, ChunkSource, Environment, Leaves, ReadOptions
from ...core.chunk import Chunk
from ...core.errors import SplatError, enough_memory, quoted
from ...sources import Source
from ...sources.archive import Archive, is_zip, open_archive
from ...sources.base import contained_name, digest, folded, with_refetch
from .. import documents
from ..documents import Fields
from .decoding import ImageReader, check_image, decode
from .meta import Meta, read_meta, read_model
from .tree import Runs, compact_leaf, read_leaves, runs_by_chunk, too_many_leaves

EXTENSIONS = (".json", ".sog")
_MANIFEST_KEYS = ("tree", "lodLevels", "filenames")
_UNNAMED_ENVIRONMENT = "environment.sog"


@dataclass(frozen=True)
class SogSource(ChunkSource):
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
    def local_paths(self) -> list[str]:
        return [self.file.local_path]

    def meta(self, options: ReadOptions) -> Meta:
        return with_refetch(self.file.is_remote, self._meta, options)

    def _meta(self, options: ReadOptions) -> Meta:
        if self._is_bundle(options):
            return _bundled_meta(self.name, open_archive(self.file, options))[1]
        return _parse_meta(self.name, self.file.read(options, limits.META_BYTES))

    def fingerprint(self, options: ReadOptions) -> str:
        files = with_refetch(self.file.is_remote, self._files, options)
        return digest([file.fingerprint(options) for file in files], self.rows_needed, self.model, self.runs)

    def load(self, options: ReadOptions) -> Chunk:
        return with_refetch(self.file.is_remote, self._load, options)

    def _load(self, options: ReadOptions) -> Chunk:
        with enough_memory(self.name):
            meta, read_image = self._contents(options)
            self._check_runs(meta)
            chunk = decode(meta, read_image, self.model if meta.model is None else meta.model)
            self.runs.check(self.name, chunk)
            return chunk

    def check_bounds(self, options: ReadOptions) -> None:
        self.runs.check_range(self.name, self.meta(options).grid)

    def problems(self, options: ReadOptions) -> list[str]:
        """Every fault that `load` would meet, where that stops at the first."""
        found: list[str] = []

        @contextmanager
        def noted() -> Iterator[None]:
            try:
                with enough_memory(self.name):
                    yield
            except SplatError as error:
                found.append(str(error))

        with noted():
            self.load(options)
        if found:
            with noted():
                meta, read_image = self._contents(options)
                for index in range(len(meta.images)):
                    with noted():
                        check_image(meta, read_image, index)
        return list(dict.fromkeys(found))

    def _files(self, options: ReadOptions) -> list[Source]:
        images = () if self._is_bundle(options) else self._meta(options).images
        return [self.file, *map(self.file.sibling, images)]

    def _is_bundle(self, options: ReadOptions) -> bool:
        return is_zip(self.file.read_range(options, 0, 4))

    def _contents(self, options: ReadOptions) -> tuple[Meta, ImageReader]:
        def read_loose(name: str) -> tuple[str, bytes]:
            image = self.file.sibling(name)
            return image.name, image.read(options, limits.IMAGE_BYTES)

        def read_bundled(name: str) -> tuple[str, bytes]:
            member = posixpath.join(folder, contained_name(meta.name, name))
            return archive.name_of(member), archive.read(member, limits.IMAGE_BYTES)

        if not self._is_bundle(options):
            return self._meta(options), read_loose
        # All of it is needed, so one read beats one for each entry.
        archive = Archive.of_bytes(self.name, self.file.read(options, limits.SOG_BYTES))
        folder, meta = _bundled_meta(self.name, archive)
        return meta, read_bundled

    def _check_runs(self, meta: Meta) -> None:
        if meta.count < self.rows_needed:
            raise SplatError(
                f"{self.name}: a run goes past the chunk's end: it has {meta.count:,} splats, "
                f"and the scene needs {self.rows_needed:,}"
            )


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


def recognises(name: str, head: bytes) -> bool:
    """JSON, plain or gzipped. A .sog is a zip, and is recognised by the meta.json in it."""
    is_json = b"{" in head.lstrip()[:16] or head.startswith((b"[", documents.GZIP_MAGIC))
    return name.lower().endswith(".json") or is_json


def read_asset(file: Source, options: ReadOptions) -> Asset:
    """A manifest or a meta.json, under any name."""
    fields = _parse(file, options)
    if any(key in fields.values for key in _MANIFEST_KEYS):
        return _streamed(file, fields, options)
    if "means" in fields.values or "count" in fields.values:
        return open_single(file, options)
    raise SplatError(f"{file.name}: this JSON is neither a Streamed SOG manifest nor a SOG's meta.json")


def open_single(file: Source, options: ReadOptions) -> Asset:
    meta = SogSource(file).meta(options)
    low, high = meta.bounds()
    leaves = min(meta.count, 1)
    zeros = np.zeros((leaves, 1), np.int32)
    layout = Leaves(
        low=low[None][:leaves],
        high=high[None][:leaves],
        chunk=zeros,
        offset=zeros,
        count=zeros + meta.count,
        # With one level there is nothing to choose, and nothing to warn about.
        errors=zeros.astype(np.float32),
    )
    return Asset(file.name, "SOG", [SogSource(file, meta.count)], layout)


def _parse(file: Source, options: ReadOptions) -> Fields:
    data = documents.inflated(file.name, file.read(options, limits.MANIFEST_BYTES), limits.MANIFEST_BYTES)
    # Counting is far quicker than parsing.
    if data.count(b'"lods"') > limits.LEAVES:
        raise too_many_leaves(file.name)
    return documents.parse(file.name, data, compact_leaf)


def _streamed(file: Source, manifest: Fields, options: ReadOptions) -> Asset:
    if manifest.has("version") and (version := manifest.integer("version")) != 1:
        raise manifest.error("version", f"{quoted(version)} is unknown; manifest version 1 can be read")
    if len(manifest.items("filenames")) > limits.CHUNKS:
        raise manifest.error("filenames", f"has more than the limit of {limits.CHUNKS:,} chunks")
    files = [file.sibling(name) for name in manifest.texts("filenames")]
    leaves = read_leaves(manifest, manifest.integer("lodLevels", limits.LEVELS), len(files))
    model = read_model(manifest) or "default"

    used = leaves.count > 0
    ends = np.zeros(len(files), np.int32)
    np.maximum.at(ends, leaves.chunk[used], (leaves.offset + leaves.count)[used])
    claims = zip(files, ends.tolist(), runs_by_chunk(leaves, len(files)), strict=True)
    chunks = [SogSource(chunk, end, model, runs) for chunk, end, runs in claims]

    backdrop, environment = None, None
    named = manifest.has("environment") and manifest.text("environment") != ""
    if named:
        backdrop = _whole(file.sibling(manifest.text("environment")), model, options)
    elif (beside := file.sibling(_UNNAMED_ENVIRONMENT)) not in files:
        # The scene does not depend on this file, so no fault of it may stop the scene.
        with suppress(SplatError):
            backdrop = _whole(beside, model, options)
    if backdrop and backdrop.rows_needed:
        environment = Environment(len(chunks), backdrop.rows_needed, named)
        chunks.append(backdrop)
    return Asset(file.name, "Streamed SOG", chunks, leaves, environment)


def _whole(file: Source, model: str, options: ReadOptions) -> SogSource:
    chunk = SogSource(file, model=model)
    return replace(chunk, rows_needed=chunk.meta(options).count)

"""A Streamed SOG manifest, or a single SOG, as a scene."""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from ...core import limits
from ...core.asset import Asset, Environment, ReadOptions
from ...core.errors import SplatError, quoted
from ...core.hierarchy import Leaves
from ...sources import Source
from .. import documents
from ..diagnosis import conversion_advice
from ..documents import Fields
from .boxes import runs_by_chunk
from .meta import read_model
from .source import SogSource
from .tree import compact_leaf, read_leaves, too_many_leaves

EXTENSIONS = (".json", ".sog")
_MANIFEST_KEYS = ("tree", "lodLevels", "filenames")
_UNNAMED_ENVIRONMENT = "environment.sog"


def recognises(name: str, head: bytes) -> bool:
    """JSON, plain or gzipped. A .sog is a zip, and is recognised by the meta.json in it."""
    is_json = b"{" in head.lstrip()[:16] or head.startswith((b"[", documents.GZIP_MAGIC))
    return name.lower().endswith(".json") or (is_json and not conversion_advice(name, head))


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

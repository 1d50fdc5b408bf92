"""A selection as plain floats, for renderers other than ours. It needs no GPU."""

import math
from collections.abc import Sequence
from dataclasses import fields, replace

import numpy as np

from ..core.arrays import Array
from ..core.chunk import PAGE_ROWS, SH_COEFFICIENTS, Chunk, Splats
from ..core.errors import SplatError
from ..core.placement import Placement
from ..core.quality import Foveation, Quality
from ..core.selection import Capacity, Part
from ..core.unpack import unpack
from ..core.view import Projection, View
from ..lod.planner import Planner
from ..streaming.asset_chunks import AssetChunks
from ..streaming.chunk_store import ChunkStore
from .loader import Loader

# What lies outside the camera's view shows only in reflections and light.
_SURROUND_FOVEATION = 20.0


def gather(
    library: ChunkStore, placements: Sequence[Placement], view: View, quality: Quality
) -> list[Splats]:
    budget = quality.splat_budget
    if view.projection != Projection.EQUIRECTANGULAR and (quality.allocator == "auto" or budget is None):
        view, quality = _all_around(view, quality)
    planner = Planner(surround=True)
    planner.aim(placements, view, quality)
    with Loader(library, placements, lambda: None) as loader:
        plan = loader.complete(lambda knowledge: planner.plan(knowledge, Capacity(budget or math.inf)))
        if plan.partial:
            raise SplatError(f"{placements[0].asset.name}: a splat budget of {budget:,} would leave holes")
        rows = [_rows(library.shelf(part.placement.asset), part, loader) for part in plan.parts]
        loader.verify()
        return rows


def _all_around(view: View, quality: Quality) -> tuple[View, Quality]:
    """A panorama as sharp as the view, whose centre of attention is what the view sees."""
    in_perspective = view.projection == Projection.PERSPECTIVE
    height = round(math.pi * (view.focal[1] if in_perspective else view.height))
    radius = (
        math.atan(math.hypot(view.width, view.height) / 2 / view.focal[1]) / math.pi
        if in_perspective
        else 0.25
    )
    panorama = View.equirectangular(view.camera_to_world, (2 * height, height), max(view.near, 0.0))
    return panorama, replace(quality, foveation=Foveation(_SURROUND_FOVEATION, radius))


def _rows(shelf: AssetChunks, part: Part, loader: Loader) -> Splats:
    spans, placement = part.spans, part.placement
    chunks = np.unique(spans.chunk).tolist()
    bands = min(placement.look.sh_bands, max((shelf.chunks[c].coding.sh_bands for c in chunks), default=0))
    coefficients = SH_COEFFICIENTS[bands]
    pieces = [
        Splats(
            *(np.zeros((0, *shape), np.float32) for shape in ((3,), (4,), (3,), (3,), (), (coefficients, 3)))
        )
    ]
    for chunk in chunks:
        own = spans[spans.chunk == chunk]
        span, lane = np.divmod(
            np.flatnonzero(np.unpackbits(own.mask.view(np.uint8), bitorder="little")), PAGE_ROWS
        )
        owner = _chunk(shelf, int(shelf.palette_owner[chunk]), loader)
        rows = unpack(_chunk(shelf, chunk, loader), own.page[span] * PAGE_ROWS + lane, owner)
        sh = rows.sh[:, :coefficients]
        rows = replace(rows, sh=np.pad(sh, ((0, 0), (0, coefficients - sh.shape[1]), (0, 0))))
        kept = (rows.opacity > 0) & part.survey.culler.survives_crops(
            rows.position, np.zeros_like(rows.position)
        )
        pieces.append(Splats(*(_column(rows, f.name)[kept] for f in fields(Splats))))
    return Splats(*(np.concatenate([_column(piece, f.name) for piece in pieces]) for f in fields(Splats)))


def _column(rows: Splats, name: str) -> Array:
    return np.asarray(getattr(rows, name), np.float64 if name == "position" else np.float32)


def _chunk(shelf: AssetChunks, chunk: int, loader: Loader) -> Chunk:
    while True:
        if not shelf.has_payload(chunk):
            loader.fetch({(shelf, chunk): 1.0})
        try:
            return shelf.chunks[chunk].chunk()
        except (OSError, ValueError):
            shelf.lose_payload(chunk)

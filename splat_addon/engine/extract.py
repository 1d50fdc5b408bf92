"""A selection as plain floats and display colours, for renderers other than ours. It needs no GPU."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..core.chunk import PAGE_ROWS, SH_COEFFICIENTS, Chunk, Splats, unpack
from ..core.color_space import recolored
from ..core.gamut import linear_to_srgb
from ..core.placement import Placement
from ..core.quality import Foveation, Quality
from ..core.selection import Part
from ..core.tile_tree import TileTree
from ..core.view import Projection, View
from ..lod.culling import Culler
from ..streaming.chunk_store import AssetChunks, ChunkStore
from .fitting import ViewInputs
from .loader import Loader
from .view_session import Use, ViewSession, too_few_splats

# What lies outside the camera's view shows only in reflections and light.
_SURROUND_FOVEATION = 20.0


def extract(
    chunks: ChunkStore, placements: Sequence[Placement], view: View, quality: Quality
) -> list[Splats]:
    budget = quality.splat_budget
    has_tiles = any(isinstance(placement.asset.layout, TileTree) for placement in placements)
    culls = quality.allocator == "auto" or budget is None or has_tiles
    if view.projection != Projection.EQUIRECTANGULAR and culls:
        view, quality = _all_around(view, quality)
    with Loader(chunks, placements, lambda: None) as loader:
        selection = loader.run(ViewSession(Use.EXTRACT), ViewInputs(placements, view, quality), None)
        if budget is not None and selection.splats > budget:
            raise too_few_splats(selection, budget)
        splats = [_splats(chunks.of(part.placement.asset), part, view, loader) for part in selection.parts]
        loader.verify()
        return splats


def _all_around(view: View, quality: Quality) -> tuple[View, Quality]:
    """A panorama as sharp as the view, whose centre of attention is what the view sees."""
    height, radius = round(math.pi * view.height), 0.25
    if view.projection == Projection.PERSPECTIVE:
        height = round(math.pi * view.focal[1])
        radius = math.atan(math.hypot(view.width, view.height) / 2 / view.focal[1]) / math.pi
    panorama = View.equirectangular(view.camera_to_world, (2 * height, height), max(view.near, 0.0))
    return panorama, replace(quality, foveation=Foveation(_SURROUND_FOVEATION, radius))


def _splats(chunks: AssetChunks, part: Part, view: View, loader: Loader) -> Splats:
    spans, culler = part.spans, Culler(part.placement, view)
    bands = max((chunks.decoded[chunk].coding.sh_bands for chunk in spans.chunks), default=0)
    coefficients = SH_COEFFICIENTS[min(part.placement.look.sh_bands, bands)]
    pieces = [
        Splats(*(np.zeros((0, *s), np.float32) for s in ((3,), (4,), (3,), (3,), (), (coefficients, 3))))
    ]
    for chunk in spans.chunks:
        own = spans[spans.chunk == chunk]
        span, lane = np.divmod(
            np.flatnonzero(np.unpackbits(own.mask.view(np.uint8), bitorder="little")), PAGE_ROWS
        )
        owner = _chunk(chunks, int(chunks.palette_owner[chunk]), loader)
        splats = unpack(_chunk(chunks, chunk, loader), own.page[span] * PAGE_ROWS + lane, owner)
        sh = splats.sh[:, :coefficients]
        splats = replace(splats, sh=np.pad(sh, ((0, 0), (0, coefficients - sh.shape[1]), (0, 0))))
        kept = (splats.opacity > 0) & (culler.crop_gap(splats.position) <= 0)
        pieces.append(splats[kept])
    splats = Splats.join(pieces)
    return recolored(splats, linear_to_srgb) if chunks.asset.is_linear else splats


def _chunk(chunks: AssetChunks, chunk: int, loader: Loader) -> Chunk:
    while True:
        if not chunks.has_payload(chunk):
            loader.fetch({(chunks.asset, chunk): 1.0})
        try:
            return chunks.decoded[chunk].chunk()
        except (OSError, ValueError):
            chunks.lose_payload(chunk)

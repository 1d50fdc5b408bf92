"""What decoding has revealed of an asset's pages: their bounds, their cost, and the keys that name them."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from .arrays import Array, expand_ranges
from .asset import Asset
from .chunk import PAGE_ROWS, Chunk, Model, Rotation
from .masks import PageMasks
from .placement import Placement
from .rules import Rule

_FARTHEST = 1e15
_REACH_IN_DEVIATIONS = 3.0
_SPARK_REACH_IN_DEVIATIONS = 5.7
# A key holds the asset's number, the chunk, whether the page is of a palette, and the page.
_PAGE_BITS = 24
_PALETTE = 1 << _PAGE_BITS
_CHUNK_SHIFT = _PAGE_BITS + 1
_CHUNK_BITS = 22

type Indexes = Mapping[Asset, ChunkIndex]


@dataclass(frozen=True, eq=False)
class ChunkIndex:
    """Arrays are indexed by chunk, and mean nothing where `decoded` is False."""

    asset_number: int
    decoded: Array
    failed: Array
    rows: Array
    first_page: Array  # into `bounds`
    # float64 (pages, 7): the middle and half-size of the centres' box, then how far splats reach past it.
    bounds: Array
    palette_owner: Array
    palette_pages: Array  # of the owner's palette, which is needed whole
    row_palette_pages: Array  # needed beside each page of rows, where every row has its own entry
    links: Mapping[int, Mapping[str, Array]]
    masks: Mapping[str, PageMasks] = field(default_factory=dict)  # by their rules' digests
    kept: PageMasks | None = None  # see `keeping`

    def keeping(self, rule: Rule | None) -> "ChunkIndex":
        """For an edited placement. A chunk counts as decoded only once the rule has been put to it."""
        if rule is None:
            return self
        if rule.digest not in self._edited:
            kept = self.masks.get(rule.digest) or PageMasks({}, len(self.decoded))
            decoded = self.decoded & np.isin(np.arange(len(self.decoded)), list(kept.by_chunk))
            links = {chunk: links for chunk, links in self.links.items() if decoded[chunk]}
            self._edited[rule.digest] = replace(self, decoded=decoded, links=links, kept=kept)
        return self._edited[rule.digest]

    @cached_property
    def _edited(self) -> "dict[str, ChunkIndex]":
        return {}

    def limited_to(self, chunks: Array) -> "ChunkIndex":
        """As if only these were decoded: a final frame must not learn from what happens to be loaded."""
        decoded = self.decoded & chunks
        links = {chunk: links for chunk, links in self.links.items() if decoded[chunk]}
        return replace(self, decoded=decoded, failed=np.zeros_like(decoded), links=links)

    @cached_property
    def has_palettes(self) -> bool:
        return bool(self.palette_pages.any() or self.row_palette_pages.any())

    def row_keys(self, chunk: Array, page: Array) -> Array:
        return page_keys(self.asset_number, chunk, page)

    def palette_keys(self, chunk: Array, page: Array) -> tuple[Array, Array, Array]:
        """The palette pages that these pages need; and for each page, where its own start and how many."""
        owner, own = self.palette_owner[chunk], self.row_palette_pages[chunk]
        shared = np.where(np.bincount(owner, minlength=len(self.decoded)) > 0, self.palette_pages, 0)
        shared_page, shared_chunk = expand_ranges(np.zeros_like(shared), shared)
        own_page, own_span = expand_ranges(page * own, own)
        keys = page_keys(
            self.asset_number,
            np.append(shared_chunk, chunk[own_span]),
            np.append(shared_page, own_page),
            True,
        )
        first = np.where(
            own > 0, len(shared_page) + np.cumsum(own) - own, (np.cumsum(shared) - shared)[owner]
        )
        return keys, first, own + shared[owner]

    def page_bounds(self, chunk: Array, page: Array) -> Array:
        return self.bounds.take(self.first_page[chunk] + page, axis=0)


def index_of(indexes: Indexes, placement: Placement) -> ChunkIndex:
    return indexes[placement.asset].keeping(placement.kept)


def page_keys(asset: int, chunk: Array, page: Array, palette: bool = False) -> Array:
    return (chunk_number(asset, 0) + chunk.astype(np.int64) << _CHUNK_SHIFT) + page + palette * _PALETTE


def chunk_of(keys: Array) -> Array:
    """One number for each chunk of each scene."""
    return keys >> _CHUNK_SHIFT


def asset_of(keys: Array) -> Array:
    return keys >> _CHUNK_SHIFT + _CHUNK_BITS


def chunk_number(asset: int, chunk: int) -> int:
    return (asset << _CHUNK_BITS) + chunk


def split_chunk(number: int) -> tuple[int, int]:
    return divmod(number, 1 << _CHUNK_BITS)


def page_of(keys: Array) -> Array:
    return keys & _PALETTE - 1


def is_palette(keys: Array) -> Array:
    return keys & _PALETTE != 0


def page_bounds(chunk: Chunk) -> Array:
    coding = chunk.coding
    if coding.count == 0:
        return np.zeros((0, 7))
    # Transposed so that the reductions run along contiguous memory.
    words = np.ascontiguousarray(chunk.records).view(np.uint32).reshape(-1, PAGE_ROWS, 4)
    low_bytes, high_bytes, scales = (words[..., word].T.copy() for word in range(3))
    last_lane = (coding.count - 1) % PAGE_ROWS
    for plane in (low_bytes, high_bytes, scales):
        plane[last_lane:, -1] = plane[last_lane, -1]

    def channels(plane: Array) -> Array:
        return plane.view(np.uint8).reshape(PAGE_ROWS, -1, 4)

    q = channels(high_bytes).astype(np.uint16) << 8 | channels(low_bytes)
    with np.errstate(over="ignore"):
        ends = [
            coding.grid.positions(end[:, :3] + extra) for end, extra in ((q.min(0), 0.0), (q.max(0), 1.0))
        ]
    first, last = np.clip(ends, -_FARTHEST, _FARTHEST)
    largest_up_to = np.maximum.accumulate(np.maximum(coding.tables[0, :, :3], 0), axis=0)
    if coding.rotation is Rotation.REFINED:
        largest_up_to[:-1] = largest_up_to[1:]
    deviation = largest_up_to[channels(scales).max(0)[:, :3], np.arange(3)].max(1)
    is_dense = coding.model == Model.SPARK and coding.tables[0, :, 3].max() > 1
    reach = deviation * (_SPARK_REACH_IN_DEVIATIONS if is_dense else _REACH_IN_DEVIATIONS)
    # The margin covers the shader's float32, which is relative to the chunk's anchor.
    _, step, unit, anchor = coding.grid.anchored
    size = np.abs(first - anchor) + np.abs(last - anchor) + unit * np.minimum(step * 65535, 1)
    half = np.abs(last - first) / 2 + 1e-5 * size
    return np.column_stack([(first + last) / 2, half, reach])

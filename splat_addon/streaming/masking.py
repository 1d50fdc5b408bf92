"""The workers' job of putting a rule to one chunk."""

from functools import cached_property

import numpy as np

from ..core.arrays import Array
from ..core.asset import SHAPE_FIELDS, Asset, ChunkSource, ReadOptions
from ..core.chunk import PAGE_ROWS, Chunk, places, unpack, without_harmonics
from ..core.chunk_index import page_bounds
from ..core.generations import deepest_first
from ..core.rules import Rule, Traits, packed, unpacked
from .decoding import decode, load
from .traits import AssetTraits, cached_arrays, edition_of

_VERSION = 2
# With more conditions than this, even finding those that matter takes longer than a look in the cache.
_LONG_RULE = 16
# Of a parent's. A flat patch that an edit cuts in two keeps five eighths, and is still drawn.
_LEAST_HELD_VARIANCE = 0.5


def masks_of(
    rule: Rule, source: ChunkSource, box: Array, options: ReadOptions, home: tuple[Asset, int] | None
) -> Array:
    """See `PageMasks`. `home` is its asset and its number there, if the rule needs traits.

    The cache knows only the steps that reach into `box`, so a stroke elsewhere costs this chunk nothing.
    """
    edition = edition_of(home[0]) if home and rule.needs_traits else ""
    key = f"masks {_VERSION} {edition} {source.fingerprint(options)}"

    def evaluate(own: Rule) -> dict[str, Array]:
        if not (chunk := load(source, options)).coding.count:
            return {"masks": np.zeros((2, 1), np.uint64)}
        return {"masks": _masks(own, ChunkProbe(chunk, options, home))}

    def simplify() -> dict[str, Array]:
        own = rule.within(box[:1], box[1:])
        if not own.steps:
            return {"masks": ~np.zeros((2, 1), np.uint64) * own.starts_full}
        return cached_arrays(options, f"{key} {own.digest}", lambda: evaluate(own))

    is_long = rule.length > _LONG_RULE
    return (cached_arrays(options, f"{key} whole {rule.digest}", simplify) if is_long else simplify())[
        "masks"
    ]


def holds_for(rows: Array, rule: Rule, asset: Asset, number: int, options: ReadOptions) -> Array:
    """For each of these rows of a chunk."""
    source = asset.chunks[number]
    masks = masks_of(rule, source, decode(source, options).box, options, (asset, number))[0]
    return unpacked(masks)[np.minimum(rows // PAGE_ROWS, len(masks) - 1), rows % PAGE_ROWS]


class ChunkProbe:
    def __init__(self, chunk: Chunk, options: ReadOptions, home: tuple[Asset, int] | None) -> None:
        self.chunk = chunk
        self.bounds = page_bounds(chunk)
        self._home = home and (AssetTraits(home[0], options), home[1])
        self._neighbours: dict[float, Array] = {}

    @cached_property
    def traits(self) -> Traits:
        assert self._home
        return self._home[0].of_chunk(self._home[1])

    def places(self, rows: Array) -> tuple[Array, Array]:
        return places(self.chunk, rows)

    def neighbours(self, distance: float) -> Array:
        assert self._home
        if distance not in self._neighbours:
            self._neighbours[distance] = self._home[0].neighbours(self.traits.position, distance)
        return self._neighbours[distance]


def _masks(rule: Rule, probe: ChunkProbe) -> Array:
    rows, links = np.ones(probe.chunk.coding.count, bool), probe.chunk.links
    held = rule.mask(probe, packed(rows))
    if links:
        bound = links["shape"][SHAPE_FIELDS.index("bound")].astype(np.float64)
        rows[links["row"]] = rule.may_hold(places(probe.chunk, links["row"])[0], np.outer(bound, np.ones(3)))
        is_held = unpacked(held).ravel()[: len(rows)]
        if is_held.any() and not is_held.all():
            held &= ~packed(_stretched_by_others(probe.chunk, is_held))
    return np.array([held, packed(rows)])


def _stretched_by_others(chunk: Chunk, is_held: Array) -> Array:
    """The parents that owe their size to descendants which are not held.

    Such is the merger of an erased floater and the ground: drawn, it would bring the floater back as a smear.
    """
    links, count = chunk.links, chunk.coding.count
    starts, counts = links["child_start"] - links["first_row"], links["child_count"].astype(np.int64)
    # A parent with children in another chunk stands for them, as if it were a leaf.
    is_inside = starts + counts <= count
    rows, splats = links["row"][is_inside], unpack(without_harmonics(chunk), np.arange(count))
    place, variance = splats.position - splats.position[0], np.square(splats.scale, dtype=float).sum(axis=1)
    # The format's parents are the moments of what they merge, weighted by opacity and area.
    moments = np.column_stack([np.ones(count), place, np.square(place).sum(axis=1) + variance])
    sums = np.column_stack([~is_held, moments * (is_held * np.abs(splats.opacity) * variance)[:, None]])
    for parents, children in deepest_first(count, rows, starts[is_inside], counts[is_inside]):
        firsts = np.flatnonzero(np.diff(parents, prepend=-1))
        sums[parents[firsts]] = np.add.reduceat(sums[children], firsts)
    others, weight, *centre, square = sums[rows].T
    weight = weight.clip(np.finfo(float).tiny)
    held_variance = square / weight - np.square(centre / weight).sum(axis=0)
    is_stretched = np.zeros(count, bool)
    is_stretched[rows] = (others > 0) & (held_variance < _LEAST_HELD_VARIANCE * variance[rows])
    return is_stretched

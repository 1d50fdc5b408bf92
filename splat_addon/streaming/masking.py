"""The workers' job of putting a rule to one chunk."""

from functools import cached_property

import numpy as np

from ..core.arrays import Array
from ..core.asset import SHAPE_FIELDS, Asset, ChunkSource, ReadOptions
from ..core.chunk import PAGE_ROWS, Chunk, places
from ..core.chunk_index import page_bounds
from ..core.rules import Rule, Traits, packed, unpacked
from .decoding import decode, load
from .traits import AssetTraits, cached_arrays, edition_of

_VERSION = 1
# With more conditions than this, even finding those that matter takes longer than a look in the cache.
_LONG_RULE = 16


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
    return np.array([held, packed(rows)])

"""The selector for row trees: each placement's tree is cut on its own, within its share of the budget."""

import math
from collections import deque
from collections.abc import Hashable, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from ...core.asset import Asset, RowTree
from ...core.chunk_index import Indexes, index_of
from ...core.errors import SplatError
from ...core.masks import PageMasks
from ...core.quality import Quality
from ...core.selection import Capacity, Part, Selection
from ..culling import Culler
from ..selector import LEAST_SHARE, Holds, Selector, Stage, joined, share_out
from .index import Links, RowIndex
from .priority import Outside, RowWeigher
from .traversal import RowCut, TraversalLimits, traverse

# Shared by all the placements and viewports that show an asset, and gone with it.
_indexes: WeakKeyDictionary[Asset, RowIndex] = WeakKeyDictionary()


def index_for(asset: Asset, links: Links) -> RowIndex:
    assert isinstance(asset.layout, RowTree)
    index = _indexes.get(asset)
    if index is None or index.is_mostly_stale(links):
        index = _indexes[asset] = RowIndex(asset.layout)
    index.add(links)
    return index


class RowSelector(Selector):
    def __init__(self, keeps_surround: bool) -> None:
        super().__init__(keeps_surround)
        self.covers_all_directions = keeps_surround
        self._cullers: Sequence[Culler] = ()
        self._quality = Quality()
        self._cutters: dict[Hashable, TreeCutter] = {}

    def aim(self, cullers: Sequence[Culler], quality: Quality, step: int) -> None:
        self._cullers, self._quality = cullers, quality
        names = (culler.placement.name for culler in cullers)
        self._cutters = {name: self._cutters.get(name) or TreeCutter(self.keeps_surround) for name in names}

    def select(
        self, indexes: Indexes, claims: Sequence[float], capacity: Capacity, stage: Stage
    ) -> Selection:
        def select(number: int, own: Capacity) -> Selection:
            placement = self._cullers[number].placement
            index, cutter = index_of(indexes, placement), self._cutters[placement.name]
            splats, pages = (
                max(1, int(most)) if math.isfinite(most) else most for most in (own.splats, own.pages)
            )
            cut = cutter.cut(self._cullers[number], self._quality, index.links, splats, pages, index.kept)
            missing = {chunk: pixels / (pixels + 1) for chunk, pixels in cut.missing.items()}
            part = Part(placement, index, cut.spans, missing, cut.resident, cut)
            reserved = Capacity(cut.spans.splats, len(cut.resident))
            return Selection([part], False, not cut.limited, cut.short_of_pages, reserved)

        capacity = capacity.share(LEAST_SHARE if stage == Stage.COARSEST else 1)
        return joined(share_out(capacity, claims, np.argsort(claims, kind="stable").tolist(), select)[0])

    def resident(self, parts: Sequence[Part], holds: Holds, splat_limit: float, give_way: bool) -> list[Part]:
        drawable = ((part, part.choice.drawable(partial(holds, part.placement))) for part in parts)
        return [part if spans is part.spans else replace(part, spans=spans) for part, spans in drawable]


class _CutInputs(NamedTuple):
    splats: float
    pixels: float
    decoded: frozenset[int]
    edits: Hashable
    # The view, the placement and the foveation. The whole tree is the same for all of them.
    viewpoint: Hashable = None


class TreeCutter:
    """One placement's cuts. Hysteresis favours the rows that were refined for the *previous* view.

    While the view stays, a cut therefore depends on its arguments alone: not on the order in which chunks
    arrived, and a smaller limit gives part of what a larger one gives.
    """

    def __init__(self, keeps_surround: bool) -> None:
        self._outside = Outside.COARSE if keeps_surround else Outside.DROPPED
        self._pose: Hashable = None
        self._largest: RowCut | None = None  # for the present pose
        self._previous: RowCut | None = None
        # Two, for a caller that asks for both the navigating and the resting cut. Each with its page limit.
        self._recent: deque[tuple[_CutInputs, float, RowCut]] = deque(maxlen=2)

    def cut(
        self,
        culler: Culler,
        quality: Quality,
        links: Links,
        splats: float,
        pages: float,
        kept: PageMasks | None = None,
    ) -> RowCut:
        """`links` has the `Chunk.links` of each decoded chunk. Asking again returns the same object."""
        placement = culler.placement
        pose = (culler.view.signature, placement.matrix.tobytes())
        if pose != self._pose:
            self._pose, self._previous, self._largest = pose, self._largest or self._previous, None
        anywhere = _CutInputs(
            splats, quality.max_error_pixels, frozenset(links), placement.kept and placement.kept.digest
        )
        here = anywhere._replace(viewpoint=(pose, placement.selection_signature, quality.foveation))
        for inputs, its_pages, cut in self._recent:
            if inputs in (anywhere, here) and (
                pages == its_pages or (pages > its_pages and not cut.short_of_pages)
            ):
                return cut

        full_detail = math.isinf(splats) and not quality.max_error_pixels
        weigher = RowWeigher(culler, Outside.LAST if full_detail else self._outside, quality.foveation)
        index = index_for(placement.asset, links)
        limits = TraversalLimits(splats, pages, quality.max_error_pixels)
        try:
            cut = traverse(index, links.keys(), weigher, limits, self._previous, kept)
        except SplatError as error:
            raise SplatError(f"{placement.asset.name}: {error}") from None
        whole_tree = full_detail and not cut.limited
        if whole_tree and pages >= index.page_count and not kept:
            # Every chunk will be needed, so none has to wait for the one that links to it.
            cut.missing = {c: cut.missing.get(c, 0.0) for c in range(index.chunk_count) if c not in links}
        self._recent.append((anywhere if whole_tree else here, pages, cut))
        if self._largest is None or len(cut.resident) >= len(self._largest.resident):
            self._largest = cut
        return cut

"""Choosing the rows of a row tree for one placement, from one redraw to the next."""

import math
from collections import deque
from weakref import WeakKeyDictionary

from ...core.asset import Asset, RowTree
from ...core.errors import SplatError
from ...core.placement import Placement
from ...core.quality import Quality
from ...core.view import View
from .cut import RowCut
from .index import Links, RowIndex
from .priority import Outside, Ranking, RowWeigher
from .traversal import Hysteresis, TraversalLimits, traverse

# Shared by all the placements and viewports that show a scene, and gone with it.
_indexes: WeakKeyDictionary[Asset, RowIndex] = WeakKeyDictionary()


def index_for(asset: Asset, links: Links) -> RowIndex:
    assert isinstance(asset.layout, RowTree)
    index = _indexes.get(asset)
    if index is None or index.is_mostly_stale(links):
        index = _indexes[asset] = RowIndex(asset.layout)
    index.add(links)
    return index


class RowSelector:
    """Hysteresis favours the rows that were refined for the *previous* view.

    While the view stays, a cut therefore depends on its arguments alone: not on the order in which chunks
    arrived, and a smaller limit gives part of what a larger one gives.
    """

    def __init__(self) -> None:
        self._scene: Asset | None = None
        self._outlook: object = None
        self._hysteresis: Hysteresis | None = None
        self._largest: RowCut | None = None
        # Two, for a caller that asks for both the navigating and the resting cut. Each with its page limit.
        self._recent: deque[tuple[object, float, RowCut]] = deque(maxlen=2)

    def select(
        self,
        placement: Placement,
        view: View,
        quality: Quality,
        links: Links,
        splat_limit: int | None,
        page_limit: int | None,
        surround: bool,
    ) -> RowCut:
        """`links` has the `Chunk.links` of each decoded chunk. Asking again returns the same object."""
        asset = placement.asset
        outlook = (view.signature, placement.matrix.tobytes())
        self._turn_to(asset, outlook)
        limits = TraversalLimits(splat_limit, page_limit, quality.max_error_pixels)
        full_detail = splat_limit is None and not limits.pixels
        pages = math.inf if page_limit is None else page_limit
        question = (splat_limit, limits.pixels, frozenset(links))
        particulars = (question, outlook, placement.selection_signature, quality.foveation, surround)
        for asked, its_pages, cut in self._recent:
            more_pages_change_nothing = pages > its_pages and not cut.short_of_pages
            if asked in (question, particulars) and (pages == its_pages or more_pages_change_nothing):
                return cut

        outside = Outside.LAST if full_detail else Outside.COARSE if surround else Outside.DROPPED
        weigher = RowWeigher(placement, view, Ranking(outside, gaze=quality.foveation))
        index = index_for(asset, links)
        try:
            cut = traverse(index, links.keys(), weigher, limits, self._hysteresis)
        except SplatError as error:
            raise SplatError(f"{asset.name}: {error}") from None
        whole_tree = full_detail and not cut.limited
        if whole_tree and pages >= index.page_count:
            # Every chunk will be needed, so none has to wait for the one that links to it.
            cut.missing = {c: cut.missing.get(c, 0.0) for c in range(index.chunk_count) if c not in links}
        # The whole tree is the same from every view.
        self._recent.append((question if whole_tree else particulars, pages, cut))
        if self._largest is None or len(cut.resident) >= len(self._largest.resident):
            self._largest = cut
        return cut

    def _turn_to(self, asset: Asset, outlook: object) -> None:
        if asset is not self._scene:
            self._scene, self._hysteresis, self._largest = asset, None, None
            self._recent.clear()
        elif outlook != self._outlook and self._largest:
            self._hysteresis, self._largest = Hysteresis(self._largest.refined), None
        self._outlook = outlook

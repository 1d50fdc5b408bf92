"""One placement's tiles for one view: what each costs, which are wanted, and which can be drawn."""

import math
from dataclasses import replace

import numpy as np

from ...core.arrays import Array
from ...core.chunk import PAGE_ROWS
from ...core.chunk_index import ChunkIndex
from ...core.selection import Capacity, Part, Selection
from ...core.spans import Spans
from ..leaves.contributions import FAINTEST_GRADE, grade_of
from ..selector import Holds, Stage
from .measured import MeasuredTiles
from .reach import Pages, TileView
from .steps import TileSteps, inherited, with_descendants

# Until a tile arrives, it is taken to have this share of the mean count. Too low a guess corrects itself.
_GUESSED_SHARE, _FIRST_GUESS = 0.5, 4096
# Of a viewport's pages, for the tiles around its view. Without them a turn would fall back on a far ancestor.
_SURROUND_SHARE = 0.25
# A measured splat is left out below this share of what the budget's mean splat contributes, or these pixels.
_PRUNING_SHARE, _MOST_PRUNED_PIXELS = 0.1, 0.5
_LENIENCIES = (0, 1 / 16, 1 / 4)
_EXPLORING_EXCESS, _MOST_CANDIDATES = 1.2, 4
_LEAST_VISIBILITY, _LEAST_KEPT = 0.002, 0.05
# A tile that was refined for the last view seems this much more worth it.
_HOLD = 1.25
# The overlay shows this screen-space error as red. It is where other viewers refine.
_HOTTEST_PIXELS = 16.0


class TileChoice:
    def __init__(
        self,
        view: TileView,
        measured: MeasuredTiles,
        index: ChunkIndex,
        capacity: Capacity,
        stage: Stage,
        is_live: bool,
    ) -> None:
        """A live one keeps whole tiles resident: those it draws, their ancestors, and those around them."""
        self.view, self.measured, self._index, self._capacity, self._stage = (
            view,
            measured,
            index,
            capacity,
            stage,
        )
        self._is_candidate = stage in (Stage.EXPLORING, Stage.RENEWING)
        self._is_live = is_live and not self._is_candidate and math.isfinite(capacity.pages)
        is_unlimited = stage != Stage.COARSEST and math.isinf(capacity.splats) and math.isinf(capacity.pages)
        nodes = self.nodes = view.reach(index, stage != Stage.COARSEST, is_unlimited, self._is_live)
        self._is_decoded = index.decoded[nodes.tile]
        shown = np.flatnonzero(self._is_decoded & nodes.is_seen)
        self.pages, owner = view.pages(nodes.tile[shown], index)
        self._node = shown[owner]  # of each page
        known = index.rows[nodes.tile[self._is_decoded]]
        guess = _GUESSED_SHARE * known.mean() if known.any() else _FIRST_GUESS
        self._rows = np.where(self._is_decoded, index.rows[nodes.tile], guess)
        self._guessed = ~self._is_decoded * guess * np.where(nodes.is_inside, 1, 0.1)
        self._splats = self._per_node(np.bitwise_count(self.pages.mask)) + self._guessed
        palettes = index.row_palette_pages * (view.culler.placement.look.sh_bands > 0)
        self._per_page = 1 + np.where(self._is_decoded, palettes[nodes.tile], palettes.max())
        self._error_pixels = view.tree.error[nodes.tile] * nodes.magnification
        self._grades = None if stage in (Stage.COARSEST, Stage.UNMEASURED) else measured.grades(self.pages)
        has_grades = 0 * owner if self._grades is None else self._grades.max(axis=1, initial=0)
        self._is_measured = self._per_node(has_grades) > 0
        self.selected = np.zeros(0, np.intp)  # the pages of its part

    def selection(self, refined_before: Array) -> Selection:
        least = 0.0
        if self._grades is not None:
            least = min(
                _PRUNING_SHARE * self.measured.pixels / max(self._capacity.splats, 1), _MOST_PRUNED_PIXELS
            )
        if self._cut(least, refined_before) and least:
            # Pruning gives way as far as the budget allows.
            least = next(
                (least * own for own in _LENIENCIES if self._cut(least * own, refined_before)), least
            )
            self._cut(least, refined_before)
        steps, nodes, capacity = self._steps, self.nodes, self._capacity
        is_wanted, is_drawn = steps.brought(self._wanted), steps.drawn(self._taken)
        is_lacking = is_wanted & ~self._is_decoded
        is_partial = bool((steps.is_top & ~is_wanted & (steps.priority[: len(nodes)] >= 0)).any())
        masks = self._masks * is_drawn[self._node]
        if is_partial and self._is_live and not is_wanted.any():
            is_lacking[steps.order[0]], masks = (
                ~self._is_decoded[steps.order[0]],
                self._sample(steps.order[0]),
            )
        reserved = Capacity(*(float(costs @ self._wanted) for costs in (self._splat_costs, self._page_costs)))
        is_around = self._surround(capacity.pages - reserved.pages)
        part = replace(self._part(masks), missing=self._missing(is_lacking | (is_around & ~self._is_decoded)))
        self.selected = np.flatnonzero(masks)
        if self._is_live:
            part = replace(
                part,
                ancestors=self._whole((is_wanted | is_around) & self._is_decoded),
                held=self._held(is_wanted | is_around),
            )
        elif self._is_candidate:
            part = replace(part, held=self._held(is_wanted))
        is_all = self._wanted.sum() == len(steps.order) and not is_lacking.any()
        is_pruned = bool(least) and not self._is_candidate
        return Selection(
            [part],
            is_partial,
            is_all and not is_pruned and self._stage != Stage.COARSEST,
            self._is_short_of_pages(),
            Capacity(max(reserved.splats, part.spans.splats), reserved.pages),
            float(self._splats @ ((is_drawn | is_lacking) & ~self._is_measured)),
        )

    @property
    def refined(self) -> Array:
        return np.asarray(self.nodes.tile[self._wanted[len(self.nodes) :]])

    def weigh(self, pixels: Array) -> None:
        """Take what each span of its part contributes."""
        nodes, view, node = self.nodes, self.view.culler.view, self._node[self.selected]
        x, y, z = self.view.tree.boxes(nodes.tile)[1].T
        covered = (2 * (x * y + y * z + z * x) * nodes.magnification**2).clip(1e-6, view.width * view.height)
        is_known = with_descendants(nodes, np.bincount(node, minlength=len(nodes))) > 0
        visibility = with_descendants(nodes, np.bincount(node, pixels, len(nodes))) / (
            covered * np.maximum(self._splats / self._rows.clip(1), _LEAST_KEPT)
        )
        self.measured.pixels = float(pixels.sum())
        self.measured.set_visibility(nodes.tile[is_known], visibility[is_known].clip(max=1))

    def resident(self, part: Part, holds: Holds, splat_limit: float) -> Part:
        if holds(part.placement, part.spans.chunk, part.spans.page).all():
            return part
        steps, is_held = self._steps, holds(part.placement, self.pages.chunk, self.pages.page)
        is_there = self._is_decoded & (self._per_node(~is_held & (self._masks != 0)) == 0)
        taken = steps.cut(steps.ready(is_there, self._taken), (self._splat_costs, splat_limit))
        return self._part(self._masks * (steps.drawn(taken)[self._node] & is_held))

    def coarsest(self) -> Part:
        is_first = self._steps.is_top & self._steps.brought(self._wanted)
        part = self._part(self._masks * is_first[self._node])
        return replace(part, missing=self._missing(is_first & ~self._is_decoded))

    def pruned(self) -> Spans:
        """The splats of its part's tiles that were measured to show, and are left out."""
        masks = self.pages.mask & ~self._masks & _lanes(self.measured.grades(self.pages) >= FAINTEST_GRADE)
        return self._part(masks * self._steps.drawn(self._taken)[self._node]).spans

    def _cut(self, least_pixels: float, refined_before: Array) -> bool:
        """Returns whether every step is wanted."""
        nodes, tree, capacity, masks = self.nodes, self.view.tree, self._capacity, self.pages.mask
        if least_pixels and self._grades is not None:
            # An unmeasured splat's 0 wraps round.
            masks = masks & _lanes(
                self._grades - np.uint8(1) >= max(int(grade_of(np.array(least_pixels))) - 1, 0)
            )
        splats = self._per_node(np.bitwise_count(masks)) + self._guessed
        kept = inherited(nodes, np.where(self._is_measured, splats / self._splats.clip(1), np.nan), 1).clip(
            _LEAST_KEPT
        )
        if self._is_candidate:
            splats, masks = np.where(self._is_measured, splats, self._splats * kept), self.pages.mask
            most = _EXPLORING_EXCESS * capacity.splats
            capacity = Capacity(
                most, min(capacity.pages, _MOST_CANDIDATES * most / PAGE_ROWS * self._per_page.max(initial=1))
            )
        pages = self._per_node(masks != 0) + np.ceil(self._guessed / PAGE_ROWS)
        if self._is_live:
            pages, capacity = (
                np.ceil(self._rows / PAGE_ROWS),
                replace(capacity, pages=capacity.pages * (1 - _SURROUND_SHARE)),
            )

        visibility = inherited(nodes, self.measured.visibility(nodes.tile), 1) + _LEAST_VISIBILITY
        worth = np.sqrt(visibility * nodes.foveation / kept) * np.where(
            np.isin(nodes.tile, refined_before), _HOLD, 1
        )
        own_size = tree.boxes(nodes.tile)[1].max(axis=1)
        errors = np.where(nodes.parent < 0, own_size, tree.error[nodes.tile[nodes.parent]])
        entering = errors * nodes.magnification * worth * np.where(nodes.is_inside, 1, 0.1)
        steps = self._steps = TileSteps(
            nodes, tree.adds[nodes.tile], self._index.failed[nodes.tile], entering, self._error_pixels * worth
        )
        self._masks, self._splat_costs = masks, steps.costs(splats)
        self._page_costs = steps.costs(pages * self._per_page, frees_parents=not self._is_live)
        self._limits = Capacity() if self._stage == Stage.COARSEST else capacity
        limited = (self._splat_costs, self._limits.splats), (self._page_costs, self._limits.pages)
        self._wanted = steps.cut(steps.priority >= 0, *limited)
        self._taken = steps.cut(self._wanted & steps.ready(self._is_decoded), *limited)
        return bool(self._wanted.sum() == len(steps.order))

    def _is_short_of_pages(self) -> bool:
        order = self._steps.order[: self._wanted.sum() + 1]
        return bool(self._page_costs[order].sum() > self._limits.pages)

    def _surround(self, pages: float) -> Array:
        """The nodes out of view to keep resident: the coarsest and nearest first."""
        nodes, steps = self.nodes, self._steps
        is_beside = (
            ~nodes.is_seen & (steps.is_top | self._wanted[steps.of_node]) & ~self._index.failed[nodes.tile]
        )
        order = np.lexsort((-nodes.magnification, nodes.generation))
        order = order[is_beside[order]]
        costs = (np.ceil(self._rows / PAGE_ROWS) * self._per_page)[order].cumsum()
        return np.isin(
            np.arange(len(nodes)), order[costs <= min(pages, _SURROUND_SHARE * self._capacity.pages)]
        )

    def _sample(self, node: int) -> Array:
        """Even masks of a tile that is too large by itself."""
        own, masks = np.flatnonzero(self._node == node), np.zeros(len(self.pages), np.uint64)
        count = int(
            np.clip(min(self._capacity.pages / self._per_page[node], self._capacity.splats), 0, len(own))
        )
        own = own[np.arange(count) * len(own) // max(count, 1)]
        lanes = int(np.clip(self._capacity.splats / max(count, 1), 0, PAGE_ROWS))
        masks[own] = self.pages.mask[own] & np.uint64(sum(1 << n * PAGE_ROWS // lanes for n in range(lanes)))
        return masks

    def _priorities(self) -> Array:
        """From 0 to 1, and never above a node's parent's."""
        steps = self._steps
        pixels = np.where(
            self.nodes.is_seen, steps.priority[steps.of_node].clip(0), 1 / (1 + self.nodes.generation)
        )
        return np.asarray(pixels / (pixels + _HOTTEST_PIXELS))

    def _missing(self, which: Array) -> dict[int, float]:
        return dict(zip(self.nodes.tile[which].tolist(), self._priorities()[which].tolist(), strict=True))

    def _held(self, which: Array) -> list[int]:
        """With the branches that led to them."""
        tiles = self.nodes.tile[which & self._is_decoded]
        return [*tiles.tolist(), *self.view.tree.owners_of(self.nodes.tile[which])]

    def _part(self, masks: Array) -> Part:
        pages = replace(self.pages, mask=masks)[which := masks != 0]
        return Part(
            self.view.culler.placement, self._index, self._spans(pages, self._node[which]), choice=self
        )

    def _whole(self, which: Array) -> Spans:
        counts = -(-self._index.rows[tiles := self.nodes.tile[which]] // PAGE_ROWS)
        return self._spans(Pages.of(tiles, self._index), np.flatnonzero(which).repeat(counts))

    def _spans(self, pages: Pages, node: Array) -> Spans:
        nodes, is_leaf = self.nodes, self.view.tree.child_count[self.nodes.tile] == 0
        level = np.where(is_leaf, 0, 1 + -nodes.generation % 7)
        error = np.minimum(self._error_pixels / _HOTTEST_PIXELS, 1) * ~is_leaf
        return Spans(pages.chunk, pages.page, pages.mask, self._priorities()[node], level[node], error[node])

    def _per_node(self, values: Array) -> Array:
        return np.bincount(self._node, values, len(self.nodes))


def _lanes(kept: Array) -> Array:
    return np.packbits(kept, axis=1, bitorder="little").view(np.uint64).ravel()

"""A final frame: complete, and a function of its arguments and the budget alone.

It selects once, and can then draw that selection from several viewpoints and against several occluders.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from functools import partial
from typing import NamedTuple

import numpy as np

from ..core.arrays import Array, distinct
from ..core.color_space import for_display
from ..core.errors import SplatError
from ..core.lighting import Lighting
from ..core.placement import Placement, drawable
from ..core.quality import Quality
from ..core.selection import Selection
from ..core.view import Mesh, Occluder, Projection, View, Window
from ..lod.ellipses import Ellipses
from ..lod.leaves.contributions import FAINTEST_GRADE, showing
from ..render import contributions, ellipses, quantiles, self_test, shading, triangles
from ..render.occluder import upload_occluder
from ..render.renderer import DrawPass
from ..render.self_test import Purpose
from ..streaming.budget import MB
from ..streaming.chunk_store import ChunkStore
from ..streaming.memory_plan import TARGET_SHARE, divide, sharing
from .backing import Drawn, HoleSearch
from .fitting import ViewInputs, Viewpoint
from .loader import Loader
from .messages import OnGpu, Picture, Report
from .page_pool import PagePool
from .page_store import PageStore
from .slabs import Slab, fitting_pieces, halves, in_window, slabs, tiles
from .view_session import EXPLORING_ROUNDS, Use, ViewSession, too_few_splats

_BYTES_PER_PIXEL = 16 + 4
_SMALLEST_TILE = 8
_LARGEST_TILE_PIXELS = 1 << 22
_SELECTING_SHARE_OF_PROGRESS = 0.4
_MEASURED_VIEWPOINTS = 6


class _Checked(NamedTuple):
    """The picture that was searched for holes. It is often the very one that is asked for next."""

    asked: tuple[Selection, View, list[Placement], Occluder | None, Window]
    drawn: Drawn


class FinalFrame:
    def __init__(
        self,
        chunks: ChunkStore,
        store: PageStore,
        pool: PagePool,
        viewpoint: Viewpoint,
        progress: Callable[[float], None],
        on_gpu: OnGpu,
        lighting: Lighting | None,
    ) -> None:
        self._on_gpu = on_gpu
        self._view, self._placements = viewpoint
        self._store, self._pool = store, pool
        self._renderer, self._budget = store.renderer, store.renderer.memory.budget
        self._session = ViewSession(Use.FRAME)
        self._progress, self._done, self._passes = progress, 0.0, 0
        self.loader = Loader(chunks, drawable(self._placements), lambda: self._advance(0))
        self._timed = self.loader.stopwatch
        self._selection = Selection()
        self._checked: _Checked | None = None
        # The selection must not depend on the window or on the passes, so room is kept for all of them.
        pixels = min(self._view.width * self._view.height, _LARGEST_TILE_PIXELS)
        limit, self._lighting, tables = self._budget.limit_bytes, None, 0
        if lighting and shading.is_needed(lighting, self._placements):
            self._lighting = lighting.within(limit * shading.CASTER_SHARE)
            tables = shading.table_bytes(self._lighting, len(self._placements))
        pixel_bytes = _BYTES_PER_PIXEL + shading.BYTES_PER_PIXEL * bool(self._lighting)
        self._target_bytes = min(pixels * pixel_bytes, int(shading.room_beside(tables, limit * TARGET_SHARE)))
        self._memory = divide(limit, self._target_bytes + tables, sharing(self._placements))
        on_gpu(partial(store.allow, self._memory))
        self._take_pool()

    def select(
        self, quality: Quality, occluder: Occluder | None, window: Window, others: Sequence[Viewpoint] = ()
    ) -> Selection:
        """For the frame's own viewpoint and all `others`. Nothing behind `occluder` will be drawn."""
        kept = [number for number, placement in enumerate(self._placements) if placement.is_drawable]
        (_, placements), *others = (
            (v, [own[n] for n in kept]) for v, own in [(self._view, self._placements), *others]
        )
        inputs = ViewInputs(placements, self._view, quality, self._memory, occluder, window, others)
        measured: list[tuple[Selection, Array]] = []

        def measure(selection: Selection) -> None:
            grades = np.maximum.reduce([self._measure(selection, inputs, each) for each in _spread(inputs)])
            self._session.observe(selection, grades)
            measured[:] = measured or [(selection, grades)]
            self._advance(_SELECTING_SHARE_OF_PROGRESS / (EXPLORING_ROUNDS + 1))

        selection = self.loader.run(self._session, inputs, measure)
        if quality.splat_budget is not None:
            selection = self._without_holes(selection, measured, inputs, quality.splat_budget)
        self._selection, self._done, self._passes = selection, _SELECTING_SHARE_OF_PROGRESS, 0
        if self._pool.is_oversized(selection):
            # A small frame does not go on holding the memory of a large one.
            self._on_gpu(self._store.release)
            self._take_pool()
        return selection

    def draw(
        self,
        selection: Selection,
        viewpoint: Viewpoint,
        occluder: Occluder | None,
        window: Window,
        with_depth: bool = False,
        share: float = 1.0,
    ) -> Picture:
        """`share` is this picture's part of all that the frame draws, for its progress."""
        asked = (selection, viewpoint[0], list(viewpoint[1]), occluder, window)
        if self._checked and self._checked.asked == asked and not (with_depth or self._lighting):
            color, depth = self._checked.drawn.color.copy(), None
            self._passes += self._checked.drawn.passes
            self._advance(share * (1 - _SELECTING_SHARE_OF_PROGRESS))
        else:
            color, depth = self._blend(
                selection, viewpoint, occluder, window, with_depth, share, self._lighting
            )
        return Picture(for_display(color) if selection.is_linear else color, depth)

    def depth_quantiles(
        self, selection: Selection, viewpoint: Viewpoint, window: Window, opacity: Array, share: float
    ) -> Array:
        """See `render.quantiles`. `opacity` is the alpha that `draw` gave. The numbers are of parts."""
        found = np.zeros((len(quantiles.SHARES), *opacity.shape, 2), np.float32)
        for passes, tile, pixels in self._tiles(
            selection, viewpoint, window, quantiles.BYTES_PER_PIXEL, share
        ):
            ready = (self._ready(slab, viewpoint[0], tile, None, Purpose.QUANTILES) for slab in passes[::-1])
            with self._timed("draw"):
                work = partial(quantiles.depth_quantiles, self._renderer, ready, opacity[pixels])
                found[:, *pixels] = self._on_gpu(work)
        return found

    def mesh_depth(self, meshes: Sequence[Mesh], view: View, window: Window) -> Array:
        """Infinite where there is none, and in a panorama."""
        depth = np.full((window.height, window.width), np.inf, np.float32)
        if meshes and view.projection != Projection.EQUIRECTANGULAR:
            for tile in tiles(window, max(1, self._target_bytes // triangles.BYTES_PER_PIXEL)):
                with self._timed("draw"):
                    work = partial(triangles.nearest_depth, self._renderer, meshes, view, tile)
                    depth[tile.within(window)] = self._on_gpu(work)
        return depth

    def report(self, notices: list[str]) -> Report:
        planner, budget = self._session.planner, self._budget
        warnings = planner.warnings + self.loader.warnings + notices
        figures = (
            sum(each.splats for each in self._selection.layers),
            budget.peak_bytes,
            budget.limit_bytes,
            self._timed.seconds,
        )
        return Report(planner.allocator, *figures, warnings, self._passes, self._renderer.device.name)

    def _take_pool(self) -> None:
        if self._store.user is not self._pool:
            self._pool.residency.restore(self._store.hand_to(self._pool))

    def _blend(
        self,
        selection: Selection,
        viewpoint: Viewpoint,
        occluder: Occluder | None,
        window: Window,
        with_depth: bool = False,
        share: float = 0.0,
        lighting: Lighting | None = None,
    ) -> Picture:
        """In the scans' own colour space."""
        shape = (window.height, window.width)
        color = np.zeros((*shape, 4), np.float32)
        depth = np.full(shape, np.inf, np.float32) if with_depth else None
        pixel_bytes = _BYTES_PER_PIXEL * (1 + with_depth) + shading.BYTES_PER_PIXEL * bool(lighting)
        for passes, tile, pixels in self._tiles(selection, viewpoint, window, pixel_bytes, share):
            layers = self._on_gpu(
                partial(self._draw_tile, passes, viewpoint[0], tile, occluder, with_depth, lighting)
            )
            color[pixels] = layers[0]
            if depth is not None:
                (weighted, _, _, alpha) = np.moveaxis(layers[1], 2, 0)
                np.divide(weighted, alpha, out=depth[pixels], where=alpha > 0)
        return Picture(color, depth)

    def _tiles(
        self, selection: Selection, viewpoint: Viewpoint, window: Window, pixel_bytes: int, share: float
    ) -> Iterator[tuple[list[Slab], Window, tuple[slice, slice]]]:
        """Each with its slabs, far to near, and its place in the window."""
        view, placements = viewpoint
        moved = {a: b for a, b in zip(self._placements, placements, strict=True) if b.is_drawable}
        layers = [layer.placed(moved) for layer in selection.layers]
        share *= (1 - _SELECTING_SHARE_OF_PROGRESS) / (window.width * window.height)
        waiting = [(tile, layers) for tile in tiles(window, max(1, self._target_bytes // pixel_bytes))][::-1]
        while waiting:
            tile, own = waiting.pop()
            with self._timed("select"):
                own = [in_window(layer, view, tile) for layer in own]
                cut = [slabs(layer, view, self._memory) for layer in own]
            if None not in cut:
                passes = [slab for each in cut for slab in each or ()]
                yield passes, tile, tile.within(window)
                self._passes += len(passes)
                self._advance(share * tile.width * tile.height)
            elif max(tile.width, tile.height) > _SMALLEST_TILE:
                waiting += [(half, own) for half in halves(tile)[::-1]]
            else:
                raise SplatError(
                    f"{placements[0].asset.name}: the splats that cover one spot of the picture "
                    f"do not fit in a VRAM budget of {self._budget.limit_bytes / MB:.3g} MB"
                )

    def _without_holes(
        self, selection: Selection, measured: list[tuple[Selection, Array]], inputs: ViewInputs, budget: int
    ) -> Selection:
        """`measured` has the coarsest levels and their grades, if they were measured."""
        coarsest = measured[0][0] if measured else selection
        draw, read = partial(self._draw_whole, inputs.occluder), partial(self._ellipses, inputs.occluder)
        search = HoleSearch(self._session, self.loader, inputs, budget, coarsest, draw, read)
        # Hidden splats do not count: a city's coarsest level may be far larger than any budget.
        least = showing(measured[0][1]) if measured else 0
        if measured and not selection.complete:
            selection, drawn, lacking = search.backed(selection)
            asked = (selection, self._view, list(self._placements), inputs.occluder, self._view.whole)
            self._checked = _Checked(asked, drawn)
            if lacking and coarsest.splats <= budget:
                raise too_few_splats(coarsest, budget, f"closing them needs at least {lacking:,} more")
            if lacking:
                least = coarsest.splats
        if max(selection.splats, least) <= budget:
            return selection
        pruned = [each.strongest(grades, budget) for each, grades in measured]
        seen = [each.lanes(np.flatnonzero(grades >= FAINTEST_GRADE)) for each, grades in measured]
        whole = search.first_without_holes([selection, *pruned], next(iter(seen), coarsest))
        if whole is None:
            raise too_few_splats(coarsest, budget)
        return whole

    def _draw_whole(self, occluder: Occluder | None, selection: Selection) -> Drawn:
        self._passes = 0
        picture = self._blend(selection, (self._view, self._placements), occluder, self._view.whole)
        return Drawn(picture.color, self._passes)

    def _ellipses(self, occluder: Occluder | None, selection: Selection) -> Iterator[Ellipses]:
        """In pieces that each fit."""

        def read(piece: Selection) -> Ellipses:
            draw_pass = self._ready(Slab(piece), self._view, self._view.whole, occluder, Purpose.ELLIPSES)
            with self._timed("measure"):
                return ellipses.read(self._renderer, draw_pass, occluder)

        with self._timed("select"):
            pieces = fitting_pieces(selection, self._memory)
        return (self._on_gpu(partial(read, piece)) for piece in pieces)

    def _measure(self, selection: Selection, inputs: ViewInputs, viewpoint: Viewpoint) -> Array:
        placed = selection.placed(dict(zip(inputs.placements, viewpoint[1], strict=True)))

        def measure() -> Array:
            view, occluder = viewpoint[0], inputs.occluder
            draw_pass = self._ready(Slab(placed), view, view.whole, occluder, Purpose.MEASURING)
            with self._timed("measure"):
                totals = contributions.measure(self._renderer, draw_pass, occluder).collect()
            assert totals
            return totals.grades

        return self._on_gpu(measure)

    def _ready(
        self, slab: Slab, view: View, tile: Window, occluder: Occluder | None, *purposes: Purpose
    ) -> DrawPass:
        """With its pages uploaded, and the device tested for it."""
        pool = self._pool
        with self._timed("upload"):
            keys = distinct(slab.selection.cost.keys)
            priorities = np.ones(len(keys))
            pool.residency.touch(self, keys, priorities)
            comfortable = len(keys) + (len(keys) // 2 if pool.residency.pages else 0)
            pool.provide(len(keys), comfortable, self._memory, keep=False)
            while lacking := pool.upload(keys, priorities).lacking:
                self.loader.fetch(lacking)
            draw_pass = DrawPass(pool.draw_list(slab.selection), view, tile, slab.depths)
        with self._timed("self_test"):
            for purpose in purposes:
                self_test.require(self._renderer, draw_pass, purpose, occluder is not None)
        return draw_pass

    def _draw_tile(
        self,
        passes: list[Slab],
        view: View,
        tile: Window,
        occluder: Occluder | None,
        with_depth: bool,
        lighting: Lighting | None,
    ) -> list[Array]:
        renderer = self._renderer
        size = (tile.width, tile.height)
        purposes = [Purpose.FRAME, Purpose.DEPTH][: 1 + with_depth]
        with ExitStack() as textures:
            layers = [
                textures.enter_context(renderer.memory.texture("target", size, "RGBA32F")) for _ in purposes
            ]
            surface = textures.enter_context(upload_occluder(renderer.memory, occluder, view, tile, size))
            for layer in layers:
                layer.clear()
            for slab in passes:
                draw_pass = self._ready(slab, view, tile, occluder, *purposes)
                with self._timed("sort"):
                    renderer.sort(draw_pass)
                with self._timed("draw"):
                    for layer, purpose in zip(layers, purposes, strict=True):
                        renderer.draw(draw_pass, layer, surface, depth=purpose == Purpose.DEPTH)
                self._advance(0)
            if lighting and passes:
                with self._timed("light"):
                    shaded = textures.enter_context(shading.Shading(renderer))
                    shaded.find_surface(
                        (self._ready(s, view, tile, None, Purpose.LIGHTING) for s in passes[::-1]), size
                    )
                    lit = textures.enter_context(renderer.memory.texture("target", size, "RGBA32F"))
                    shaded.light(layers[0], lit, lighting, view, tile)
                    layers[0] = lit
            with self._timed("draw"):
                return [layer.read() for layer in layers]

    def _advance(self, share: float) -> None:
        self._done += share
        self._progress(min(self._done, 1.0))


def _spread(inputs: ViewInputs) -> list[Viewpoint]:
    """The frame's own viewpoint and the few that differ most, to measure what any of them uncovers."""
    viewpoints = [(inputs.view, inputs.placements), *(v for v in inputs.others if drawable(v[1]) == v[1])]
    eyes = np.array(
        [np.ravel([np.linalg.inv(p.matrix) @ v.camera_to_world for p in own]) for v, own in viewpoints]
    )
    chosen, gaps = [0], np.linalg.norm(eyes - eyes[0], axis=1)
    while len(chosen) < _MEASURED_VIEWPOINTS and gaps.max() > 0:
        chosen.append(int(gaps.argmax()))
        gaps = np.minimum(gaps, np.linalg.norm(eyes - eyes[chosen[-1]], axis=1))
    return [viewpoints[number] for number in chosen]

"""One view of the scenes that is drawn again and again. Each step does a bounded amount of work."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from ..core.arrays import Array
from ..core.errors import SplatError
from ..core.placement import Placement, drawable
from ..core.quality import Quality
from ..core.view import Occluder, View
from ..render.draw_list import DrawList
from ..render.picking import surface_at
from ..streaming.budget import AllocationError
from ..streaming.memory_plan import TARGET_SHARE, Selection, divide, sharing
from .fitting import with_budget
from .layer import BYTES_PER_PIXEL, Layer, Pacer, affordable_size
from .measuring import Measurer
from .results import Status
from .streamer import Stream
from .view_session import Refinement, Situation

if TYPE_CHECKING:
    from .engine import Engine

# An animation redraws once for each of its frames, and must not count as resting in between.
_STILL_STEPS_BEFORE_REST = 2
_PARTIAL = "The picture is partial: the budget cannot hold even the coarsest levels of all that is in view."


class Viewport:
    def __init__(self, engine: "Engine") -> None:
        self.placements: Sequence[Placement] = ()
        self.view: View | None = None
        self.layer = Layer()
        self.status = Status()
        self._engine = engine
        self._pacer = Pacer()
        self._now: Situation | None = None
        self._seen: object = None
        self._still_steps = 0
        self._size = (1, 1)
        self._listed_for: object = None
        self._draw_list: DrawList | None = None
        self._parts: tuple[Refinement, Stream, Measurer] | None = None

    @property
    def stream(self) -> Stream:
        return self._machinery()[1]

    def step(
        self,
        placements: Sequence[Placement],
        view: View,
        quality: Quality,
        occluder: Occluder | None = None,
        navigating: bool = False,
        navigation_budget: int | None = None,
        target_fps: float = 0,
        frozen: bool = False,
    ) -> Status:
        """Bring the layer up to date with what is resident. With `frozen`, the selection stays as it is."""
        engine = self._engine
        with engine.turn() as mine:
            if not mine:
                return replace(self.status, redraw=False, settled=False)
            try:
                engine.collect()
                now = self._situation(
                    drawable(placements), view, quality, occluder, navigating, navigation_budget
                )
                self.status = self._step(now, navigating, self._pacer.scale(navigating, target_fps), frozen)
            except AllocationError as error:
                self.status = self._after_failed_allocation(error)
            except SplatError as error:
                self.forget_scenes()
                self.status = Status(settled=True, partial=True, failed=True, messages=[str(error)])
            return self.status

    def present(self) -> None:
        """Lay the layer over the bound framebuffer's viewport."""
        with self._engine.turn() as mine:
            if mine and self.layer.texture is not None:
                self._engine.stock.renderer.present(self.layer.texture)

    def pick(self, x: float, y: float) -> tuple[Array, Hashable] | None:
        """The point of the splats' surface under a pixel of the last view, and its placement's key."""
        with self._engine.turn() as mine:
            if not mine or self._now is None or self._draw_list is None:
                return None
            stock, now = self._engine.stock, self._now
            selection = [
                (p, spans[stock.holds(p, spans.chunk, spans.page)]) for p, spans in self._selection(now)
            ]
            lists = [stock.draw_list([own]) for own in selection]
            found = surface_at(stock.renderer, lists, now.view, (x, y), now.occluder)
            return found and (found[0], selection[found[1]][0].key)

    def fit_layer(self, most_bytes: float) -> int:
        """Come within a share of the budget. Returns the bytes that the layer may take."""
        assert self.view is not None
        width, height = self._size = affordable_size(self.view, most_bytes)
        texture = self.layer.texture
        if texture is not None and texture.width * texture.height > width * height:
            self.layer.free()
        return width * height * BYTES_PER_PIXEL

    def collect_measurement(self) -> None:
        if self._parts is not None:
            self._parts[2].collect()

    def free_layer(self) -> None:
        self.layer.free()
        self._draw_list = self._listed_for = None
        if self._parts is not None:
            self._parts[2].discard()

    def release(self) -> None:
        """Hold nothing on the GPU. The next step takes up the same selection again."""
        self.free_layer()
        if self._parts is not None:
            self.stream.release()

    def forget_scenes(self) -> None:
        self.release()
        self._parts = self._now = self._seen = self.view = None
        self.placements = ()

    def _machinery(self) -> tuple[Refinement, Stream, Measurer]:
        if self._parts is None:
            library, stock = self._engine.library, self._engine.stock
            refinement = Refinement(library)
            stream = Stream(library, stock, refinement)
            self._parts = refinement, stream, Measurer(stock, refinement, stream)
        return self._parts

    def _situation(
        self,
        placements: Sequence[Placement],
        view: View,
        quality: Quality,
        occluder: Occluder | None,
        navigating: bool,
        navigation_budget: int | None,
    ) -> Situation:
        engine = self._engine
        seen = (view.signature, [p.selection_signature for p in placements], occluder)
        self._still_steps = self._still_steps + 1 if seen == self._seen else 0
        self._seen, self.placements = seen, placements

        engine.stock.renderer.memory.frames_are_presented = engine.has_window
        self.view = view
        showing = [viewport for viewport in engine.viewports.values() if viewport.view is not None]
        target_bytes = sum(
            viewport.fit_layer(engine.budget.limit_bytes * TARGET_SHARE / len(showing))
            for viewport in showing
        )
        # Rounded up so that dragging a viewport's edge does not rebuild the pool at every pixel.
        target_bytes += -target_bytes % max(1, engine.budget.limit_bytes // 32)
        allowance = divide(
            engine.budget.limit_bytes, target_bytes, max(sharing(v.placements) for v in showing)
        )
        resting = not navigating and self._still_steps >= _STILL_STEPS_BEFORE_REST
        most_splats = with_budget(quality, None).splat_budget or 0
        quality = with_budget(quality, navigation_budget if navigating else None)
        return Situation(placements, view, quality, occluder, resting, allowance, len(showing), most_splats)

    def _step(self, now: Situation, navigating: bool, scale: float, frozen: bool) -> Status:
        engine, stock = self._engine, self._engine.stock
        refinement, stream, measurer = self._machinery()
        # A measurement in flight holds a share of the sort's memory, which any viewport may now need.
        for viewport in engine.viewports.values():
            viewport.collect_measurement()
        stock.allow(now.allowance)
        frozen = frozen and self._now is not None and now.allowance == self._now.allowance
        self._now = now
        if not frozen:
            refinement.update(now)
        stream.advance(now.allowance, now.most_splats)

        listed_for = (stream.shown, [p.signature for p in now.placements])
        if self._draw_list is None or listed_for != self._listed_for:
            self._draw_list, self._listed_for = stock.draw_list(self._selection(now)), listed_for
        size = (max(1, round(self._size[0] * scale)), max(1, round(self._size[1] * scale)))
        shot = self.layer.draw(stock.renderer, self._draw_list, now.view, size, now.occluder)
        if not frozen:
            measurer.start_if_due(shot, now)

        about_to_rest = not (navigating or frozen or now.resting)
        redraw = stream.has_work or measurer.is_pending or about_to_rest or refinement.is_behind
        partial = refinement.target.partial or stream.shown.partial
        planner = refinement.selection.planner
        warnings = [text for p in now.placements for text in engine.library.shelf(p.asset).warnings]
        return Status(
            redraw=redraw,
            settled=not redraw and not engine.library.awaits(stream),
            progress=stream.progress,
            splats_drawn=self._draw_list.splats,
            allocator=planner.allocator,
            partial=partial,
            messages=[*planner.warnings, *dict.fromkeys(warnings), *stream.failures, *[_PARTIAL] * partial],
        )

    def _selection(self, now: Situation) -> Selection:
        """What is shown, with each placement as it is now: with another look or, if frozen, moved."""
        current = {(p.key, p.asset): p for p in now.placements}
        parts = self.stream.shown.parts
        is_same = [p.selection_signature for p in now.placements] == [
            p.placement.selection_signature for p in parts
        ]
        if is_same:
            return [(placement, part.spans) for placement, part in zip(now.placements, parts, strict=True)]
        selection = []
        for part in parts:
            if placement := current.get((part.placement.key, part.placement.asset)):
                # Its palettes and its room in the list are those of the placement that was planned for.
                look = replace(placement.look, sh_bands=part.placement.look.sh_bands)
                selection.append((replace(placement, look=look, crops=part.placement.crops), part.spans))
        return selection

    def _after_failed_allocation(self, error: AllocationError) -> Status:
        try:
            self._engine.halve_budget(error)
        except SplatError as hopeless:
            return Status(settled=True, partial=True, failed=True, messages=[str(hopeless)])
        return Status(redraw=True)

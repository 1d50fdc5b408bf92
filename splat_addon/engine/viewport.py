"""One view of the assets that is drawn again and again. Each step does a bounded amount of work."""

import math
import time
from collections.abc import Hashable, Sequence
from dataclasses import replace

from ..core.arrays import Array
from ..core.color_space import for_display
from ..core.placement import Placement, drawable
from ..core.selection import Selection
from ..core.view import View
from ..render import contributions, self_test
from ..render.draw_list import DrawList
from ..render.occluder import upload_occluder
from ..render.picking import surface_at
from ..render.renderer import DrawPass, Renderer
from ..render.textures import Texture
from ..streaming.chunk_store import ChunkStore
from ..streaming.memory_plan import MemoryPlan
from .fitting import ViewInputs
from .messages import Redraw, Status
from .pacing import Pacer
from .page_pool import PagePool
from .streamer import Phase, Streamer
from .view_session import Use, ViewSession

_BYTES_PER_PIXEL = 8 + 4  # half-float colour, and the occluder's depth while it is drawn
# An animation redraws once for each of its frames, and must not count as still in between.
_SAME_STEPS_BEFORE_STILL = 2
_STEPS_BETWEEN_ESTIMATES = 12
# Viewports never draw in slabs, so even full detail has a budget: the one that VRAM sets.
_NO_BUDGET = 1 << 40
_PARTIAL = "The picture is partial: the budget cannot hold even the coarsest levels of all that is in view."


class Layer:
    def __init__(self, renderer: Renderer) -> None:
        self.texture: Texture | None = None
        self._renderer = renderer
        self._pacer = Pacer()
        self._size = (1, 1)
        self._drawn: Hashable = None
        self._is_linear = False

    def fit(self, view: View, most_bytes: float) -> int:
        """Returns the bytes that it may take. A view too large for them is drawn smaller and stretched."""
        scale = min(1.0, math.sqrt(most_bytes / (view.width * view.height * _BYTES_PER_PIXEL)))
        width, height = self._size = max(1, int(view.width * scale)), max(1, int(view.height * scale))
        if self.texture is not None and self.texture.width * self.texture.height > width * height:
            self.free()
        return width * height * _BYTES_PER_PIXEL

    def draw(self, draw_list: DrawList, redraw: Redraw) -> DrawPass:
        """Does nothing when it already holds this picture."""
        renderer, view, occluder = self._renderer, redraw.view, redraw.occluder
        scale = self._pacer.scale(time.perf_counter(), redraw.target_fps * redraw.navigating)
        size = (max(1, round(self._size[0] * scale)), max(1, round(self._size[1] * scale)))
        view = view if size == (view.width, view.height) else view.resized(*size)
        draw_pass = DrawPass(
            draw_list, view, view.whole, is_rough=redraw.navigating and not renderer.suits_software
        )
        if self._drawn == (draw_pass.signature, occluder):
            return draw_pass
        self_test.require(renderer, draw_pass, self_test.Purpose.VIEWPORT, occluder is not None)
        if self.texture is None or (self.texture.width, self.texture.height) != size:
            self.free()
            self.texture = renderer.memory.texture("target", size, "RGBA16F")
        self.texture.clear()
        with upload_occluder(renderer.memory, occluder, view, view.whole, size) as surface:
            renderer.draw(draw_pass, self.texture, surface)
        self._drawn, self._is_linear = (draw_pass.signature, occluder), draw_list.is_linear
        return draw_pass

    def present(self) -> None:
        """Lay it over the bound framebuffer's viewport."""
        if self.texture is not None:
            self._renderer.present(self.texture, self._is_linear)

    def read(self) -> Array:
        """Premultiplied display values."""
        assert self.texture is not None
        return for_display(self.texture.read()) if self._is_linear else self.texture.read()

    def free(self) -> None:
        if self.texture is not None:
            self.texture.free()
        self.texture = self._drawn = None


class Viewport:
    def __init__(self, chunks: ChunkStore, pool: PagePool, redraw: Redraw) -> None:
        self.session = ViewSession(Use.VIEWPORT)
        self.streamer = Streamer(self.session, chunks, pool)
        self.layer = Layer(pool.renderer)
        self.redraw = redraw  # the latest
        self.status = Status()
        self._chunks = chunks
        self._pool = pool
        self._inputs: ViewInputs | None = None  # that the session last had
        self._seen: Sequence[Hashable] = ()
        self._same_steps = 0
        self._drawn: tuple[Sequence[Hashable], DrawList] | None = None  # with its placements' signatures
        # Each is read a redraw after it was started, so the viewport never waits for the GPU.
        self._measuring: tuple[Selection, contributions.Measurement] | None = None
        self._estimated: Sequence[Hashable] = ()
        self._steps_since_estimate = _STEPS_BETWEEN_ESTIMATES

    def step(self, memory: MemoryPlan, viewports: int) -> Status:
        """Bring the layer up to date with `redraw`, from what is resident."""
        redraw, session, streamer = self.redraw, self.session, self.streamer
        inputs = self._inputs_of(redraw, memory, viewports)
        frozen = redraw.frozen and self._inputs is not None and memory == self._inputs.memory
        self._inputs = self._inputs if frozen and self._inputs else inputs
        indexes = self._chunks.indexes(self._inputs.placements)
        if not frozen:
            session.advance(inputs, indexes)
        has_changed = streamer.advance(indexes, memory, inputs.most_splats)

        looks = [placement.signature for placement in inputs.placements]
        if has_changed or self._drawn is None or self._drawn[0] != looks:
            self._drawn = looks, self._pool.draw_list(self._as_placed(inputs.placements))
        processed_before = self._pool.renderer.splats_processed
        drawn = self.layer.draw(self._drawn[1], redraw)
        if not frozen:
            self._start_measuring(drawn, inputs)

        about_to_be_still = not (redraw.navigating or frozen or inputs.is_still)
        again = streamer.has_work or self._measuring is not None or about_to_be_still or session.is_behind
        partial = session.target.partial or streamer.shown.partial
        assets = [self._chunks.of(asset) for asset in indexes]
        messages = [text for each in assets for text in (*each.warnings, *each.failures.values())]
        return Status(
            redraw=again,
            settled=not again and not self._chunks.awaits(streamer),
            progress=streamer.progress,
            splats_drawn=drawn.draw_list.splats,
            splats_processed=self._pool.renderer.splats_processed - processed_before,
            allocator=session.planner.allocator,
            partial=partial,
            messages=[*dict.fromkeys(session.planner.warnings + messages), *[_PARTIAL] * partial],
        )

    def pick(self, x: float, y: float) -> tuple[Array, Hashable] | None:
        """The point of the splats' surface under a pixel of the last view, and its placement's key."""
        pool, placed = self._pool, self._as_placed(drawable(self.redraw.placements))
        parts = placed.with_spans(
            lambda p: p.spans[pool.holds(p.placement, p.spans.chunk, p.spans.page)]
        ).parts
        lists = [pool.draw_list(Selection([part])) for part in parts]
        found = surface_at(pool.renderer, lists, self.redraw.view, (x, y), self.redraw.occluder)
        return found and (found[0], parts[found[1]].placement.key)

    def collect_measurement(self) -> None:
        if self._measuring is not None:
            (selection, measurement), self._measuring = self._measuring, None
            self.session.observe(selection, measurement.collect())

    def free_textures(self) -> None:
        self.layer.free()
        if self._measuring is not None:
            self._measuring[1].discard()
        self._drawn = self._measuring = None

    def release(self) -> None:
        """Hold nothing on the GPU. The next step takes up the same selection again."""
        self.free_textures()
        self.streamer.release()

    def _inputs_of(self, redraw: Redraw, memory: MemoryPlan, viewports: int) -> ViewInputs:
        placements, most = drawable(redraw.placements), redraw.quality.splat_budget or _NO_BUDGET
        seen = (redraw.view.signature, redraw.occluder, *(each.selection_signature for each in placements))
        self._seen, self._same_steps = seen, self._same_steps + 1 if seen == self._seen else 0
        budget = min(most, redraw.navigation_budget or most) if redraw.navigating else most
        is_still = not redraw.navigating and self._same_steps >= _SAME_STEPS_BEFORE_STILL
        quality = replace(redraw.quality, splat_budget=budget)
        return ViewInputs(
            placements, redraw.view, quality, memory, redraw.occluder, None, (), is_still, viewports, most
        )

    def _start_measuring(self, drawn: DrawPass, inputs: ViewInputs) -> None:
        """Of what was just drawn, where that is the thing to measure: its order is then used again."""
        session, streamer = self.session, self.streamer
        self._steps_since_estimate += 1
        selection, is_due = session.to_measure, self._steps_since_estimate >= _STEPS_BETWEEN_ESTIMATES
        graded = selection is not None and streamer.phase == Phase.COMPLETE and streamer.can_measure
        if selection is None or not graded:
            is_new = self._estimated != self._seen[:2] and streamer.phase != Phase.FIRST_PICTURE
            if not (is_due and is_new and session.wants_estimates):
                return
            selection = streamer.shown
        if selection is not streamer.shown:
            drawn = replace(drawn, draw_list=self._pool.draw_list(selection))
        purpose = self_test.Purpose.MEASURING if graded else self_test.Purpose.MEASURING_PAGES
        self_test.require(self._pool.renderer, drawn, purpose, inputs.occluder is not None)
        self._measuring = (
            selection,
            contributions.measure(self._pool.renderer, drawn, inputs.occluder, graded),
        )
        self._estimated, self._steps_since_estimate = self._seen[:2], 0

    def _as_placed(self, placements: Sequence[Placement]) -> Selection:
        """What is shown, with each placement as it is now: with another look or, if frozen, moved."""
        now, pairs = {placement.name: placement for placement in placements}, {}
        for old in (part.placement for part in self.streamer.shown.parts if part.placement.name in now):
            new = pairs[old] = now[old.name]
            if new.selection_signature != old.selection_signature:
                # Its palettes and its room in the list are those of the placement that was selected for.
                pairs[old] = replace(new, look=replace(new.look, sh_bands=old.look.sh_bands), crops=old.crops)
        return self.streamer.shown.placed(pairs)

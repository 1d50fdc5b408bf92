"""Run under the validation layer: what a viewport does beyond the doctor's pictures."""

from functools import partial

from benchmarks import common
from splat_addon.core.placement import Placement
from splat_addon.core.quality import Quality
from splat_addon.core.view import View, look_at

with common.running_engine(16) as engine:
    renderer, viewport = engine.stock.renderer, engine.viewport(0)
    renderer.suits_software = False
    placements = [Placement(engine.open(str(common.SAMPLE)), finest_level=2)]
    view = View.perspective(look_at((3, -14, 45), (0, -4, 0), (0, -1, 0)), (96, 54), 40)
    status = common.settle(engine, partial(viewport.step, placements, view, Quality(20_000)))
    assert status.splats_drawn > 10_000
    assert viewport.pick(48, 20)
    with renderer.memory.texture("staging", (96, 54), "RGBA16F") as screen:
        screen.clear()
        with screen.framebuffer().bind():
            viewport.present()
        assert screen.read().max() > 0.1

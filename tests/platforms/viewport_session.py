"""Run under the validation layer: what a viewport does beyond the doctor's pictures."""

from benchmarks import common
from splat_addon.core.placement import Placement
from splat_addon.core.quality import Quality
from splat_addon.core.view import View, look_at

with common.running_engine(16) as engine:
    renderer = engine.renderer
    renderer.suits_software = False
    placements = [Placement(engine.open(str(common.SAMPLE)), finest_level=2)]
    view = View.perspective(look_at((3, -14, 45), (0, -4, 0), (0, -1, 0)), (96, 54), 40)
    status = common.settle(engine, common.stepper(engine, 0, placements, view, Quality(20_000)))
    assert status.splats_drawn > 10_000
    assert engine.pick(0, 48, 20)
    with renderer.memory.texture("staging", (96, 54), "RGBA16F") as screen:
        screen.clear()
        with screen.framebuffer().bind():
            engine.present(0)
        assert screen.read().max() > 0.1

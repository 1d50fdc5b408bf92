"""The tiled sort against numpy and the portable one, and when each is chosen."""

import numpy as np
import pytest

from benchmarks.common import settle
from splat_addon.core.placement import Placement
from splat_addon.core.quality import Quality
from splat_addon.core.view import View, look_at
from splat_addon.engine.messages import Redraw, Settings
from splat_addon.streaming.budget import MB, Budget
from splat_addon.streaming.sizes import DIGITS, SORT_BITS, TILE
from tests.support import SAMPLE
from tests.support.pictures import psnr

pytestmark = pytest.mark.gpu

VIEW = View.perspective(look_at((3, -14, -51), (0, -4, 0), (0, -1, 0)), (160, 90), 40)


@pytest.fixture
def on_gpu(engine, monkeypatch):
    """The sample, on the path of a real GPU; and the names of the shaders that are dispatched."""
    from splat_addon.render import device, programs

    if device.backend() == "METAL":
        pytest.skip("Metal has no tiled sort")
    monkeypatch.setattr(engine.renderer, "suits_software", False)
    dispatched, dispatch = [], programs.Program.dispatch

    def noted(program, *arguments, **values):
        dispatched.append(program._source.name)
        dispatch(program, *arguments, **values)

    monkeypatch.setattr(programs.Program, "dispatch", noted)
    return [Placement(engine.open(str(SAMPLE)), finest_level=1)], dispatched


# The last two need more than one tile for each lane of the scan, and more than one row of workgroups.
@pytest.mark.parametrize("count", [1, DIGITS - 1, TILE, TILE + 1, DIGITS * TILE + 77, 1025 * TILE + 1])
def test_the_tiled_sort_is_stable_at_every_size(gpu_context, count):
    from splat_addon.render import transfers, variants
    from splat_addon.render.programs import compiled
    from splat_addon.render.sort import TiledSorter
    from splat_addon.render.textures import GpuMemory

    if gpu_context == "METAL":
        pytest.skip("Metal has no tiled sort")
    memory, keys = GpuMemory(Budget(200 * MB)), np.random.default_rng(count).integers(0, 1 << 24, count)
    sorter, first_byte = TiledSorter(memory, count), 2 * (count > 10**6)

    def store(*_):
        for values, texture in ((keys, sorter.spare), (np.arange(count), sorter.order)):
            with memory.array_of("staging", values, SORT_BITS, "R32F") as staging:
                compiled(variants.STORE_ORDER).dispatch(count, first=0, staging=staging, elements=texture)

    sorter.sort_on_gpu(count, store, first_byte)
    order = transfers.read_words(memory, sorter.order, count, 8 * MB)
    sorter.free()
    assert np.array_equal(order, np.argsort(keys >> 8 * first_byte, kind="stable"))
    assert memory.budget.used_bytes == 0


def test_it_is_used_where_there_is_room_and_gives_the_portable_sort_s_picture(engine, on_gpu):
    placements, dispatched = on_gpu
    roomy = engine.render(placements, VIEW, Quality())
    assert roomy.color[..., 3].mean() > 0.2
    assert dispatched[-12:] == ["count_tiles", "scan_tiles", "scatter_tiles"] * 4
    engine.configure(Settings(vram_budget_bytes=45 * roomy.report.splats_drawn))
    tight = engine.render(placements, VIEW, Quality())
    assert dispatched[-1] == "radix"
    assert np.array_equal(tight.color, roomy.color)


@pytest.mark.parametrize(("old", "new"), [("(own_bit - 1u)", "(own_bit - 2u)"), ("atomicOr", "missing")])
def test_a_driver_that_gets_it_wrong_gets_the_portable_sort(engine, on_gpu, monkeypatch, old, new):
    from dataclasses import replace

    from splat_addon.render import programs, self_test, variants

    placements, dispatched = on_gpu
    right, text = engine.render(placements, VIEW, Quality()).color, programs.stage_text
    monkeypatch.setattr(programs, "stage_text", lambda *source: text(*source).replace(old, new))
    monkeypatch.setattr(variants, "SCATTER_TILES", replace(variants.SCATTER_TILES))  # so it is compiled anew
    monkeypatch.setattr(self_test, "_tiled_sort_fault", None)
    assert np.array_equal(engine.render(placements, VIEW, Quality()).color, right)
    assert dispatched[-1] == "radix"


@pytest.mark.parametrize("fault", ["", "it is switched off"])
def test_a_moving_viewport_sorts_fewer_bits_and_a_resting_one_all(engine, on_gpu, monkeypatch, fault):
    from splat_addon.render import self_test
    from splat_addon.render.renderer import Renderer

    placements, dispatched = on_gpu
    monkeypatch.setattr(self_test, "_tiled_sort_fault", fault)
    pictures, passes, sort = [], [], Renderer._sort
    monkeypatch.setattr(Renderer, "_sort", lambda *given: dispatched.clear() or sort(*given))
    for navigating in (True, False, True, False):
        settle(engine, lambda n=navigating: engine.step(0, Redraw(placements, VIEW, Quality(10**7), None, n)))
        pictures.append(engine.viewports[0].layer.texture.read())
        passes.append(dispatched.count("scatter_tiles") + dispatched.count("radix") / 4)
    assert passes[2:] == [3, 4]
    assert psnr(pictures[2], pictures[3]) > 45

"""Files whose colours are light are blended as light, and converted afterwards."""

from dataclasses import replace

import numpy as np
import pytest

from benchmarks.common import settle, stepper
from benchmarks.ply_writer import write_ply
from splat_addon.core.chunk import SH_C0
from splat_addon.core.errors import SplatError
from splat_addon.core.grading import Grade
from splat_addon.core.placement import Look, Placement
from splat_addon.core.quality import Quality
from splat_addon.engine.preview import Preview
from tests.flat.helpers import some_splats
from tests.support.pictures import assert_close
from tests.support.worlds import camera

pytestmark = [pytest.mark.gpu, pytest.mark.picture]

LINEAR = ["comment postshot.color.eotf=Linear"]
VIEW = camera((0, 0, 4))


@pytest.fixture
def veiled(tmp_path):
    """Half of a white splat's light, over black that is all but solid."""
    splats = some_splats(4, bands=0)
    splats.position[:], splats.scale[:], splats.opacity[:] = 0, 1, 0.99
    splats.f_dc[:], splats.f_dc[0] = -0.5 / SH_C0, 0.5 / SH_C0
    splats.position[0, 2], splats.opacity[0] = 0.1, 0.506
    return str(write_ply(tmp_path / "veiled.ply", splats, LINEAR))


@pytest.mark.parametrize(("exposure", "shown"), [(0, 0.735), (-1, 0.537)])
def test_half_the_light_shows_as_srgb_has_it(engine, veiled, exposure, shown):
    placed = [Placement(engine.open(veiled), look=Look(Grade(exposure)))]
    for frame in (engine.render(placed, VIEW, Quality()), Preview(engine, placed, Quality(100)).draw(VIEW)):
        assert frame.color[32, 48] == pytest.approx((shown, shown, shown, 1), abs=0.004)
        assert not frame.report.warnings


def test_it_is_the_blend_of_the_stored_numbers_with_their_sh(engine, tmp_path):
    splats = some_splats(3000, bands=2)
    plain, linear = (
        engine.render([Placement(engine.open(str(path)))], VIEW, Quality()).color
        for path in (write_ply(tmp_path / "a.ply", splats), write_ply(tmp_path / "b.ply", splats, LINEAR))
    )
    shown = linear[..., :3] / linear[..., 3:].clip(1e-6)
    light = np.where(shown < 0.04045, shown / 12.92, ((shown + 0.055) / 1.055) ** 2.4) * linear[..., 3:]
    assert_close(np.dstack([light, linear[..., 3]]), plain, 70)
    assert np.abs(linear - plain).max() > 0.2


def test_other_renderers_get_display_colours(engine, tmp_path):
    splats = some_splats(10, bands=0)
    path = write_ply(tmp_path / "a.ply", replace(splats, f_dc=0 * splats.f_dc), LINEAR)
    (rows,) = engine.extract([Placement(engine.open(str(path)))], VIEW, Quality())
    assert 0.5 + SH_C0 * rows.f_dc == pytest.approx(np.full((10, 3), 0.735), abs=1e-3)


def test_scans_of_both_kinds_in_one_picture_are_refused_by_name(engine, veiled, wall_path):
    placed = [Placement(engine.open(path), key=path) for path in (veiled, wall_path)]
    with pytest.raises(SplatError, match=r"veiled.ply has linear colours and .*wall.* has sRGB"):
        engine.render(placed, VIEW, Quality())
    status = settle(engine, stepper(engine, 0, placed, VIEW, Quality(10**6)))
    assert status.failed
    assert "linear colours" in status.messages[0]


def test_a_viewport_lays_it_on_the_screen_converted(engine, veiled):
    settle(engine, stepper(engine, 0, [Placement(engine.open(veiled))], VIEW, Quality(100)))
    with engine.renderer.memory.texture("staging", (96, 64), "RGBA16F") as screen:
        screen.clear()
        with screen.framebuffer().bind():
            engine.present(0)
        # Blender shows this target through a power of 2.2.
        assert screen.read()[32, 48, 0] ** (1 / 2.2) == pytest.approx(0.735, abs=0.004)

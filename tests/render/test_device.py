import sys
from contextlib import nullcontext

import pytest

from splat_addon.core.disk_cache import DiskCache
from splat_addon.core.errors import SplatError

pytestmark = pytest.mark.gpu


@pytest.fixture
def device(gpu_context):
    from splat_addon.render import device

    return device


@pytest.mark.parametrize(
    ("renderer", "shares_ram"),
    [
        ("AMD Radeon(TM) Graphics", True),
        ("AMD Radeon 780M Graphics", True),
        ("AMD Radeon(TM) 8060S Graphics", True),
        ("AMD Radeon RX Vega 11 Graphics", True),
        ("AMD Unknown (RADV PHOENIX)", True),
        ("AMD Radeon RX 7900 XTX", False),
        ("AMD Radeon RX 6800M", False),
        ("AMD Radeon Pro 5500M", False),
        ("Radeon RX Vega 64", False),
    ],
)
def test_integrated_radeons_share_ram(device, renderer, shares_ram):
    assert device.identify("AMD", renderer, "ATI Technologies Inc.", "OPENGL").shares_ram == shares_ram


def test_metal_is_named_by_its_chip(device):
    assert device.identify("APPLE", "Metal API", "Apple M2 Pro", "METAL").name == "Apple M2 Pro"


def test_a_driver_that_hangs_is_an_error(device, monkeypatch):
    monkeypatch.setattr(device, "DRIVER_SECONDS", 0.2)
    with pytest.raises(SplatError, match="did not start"):
        device._succeeds([sys.executable, "-c", "import time; time.sleep(60)"])


def test_only_a_success_is_remembered(device, monkeypatch, tmp_path):
    answers = [True, False]
    monkeypatch.setattr(sys, "platform", "win32")
    monkeypatch.setattr(device, "_succeeds", lambda _: answers.pop())
    assert [device._driver_works(DiskCache(tmp_path)) for _ in range(3)] == [False, True, True]


@pytest.mark.gpu
@pytest.mark.skipif(sys.platform != "linux", reason="the limit is Linux's")
def test_a_process_that_runs_out_of_mappings_on_vulkan_says_so(gpu_context, monkeypatch):
    from splat_addon.render import mappings

    def draw_many():
        for _ in range(1024):
            mappings.check()

    draw_many()
    monkeypatch.setattr(mappings, "most_mappings", lambda: 4096)
    monkeypatch.setattr(mappings, "_is_used_up", False)  # so that it is put back
    for draw in (draw_many, mappings.check):
        with pytest.raises(SplatError, match="use OpenGL") if gpu_context == "VULKAN" else nullcontext():
            draw()

"""Vulkan's validation layer, with its checks of synchronisation between shaders."""

import os
import subprocess

import pytest

from tests.support import ROOT
from tests.support.parts import installed

PRELUDE = """
import bpy, gpu, sys
gpu.init()
assert gpu.platform.backend_type_get() == "VULKAN"
from splat_addon.doctor import drawing
"""


@pytest.fixture
def validated(tmp_path):
    """Runs Python source on bpy 5.3 under the layer, and gives what the layer said."""
    layer = installed("validation")
    settings = {
        "validate_sync": "true",
        "syncval_shader_accesses_heuristic": "true",
        "report_flags": "error,warn,info",
        "debug_action": "VK_DBG_LAYER_ACTION_LOG_MSG",
        "log_filename": tmp_path / "log",
    }
    (tmp_path / "vk_layer_settings.txt").write_text(
        "".join(f"khronos_validation.{name} = {value}\n" for name, value in settings.items())
    )
    env = os.environ | {
        "VK_LAYER_PATH": str(layer / "share/vulkan/explicit_layer.d"),
        "VK_INSTANCE_LAYERS": "VK_LAYER_KHRONOS_validation",
        "VK_LAYER_SETTINGS_PATH": str(tmp_path),
        "XDG_CACHE_HOME": str(tmp_path),
        "LD_LIBRARY_PATH": str(layer / "lib"),
        # Otherwise the layer does not load, and nothing says so.
        "LD_PRELOAD": str(layer / "lib/libstdc++.so.6"),
    }

    def run(source):
        command = [installed("bpy53") / "bin/python", "-c", PRELUDE + source + "\nimport os; os._exit(0)"]
        result = subprocess.run(command, cwd=ROOT, env=env, capture_output=True, text=True)
        log = (tmp_path / "log").read_text()
        assert "ENABLE_SYNCHRONIZATION_VALIDATION" in log, (
            f"the layer's banner is missing:\n{log}\n{result.stderr}"
        )
        return result, log

    return run


def test_it_finds_nothing(validated):
    result, log = validated(
        """
for suits_software in (False, True):
    drawing.draw_all(suits_software)
import tests.platforms.viewport_session
"""
    )
    assert result.returncode == 0, result.stderr
    assert "Validation Error" not in log, log[:4000]
    assert "Validation Warning" not in log, log[:4000]


def test_it_notices_a_planted_hazard(validated):
    _, log = validated("import tests.platforms.planted_hazard")
    assert "SYNC-HAZARD" in log, log[:4000]

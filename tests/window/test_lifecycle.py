"""Whatever happens in mid-stream, nothing crashes and nothing is left behind."""

import pytest

from tests.blender.scenes import GREEN, RED, write_ground
from tests.window.remote import open_window

pytestmark = pytest.mark.program


@pytest.fixture
def uncached(tmp_path):
    return write_ground(tmp_path / "ground", leaves_per_chunk=2)


def stall_in_mid_stream(blender, path):
    """Show the coarsest level, ask for the finest, and suspend the workers that are decoding it."""
    blender("ops('ed.undo_push'); obj = add(path); obj.splat_stream.finest_level = 2", path=path)
    assert blender.colours_at((0, 0, 0))[0] == pytest.approx(RED, abs=0.02)
    blender("""
        import os, signal
        obj.splat_stream.finest_level = 0
        window().view_layer.update()
        redraw_now()
        for worker in engine().jobs.workers:
            os.kill(worker.process.pid, signal.SIGSTOP)
    """)
    assert blender("engine().busy and not state().status.settled")
    assert blender.workers()


def assert_nothing_is_left(blender):
    blender.wait(lambda: not blender.workers(), "the workers end")
    assert blender("engine().usage().gpu_bytes if engine() else 0") == 0
    assert blender.picture()[12:-12, 12:-12, 0].std() < 0.05


def test_undo_and_redo(blender, uncached):
    stall_in_mid_stream(blender, uncached)
    blender("ops('ed.undo')")
    assert_nothing_is_left(blender)
    blender("ops('ed.redo')")
    blender("bpy.data.objects['ground'].splat_stream.finest_level = 0")
    assert blender.colours_at((0, 0, 0))[0] == pytest.approx(GREEN, abs=0.02)


@pytest.mark.parametrize("action", ["object.delete", "wm.read_homefile"])
def test_delete_and_new_file(blender, uncached, action):
    stall_in_mid_stream(blender, uncached)
    blender("ops(action)", action=action)
    blender("space().overlay.show_overlays = space().show_gizmo = False")
    blender.wait(lambda: not blender.workers(), "the workers end")
    blender.settle()
    assert blender("engine().usage().gpu_bytes if engine() else 0") == 0
    assert blender("state()") is None


def test_opening_the_file_again(blender, uncached, tmp_path):
    stall_in_mid_stream(blender, uncached)
    old_workers = blender.workers()
    blender("ops('wm.save_as_mainfile', filepath=path)", path=tmp_path / "shot.blend")
    blender("ops('wm.open_mainfile', filepath=path)")
    assert blender.colours_at((0, 0, 0))[0] == pytest.approx(GREEN, abs=0.02)
    assert not set(old_workers) & set(blender.workers())


def test_disabling_the_add_on(blender, uncached):
    stall_in_mid_stream(blender, uncached)
    blender("ops('preferences.addon_disable', module=MODULE)")
    try:
        assert blender("engine() is None and is_idle()")
        assert_nothing_is_left(blender)
        handlers = blender("[h.__module__ for hs in bpy.app.handlers if isinstance(hs, list) for h in hs]")
        assert [name for name in handlers if "splat_stream" in name] == []
    finally:
        blender("ops('preferences.addon_enable', module=MODULE)")
    assert blender.colours_at((0, 0, 0))[0] == pytest.approx(GREEN, abs=0.02)


def test_quitting(program, uncached):
    with open_window(program) as blender:
        blender.start_afresh()
        stall_in_mid_stream(blender, uncached)
        blender("bpy.app.timers.register(lambda: ops('wm.quit_blender') and None, first_interval=0.01)")
        result = blender.running.wait()
    assert result.returncode == 0
    assert "Traceback" not in result.stderr

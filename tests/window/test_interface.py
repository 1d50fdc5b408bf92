"""Panels, the file browser and dropped files."""

import time

import pytest

from tests.blender.scenes import GREEN, write_ground
from tests.support.sog_writer import random_splats, write_sog

pytestmark = pytest.mark.program


def test_every_panel_draws_in_every_state(blender, tmp_path):
    """The `blender` fixture fails the test if a panel raises."""
    manifest = write_ground(tmp_path)
    write_sog(tmp_path / "environment.sog", random_splats(10))
    blender("open_all_panels(); ops('wm.context_toggle', data_path='space_data.show_region_ui')")
    blender("sidebar().active_panel_category = 'Splat Stream'; area().tag_redraw()")
    blender("properties = next(area for area in window().screen.areas if area.type == 'PROPERTIES')")
    for change in (
        "obj = add(path)",
        "properties.spaces.active.context = 'OBJECT'; ops('splat_stream.build_surface', resolution=16)",
        "ops('splat_stream.add_crop')",
        "properties.spaces.active.context = 'RENDER'; obj.splat_stream.filepath += '.gone'",
        "obj.splat_stream.filepath = ''",
        "properties.type, bpy.context.preferences.active_section = 'PREFERENCES', 'ADDONS'\n"
        "ops('preferences.addon_expand', module=MODULE)",
    ):
        blender(change, path=manifest)
        blender.settle()
    assert blender("sidebar().active_panel_category") == "Splat Stream"
    assert "rna_uiItem" not in blender.printed(), "a panel names a property or operator that does not exist"


def test_a_dropped_file_is_imported_and_its_path_is_not_logged(blender, ground):
    drop = "ops('wm.drop_import_file', 'INVOKE_DEFAULT', True, directory=folder, files=[{'name': name}])"
    blender(drop, folder=ground.parent, name=ground.name)
    assert blender.until("[obj.name for obj in window().scene.objects]") == ["ground"]
    blender("ops('object.empty_add', 'EXEC_DEFAULT', True)")
    blender("""
        editor = next(area for area in window().screen.areas if area.type == "OUTLINER")
        editor.type = "INFO"
    """)
    logged = blender("""
        with bpy.context.temp_override(window=window(), area=editor, region=editor.regions[-1]):
            bpy.ops.info.select_all(action="SELECT")
            bpy.ops.info.report_copy()
        bpy.context.window_manager.clipboard
    """)
    assert "empty_add" in logged
    assert "import_scene" not in logged


def test_a_folder_can_be_chosen_in_the_file_browser(blender, ground):
    blender("ops('splat_stream.import_scene', 'INVOKE_DEFAULT', up_axis='+Z')")
    blender.until("len(bpy.context.window_manager.windows) == 2")
    blender("dialog = bpy.context.window_manager.windows[1]; browser = dialog.screen.areas[0]")
    blender("browser.spaces.active.params.directory = folder.encode()", folder=ground.parent)
    blender("""
        with bpy.context.temp_override(window=dialog, area=browser):
            bpy.ops.file.execute()
    """)
    blender.until("'ground' in bpy.data.objects")
    assert blender.colours_at((1, 1, 0))[0] == pytest.approx(GREEN, abs=0.02)


def test_viewports_carry_on_through_a_render(blender, ground):
    blender("add(path); ops('object.camera_add', location=(0, 0, 12), rotation=(0, 0, 0))", path=ground)
    blender("""
        scene = window().scene
        scene.camera, scene.render.engine = window().view_layer.objects.active, "BLENDER_WORKBENCH"
        scene.render.resolution_x = scene.render.resolution_y = 64
        bpy.context.preferences.view.render_display_type = "NONE"
        finished = []
        bpy.app.handlers.render_complete.append(lambda *_: finished.append(True))
    """)
    blender("ops('render.render', 'INVOKE_DEFAULT')")
    blender.until("ops('view3d.view_orbit', angle=0.001, type='ORBITLEFT'); finished")
    assert blender.colours_at((1, 1, 0))[0] == pytest.approx(GREEN, abs=0.02)


def test_the_doctor_runs_beside_the_window_and_its_report_can_be_copied(blender):
    blender("editor = next(area for area in window().screen.areas if area.type == 'PROPERTIES')")
    blender("editor.type, bpy.context.preferences.active_section = 'PREFERENCES', 'ADDONS'")
    blender("bpy.context.window_manager.addon_search = 'Splat Stream'; doctor = module('blender.doctor')")
    blender("module_info = sys.modules['addon_utils'].module_bl_info(sys.modules[MODULE])")
    blender("module_info['show_expanded'] = True; bpy.ops.splat_stream.doctor()")
    assert not blender("bpy.ops.splat_stream.copy_doctor_report.poll()")
    blender.until("any(line.startswith('shaders') for line in doctor.report)")
    # As a driver that crashes would.
    blender("doctor._running.process.kill()")
    blender.until("bpy.ops.splat_stream.copy_doctor_report.poll()")
    lines = blender(
        "bpy.ops.splat_stream.copy_doctor_report(); bpy.context.window_manager.clipboard"
    ).splitlines()
    assert [line.partition(":")[0] for line in lines[3:7]] == ["workers", "cache", "gpu", "shaders"]
    assert ["FAILED" in line for line in lines] == [False] * (len(lines) - 1) + [True]


def test_a_device_that_fails_its_test_is_named_in_the_viewport(blender, ground):
    blender("add(path)", path=ground)
    assert blender.colours_at((1, 1, 0))[0] == pytest.approx(GREEN, abs=0.02)
    blender("module('render.self_test').fault = 'it cannot draw splats correctly'; look((0, -9, 8))")
    try:
        picture = blender.picture()
    finally:
        blender("module('render.self_test').fault = ''")
    is_lit = picture.max(axis=2) > 0.3
    assert is_lit[-40:].sum() > 100, "there is no message"
    assert not is_lit[20:-60, 20:-20].any()


@pytest.mark.parametrize("cancelled", [False, True])
def test_the_window_answers_while_a_scene_opens_and_escape_cancels(blender, ground, cancelled):
    blender(
        """
        import os, signal
        assert ops("splat_stream.import_scene", "INVOKE_DEFAULT", filepath=path) == {"RUNNING_MODAL"}
        jobs = module("blender.preferences").configure_engine().jobs
        jobs.size = 1
        jobs.add(module("streaming.jobs").Job("a test", int, ()))
        jobs.dispatch()
        worker = jobs.workers[0].process.pid
        os.kill(worker, signal.SIGSTOP)
        """,
        path=ground,
    )
    blender.until("len(jobs._jobs) == 2")
    assert blender("len(bpy.data.objects)") == 0
    if cancelled:
        blender("send('ESC', 'PRESS', (9, 9))")
        blender.until("not window().modal_operators")
    blender("os.kill(worker, signal.SIGCONT)")
    blender.until("not window().modal_operators")
    blender.settle()
    assert blender("len(module('blender.objects').splat_objects())") == (not cancelled)


def test_an_opened_scene_waits_for_the_end_of_a_drag(blender, ground):
    blender(
        "add_cube((0, 0, 0)); ops('object.mode_set', mode='EDIT'); send('MOUSEMOVE', 'NOTHING', (50, 50))"
    )
    blender(
        """
        ops("splat_stream.import_scene", "INVOKE_DEFAULT", filepath=path)
        ops("transform.translate", "INVOKE_DEFAULT")
        """,
        path=ground,
    )
    blender.until("engine() and engine().jobs.results")
    time.sleep(0.3)
    assert blender("len(window().modal_operators), [obj.mode for obj in bpy.data.objects]") == (2, ["EDIT"])
    blender("send('RET', 'PRESS', (50, 50))")
    blender.until("'ground' in bpy.data.objects")

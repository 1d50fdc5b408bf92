"""Runs in a Blender window: imports scans, then renders as an artist would. Its results are files."""

import json
import os
import sys
import traceback
from pathlib import Path

import bpy

from tests.final import stage

card, veil, folder = map(Path, sys.argv[sys.argv.index("--") + 1 :])
ended = []


def state():
    scene = bpy.context.scene
    layer = scene.view_layers[0]
    return [
        [scene.render.use_render_cache, scene.render.film_transparent, layer.use_pass_z, layer.use_pass_mist],
        bpy.context.preferences.filepaths.render_cache_directory,
        bpy.data.scenes.keys(),
        [len(tree.nodes) for tree in bpy.data.node_groups],
    ]


def until_rendered():
    while not ended or bpy.app.is_job_running("RENDER"):
        yield
    yield
    return ended.pop()


def render(**options):
    with bpy.context.temp_override(window=bpy.context.window_manager.windows[0]):
        bpy.ops.render.render("INVOKE_DEFAULT", **options)
    return (yield from until_rendered())


def script():
    log = {}
    scene = bpy.context.scene
    bpy.data.batch_remove(list(bpy.data.objects))
    stage.set_up(scene, "CYCLES")
    bpy.context.preferences.view.render_display_type = "NONE"
    bpy.app.handlers.render_complete.append(lambda *_: ended.append("complete"))
    bpy.app.handlers.render_cancel.append(lambda *_: ended.append("cancel"))
    with bpy.context.temp_override(window=bpy.context.window_manager.windows[0]):
        stage.acts(card, veil)
    yield
    log["before"] = state()

    for engine in ("CYCLES", "BLENDER_EEVEE"):
        scene.render.engine = engine
        for frame in (1, 2, 3):
            scene.frame_set(frame)
            (folder / f"press-F12-for-{engine}{frame}").touch()
            yield from until_rendered()
            bpy.data.images["Render Result"].save_render(str(folder / f"{engine}{frame}.png"))

    scene.render.engine, scene.render.use_lock_interface = "CYCLES", True
    scene.frame_end, scene.render.filepath = 3, str(folder / "animation#")
    log["animation"] = yield from render(animation=True)

    scene.render.use_lock_interface = False
    scene.frame_end, scene.render.filepath = 10_000, str(folder / "long" / "#")
    bpy.app.handlers.render_write.append(lambda *_: (folder / "press-Escape-once").touch())
    log["escaped"] = yield from render(animation=True)

    bpy.data.objects[veil.stem].splat_stream.filepath = str(folder / "gone.sog")
    scene.render.filepath = str(folder / "broken#")
    log["broken"] = yield from render(animation=True)
    log["after"] = state()

    bpy.data.batch_remove([obj for obj in bpy.data.objects if obj.name.startswith((card.stem, veil.stem))])
    yield
    yield
    log["without splats"] = [bpy.data.scenes.keys(), bpy.data.node_groups.keys()]
    (folder / "log.json").write_text(json.dumps(log))


def step(steps=script()):  # noqa: B008
    try:
        next(steps)
    except StopIteration:
        bpy.ops.wm.quit_blender()
        return None
    except Exception:
        traceback.print_exc()
        os._exit(1)
    return 0.1


bpy.app.timers.register(step, first_interval=0.5)

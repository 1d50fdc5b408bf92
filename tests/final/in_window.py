"""Runs in a Blender window: imports scans, then renders as an artist would. Its results are files."""

import json
import os
import sys
import time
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
        [scene.render.compositor_device, layer.aovs.keys(), bpy.data.objects.keys()],
        [(each.name, each.users) for each in bpy.data.scenes],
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


def press_f12(name):
    (folder / f"press-F12-for-{name}").touch()
    yield from until_rendered()
    bpy.data.images["Render Result"].save_render(str(folder / f"{name}.png"))


def escape_while_loading(log):
    """The data never comes, as from a silent server."""
    loader = sys.modules["bl_ext.user_default.splat_stream.engine.loader"].Loader
    real, started = loader._poll_until, time.monotonic()
    loader._poll_until = lambda self, _: real(self, lambda: time.monotonic() > started + 60)
    for count, _ in enumerate(render()):
        log["steps while loading"] = count
        if count == 15:
            (folder / "press-Escape-while-loading").touch()
        log["escaped while loading"] = ended[-1] if ended else None
        yield
    loader._poll_until, log["seconds to escape"] = real, time.monotonic() - started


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
            yield from press_f12(f"{engine}{frame}")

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
    (folder / "press-Escape-to-close-the-message").touch()
    yield from range(20)

    bpy.data.batch_remove([obj for obj in bpy.data.objects if obj != scene.camera])
    with bpy.context.temp_override(window=bpy.context.window_manager.windows[0]):
        stage.add_splats(card)
    yield from escape_while_loading(log)

    (space,) = (
        a.spaces.active for a in bpy.context.window_manager.windows[0].screen.areas if a.type == "VIEW_3D"
    )
    space.use_local_camera = True
    space.camera = stage.add_camera((1.5, -6, 0))
    yield from press_f12("local")
    space.use_local_camera = False

    scene.view_layers[0].splat_stream_render.use_splats, scene.render.use_single_layer = False, True
    bpy.context.window_manager.windows[0].view_layer = scene.view_layers.new("Scan")
    yield from press_f12("single")

    tree = scene.compositing_node_group = bpy.data.node_groups.new("Mine", "CompositorNodeTree")
    tree.interface.new_socket("Image", in_out="OUTPUT", socket_type="NodeSocketColor")
    layers = tree.nodes.new("CompositorNodeRLayers")
    layers.scene, layers.layer = scene, "Scan"
    tree.links.new(layers.outputs[0], tree.nodes.new("NodeGroupOutput").inputs[0])
    yield from press_f12("composited")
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

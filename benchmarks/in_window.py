"""Runs inside Blender for `window.py`. A software driver's work is left out, so frames come as on a GPU."""

import importlib
import json
import math
import os
import sys
import time
from collections.abc import Iterator
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np

bpy: Any = importlib.import_module("bpy")
mathutils: Any = importlib.import_module("mathutils")
ORDER = json.loads(sys.argv[-1])
_DEGREES_A_FRAME = 0.15
_WARMING_FRAMES = 30
_COPY_SPACING = 1.5

started = [0.0]  # of the redraw that is under way
seconds: list[float] = []
waits: list[None] = []
splats: list[int] = []


def module(name: str) -> Any:
    return importlib.import_module(f"{ORDER['module']}.{name}")


def leave_out_the_driver() -> None:
    """Shaders are bound but not run. Measurements are made up: splats of a hundredth to two pixels."""
    call, texture, renderer = (
        module("render.programs").Call,
        module("render.textures").Texture,
        module("render.renderer"),
    )

    def only_bind(own: Any, *_: Any, **integers: int) -> None:
        own._bind(integers)
        own._unbind()

    grades = np.random.default_rng(0).integers(30, 61, 1 << 24, np.uint8).view(np.uint32)

    def read_words(_own: Any, _texture: Any, count: int) -> Any:
        words = np.resize(grades[:count], count)
        words[count * 16 // 17 :] = np.float32(16).view(np.uint32)
        return words

    def require(own: Any, *_: Any, **__: Any) -> None:
        own.suits_software, own.has_shared_memory = False, True

    def untimed(work: Any) -> Any:
        def run(*arguments: Any) -> Any:
            before = time.perf_counter()
            result = work(*arguments)
            started[-1] += time.perf_counter() - before
            return result

        return run

    # A software driver fills every empty texture, and unmaps every old one.
    memory = module("render.textures").GpuMemory
    memory.array, texture.free = untimed(memory.array), untimed(texture.free)
    call.dispatch = call.draw = only_bind
    texture.clear = lambda _: None
    texture.framebuffer = lambda *_, **__: SimpleNamespace(bind=nullcontext, clear=lambda **_: None)
    renderer.Renderer.read_words, module("render.self_test").require = read_words, require


def time_the_handler() -> None:
    handler, space = module("blender.viewport.handler"), bpy.types.SpaceView3D
    handler.unregister()
    space.draw_handler_add(lambda: started.append(time.perf_counter()), (), "WINDOW", "POST_VIEW")
    handler.register()
    space.draw_handler_add(
        lambda: seconds.append(time.perf_counter() - started.pop()), (), "WINDOW", "POST_VIEW"
    )
    viewport = module("engine.viewport").Viewport
    request = viewport.request

    def counted(own: Any, is_urgent: bool) -> Any:
        waits.extend([None] * is_urgent)
        return request(own, is_urgent)

    viewport.request = counted


def orbit() -> Iterator[None]:
    """Each turn of it is followed by a redraw."""
    leave_out_the_driver()
    time_the_handler()
    bpy.context.preferences.system.viewport_aa = "OFF"
    window = bpy.data.window_managers[0].windows[0]
    area = next(each for each in window.screen.areas if each.type == "VIEW_3D")
    region, scene = area.regions[-1], window.scene
    with bpy.context.temp_override(window=window, area=area, region=region):
        bpy.ops.splat_stream.import_scene(filepath=ORDER["path"], up_axis="+Z", frame_view=False)
    scan, side = window.view_layer.objects.active, math.isqrt(ORDER["copies"])
    for number in range(1, ORDER["copies"]):
        scene.collection.objects.link(copy := scan.copy())
        across, along = ((n + side // 2) % side - side // 2 for n in divmod(number, side))
        copy.location = (_COPY_SPACING * across, 0, _COPY_SPACING * along)
    settings, preferences = scene.splat_stream, bpy.context.preferences.addons[ORDER["module"]].preferences
    settings.splat_budget, settings.navigation_share, settings.target_fps = ORDER["budget"], 100, 0
    preferences.use_automatic_vram, preferences.vram_budget_mb = False, 2048
    pose = mathutils.Matrix(module("core.view").look_at(ORDER["eye"], ORDER["target"], ORDER["up"]).tolist())
    view, rotation = region.data, pose.to_quaternion()
    view.view_location, view.view_distance = ORDER["target"], math.dist(ORDER["eye"], ORDER["target"])
    rotation = view.view_rotation = (
        mathutils.Quaternion(
            ORDER["up"], -math.radians(_DEGREES_A_FRAME * (_WARMING_FRAMES + ORDER["frames"] / 2))
        )
        @ rotation
    )
    regions = module("blender.viewport.state").regions
    while not any(each.status and each.status.settled for each in regions.values()):
        area.tag_redraw()
        yield
    for frame in range(-_WARMING_FRAMES, ORDER["frames"]):
        if frame == 0:
            del seconds[:], waits[:], splats[:]
            began = time.perf_counter()
        if frame > 0 and frame % (ORDER["frames"] // 5) == 0:
            settings.splat_budget += (ORDER.get("grows_to", ORDER["budget"]) - ORDER["budget"]) // 4
            preferences.vram_budget_mb //= 1 + ORDER.get("shrinks", False)
        angle, drawn = math.radians(_DEGREES_A_FRAME * (frame + _WARMING_FRAMES)), len(seconds)
        view.view_rotation = mathutils.Quaternion(ORDER["up"], angle) @ rotation
        while len(seconds) == drawn:
            area.tag_redraw()
            yield
        splats.append(max(each.status.splats_drawn for each in regions.values()))
    rate = len(seconds) / (time.perf_counter() - began)
    Path(ORDER["result"]).write_text(
        json.dumps({"seconds": seconds, "splats": int(np.median(splats)), "rate": rate, "waits": len(waits)})
    )
    os._exit(0)


def tick(steps: Iterator[None]) -> float:
    try:
        next(steps)
    except Exception:
        sys.excepthook(*sys.exc_info())
        os._exit(1)
    return 0.0


bpy.app.timers.register(partial(tick, orbit()), first_interval=0.5)

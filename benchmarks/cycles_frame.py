"""A Cycles frame of breig with a mesh in it, against version 0.1.0. Each frame has a process of its own."""

import json
import math
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

RELEASE = "96c47b4"
# Lines, samples, and what has the engine trace the scan everywhere. A window does as Multi-Layer output does.
_CASES = ((1080, 64, ""), (1080, 64, "Multi-Layer"), (1080, 64, "Depth pass"), (1080, 1, ""), (2160, 1, ""))


def against_release() -> None:
    from splat_addon.core.view import look_at

    from . import common

    reference = common.references()["breig-0"]
    pose = look_at(reference["eye"], reference["target"], reference["up"]).tolist()
    common.print_head(["lines", "samples", "with", "0.1.0", "now", "time ratio", "RAM ratio"])
    common.OUTPUT.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(
            f"git archive {RELEASE} splat_addon | tar x -C {folder}", shell=True, cwd=common.ROOT, check=True
        )
        for lines, samples, extra in _CASES:
            runs = []
            for name, root in (("release", folder), ("now", common.ROOT)):
                suffix = "exr" if extra == "Multi-Layer" else "png"
                output = common.OUTPUT / f"cycles-{lines}-{samples}-{extra}-{name}.{suffix}"
                shot = [str(common.scene_path(reference)), pose, lines, samples, extra, str(output)]
                with tempfile.TemporaryDirectory() as cache:
                    environment = os.environ | {"PYTHONPATH": str(root), "SPLAT_STREAM_CACHE": cache}
                    command = [sys.executable, "-P", __file__, json.dumps(shot)]
                    done = subprocess.run(command, env=environment, capture_output=True, check=True)
                runs.append(json.loads(done.stdout.splitlines()[-1]))
            cells = [f"{seconds:.0f} s, {size:,} MB" for seconds, size in runs]
            ratios = [f"{now / before:.2f}" for before, now in zip(*runs, strict=True)]
            common.print_row(lines, samples, extra, *cells, *ratios)


def _render(path: str, pose: Any, lines: int, samples: int, extra: str, output: str) -> None:
    import bpy
    from mathutils import Matrix

    import splat_addon

    blender: Any = bpy
    splat_addon.register()
    scene, camera, cube = blender.context.scene, blender.data.objects["Camera"], blender.data.objects["Cube"]
    blender.ops.splat_stream.import_scene(filepath=path, up_axis="+Z")
    camera.matrix_world = Matrix(pose)
    camera.data.sensor_fit, camera.data.angle, camera.data.clip_end = "VERTICAL", math.radians(60), 1e5
    cube.matrix_world = Matrix(pose) @ Matrix.LocRotScale((0, -1.5, -6), None, (0.6, 0.6, 0.6))
    scene.render.engine, scene.cycles.samples, scene.cycles.use_denoising = "CYCLES", samples, False
    scene.render.resolution_x, scene.render.resolution_y = lines * 16 // 9, lines
    scene.view_layers[0].use_pass_z, scene.render.filepath = extra == "Depth pass", output
    if extra == "Multi-Layer":
        scene.render.image_settings.media_type = "MULTI_LAYER_IMAGE"
    started = time.perf_counter()
    blender.ops.render.render(write_still=True)
    assert Path(output).exists()
    seconds = time.perf_counter() - started
    # `ru_maxrss` would start from the peak of the process that started this one.
    peak_kb = int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0])
    print(json.dumps([seconds, peak_kb >> 10]))
    sys.stdout.flush()
    os._exit(0)


if __name__ == "__main__":
    _render(*json.loads(sys.argv[1]))

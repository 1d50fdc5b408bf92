"""Whole processes, ours and our peers', from start to exit."""

import os
import resource
import shutil
import statistics
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from .common import Unavailable, scene_path


def _triple(values: Any) -> str:
    return ",".join(map(str, values))


def render_command(reference: dict[str, Any], output: Path, camera: bool = True) -> list[str]:
    command = [sys.executable, "-m", "splat_addon", "render", str(scene_path(reference)), "--up-axis=+Z"]
    command += ["--output", str(output), "--resolution", "{}x{}".format(*reference["resolution"])]
    if camera:
        command += [f"--eye={_triple(reference['eye'])}", f"--target={_triple(reference['target'])}"]
        command += [f"--camera-up={_triple(reference['up'])}", "--fov-y", str(reference["fov_y"])]
    return command


def converter(reference: dict[str, Any]) -> list[str]:
    """The makers' converter, reading level 0 of the reference's scene."""
    return [
        tool("SPLAT_TRANSFORM"),
        "--quiet",
        "--overwrite",
        str(scene_path(reference)),
        "--select-lod",
        "0",
    ]


def in_converter_space(point: Any) -> list[float]:
    """It turns a file half a turn about Z as it reads it."""
    return [-point[0], -point[1], point[2]]


def converter_render_command(reference: dict[str, Any], output: Path, camera: bool = True) -> list[str]:
    command = [*converter(reference), str(output), "--resolution", "{}x{}".format(*reference["resolution"])]
    if camera:
        names = {"eye": "pos", "target": "target", "up": "up"}
        command += [
            f"--camera-{name}={_triple(in_converter_space(reference[key]))}" for key, name in names.items()
        ]
        command += ["--camera-fov", str(reference["fov_y"])]
    return command


def tool(variable: str) -> str:
    if variable not in os.environ:
        raise Unavailable(f"{variable} is not set; ./run bench speed sets it")
    return os.environ[variable]


def run(command: list[str]) -> str:
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode:
        raise Unavailable(f"{' '.join(command)} failed: {result.stderr[-500:]}")
    return result.stdout


def cpu_seconds(command: list[str]) -> float:
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    run(command)
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - sum(before[:2])


def cold_seconds(command: list[str], repeats: int) -> float:
    """The median time, with our cache emptied before each run."""
    times = []
    for _ in range(repeats):
        shutil.rmtree(os.environ["SPLAT_STREAM_CACHE"], ignore_errors=True)
        started = time.perf_counter()
        run(command)
        times.append(time.perf_counter() - started)
    return statistics.median(times)


def time_and_peak(command: list[str]) -> tuple[float, int]:
    """Seconds, and the most resident bytes that it had together with its workers. Linux only."""
    started, peak = time.perf_counter(), 0
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        while process.poll() is None:
            with suppress(OSError):
                workers = Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()
                pages = sum(
                    int(Path(f"/proc/{pid}/statm").read_text().split()[1]) for pid in (process.pid, *workers)
                )
                peak = max(peak, pages * os.sysconf("SC_PAGE_SIZE"))
            time.sleep(0.02)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    return time.perf_counter() - started, peak

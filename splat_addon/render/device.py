"""The GPU context and what kind of device is behind it."""

import os
import platform
import re
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import date
from typing import Any

import gpu

from ..core.disk_cache import DiskCache
from ..core.errors import SplatError
from ..streaming.budget import Device

DRIVER_SECONDS = 120.0
# "Radeon Graphics", "Radeon 780M", "Radeon(TM) 8060S Graphics", "Radeon RX Vega 11 Graphics", "RADV PHOENIX".
_INTEGRATED_RADEON = re.compile(
    r"Radeon(\(TM\))? (Graphics|\d{3}M\b|\d{4}S\b|(RX )?Vega (3|6|7|8|9|10|11)\b|R\d Graphics)"
    r"|RADV (RAVEN|RENOIR|VANGOGH|REMBRANDT|RAPHAEL|PHOENIX|GFX1103|GFX115)|AMD Custom GPU"
)
_OPEN_EGL_DISPLAY = """
import ctypes, sys
egl = ctypes.CDLL("libEGL.so.1")
egl.eglGetPlatformDisplay.restype = ctypes.c_void_p
surfaceless = ctypes.c_void_p(egl.eglGetPlatformDisplay(0x31DD, None, None))
sys.exit(not egl.eglInitialize(surfaceless, None, None))
"""


def backend() -> str:
    return gpu.platform.backend_type_get()


def backend_name() -> str:
    return backend().title().replace("gl", "GL")


def driver_version() -> str:
    return gpu.platform.version_get()


def is_started() -> bool:
    try:
        backend()
    except SystemError:
        return False
    return True


def is_current() -> bool:
    """Whether this thread can draw now."""
    try:
        gpu.types.GPUTexture((1, 1))
    except RuntimeError:
        return False
    return True


def start_headless(cache: DiskCache) -> None:
    """Give a windowless Blender a context. `bpy` must have been imported."""
    if is_started():
        return
    if not _driver_works(cache):
        raise SplatError(
            "no GPU driver was found: install one, or Mesa's software drivers "
            "(on Debian and Ubuntu: libegl1, libgl1-mesa-dri and mesa-vulkan-drivers)"
        )
    gpu.init()


def _driver_works(cache: DiskCache) -> bool:
    """Asked in another process, because `gpu.init()` kills one that has no driver."""
    if sys.platform == "darwin":
        return True
    # Opening an EGL display settles most cases in a tenth of the time that Blender takes to start.
    if sys.platform == "linux" and _succeeds([sys.executable, "-S", "-c", _OPEN_EGL_DISPLAY]):
        return True
    script = "import bpy, gpu, os; gpu.init(); os._exit(0)"
    if program := sys.modules["bpy"].app.binary_path:
        command = [program, "-b", "--factory-startup", "--python-exit-code", "1", "--python-expr", script]
    else:
        command = [sys.executable, "-c", script]
    # A success is remembered for the day. A cache may be shared between machines, and a remote
    # session on Windows may have another driver than the console.
    key = f"driver {platform.node()} {os.environ.get('SESSIONNAME')} {date.today()} {command}"
    if not cache.find(key):
        if not _succeeds(command):
            return False
        cache.store(key, lambda _: None)
    return True


def _succeeds(command: list[str]) -> bool:
    quiet: dict[str, Any] = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
    try:
        return subprocess.run(command, timeout=DRIVER_SECONDS, check=False, **quiet).returncode == 0
    except subprocess.TimeoutExpired:
        raise SplatError(f"the GPU driver did not start within {DRIVER_SECONDS:g} s") from None


def describe() -> Device:
    return identify(
        gpu.platform.device_type_get(), gpu.platform.renderer_get(), gpu.platform.vendor_get(), backend()
    )


def identify(kind: str, renderer: str, vendor: str, back_end: str) -> Device:
    # Metal calls every renderer "Metal API", and gives the chip as the vendor.
    name = vendor if back_end == "METAL" else renderer
    return Device(
        name=name,
        software=kind == "SOFTWARE",
        shares_ram=kind in {"SOFTWARE", "APPLE", "INTEL", "QUALCOMM"}
        or bool(_INTEGRATED_RADEON.search(name)),
        weak=kind == "QUALCOMM" or (kind == "INTEL" and "Arc" not in name),
    )


def fault(stage: str, cause: str) -> SplatError:
    """The error for a device that cannot be trusted with a picture."""
    return SplatError(
        f"{describe().name} ({backend_name()}) cannot draw splats correctly; {stage} failed: {cause}. "
        "Try another driver or GPU back end, and report what `splat-stream doctor` prints"
    )


@contextmanager
def drawing(blend: Any, depth_test: Any = "NONE") -> Iterator[None]:
    """Draw with this blend mode and without writing depth, then give Blender its state back."""
    state: Any = gpu.state
    before = state.blend_get(), state.depth_test_get(), state.depth_mask_get()
    state.blend_set(blend)
    state.depth_test_set(depth_test)
    state.depth_mask_set(False)
    try:
        yield
    finally:
        state.blend_set(before[0])
        state.depth_test_set(before[1])
        state.depth_mask_set(before[2])

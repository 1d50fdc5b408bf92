"""The GPU context and what kind of device is behind it."""

import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import gpu

from ..errors import SplatError
from ..streaming.budget import Device

_OPEN_EGL_DISPLAY = """
import ctypes, sys
egl = ctypes.CDLL("libEGL.so.1")
egl.eglGetPlatformDisplay.restype = ctypes.c_void_p
surfaceless = ctypes.c_void_p(egl.eglGetPlatformDisplay(0x31DD, None, None))
sys.exit(not egl.eglInitialize(surfaceless, None, None))
"""


def backend() -> str:
    return gpu.platform.backend_type_get()


def has_context() -> bool:
    try:
        backend()
    except SystemError:
        return False
    return True


def start_headless() -> None:
    """Give a windowless Blender a context. `bpy` must have been imported."""
    if has_context():
        return
    if not _driver_works():
        raise SplatError(
            "no GPU driver was found: install one, or Mesa's software drivers "
            "(on Debian and Ubuntu: libegl1, libgl1-mesa-dri and mesa-vulkan-drivers)"
        )
    gpu.init()


def _driver_works() -> bool:
    """Asked in another process, because `gpu.init()` kills one that has no driver."""
    if sys.platform == "darwin":
        return True
    # Opening an EGL display settles most cases in a tenth of the time that Blender takes to start.
    if sys.platform == "linux" and _succeeds([sys.executable, "-S", "-c", _OPEN_EGL_DISPLAY]):
        return True
    script = "import bpy, gpu, os; gpu.init(); os._exit(0)"
    if program := sys.modules["bpy"].app.binary_path:
        return _succeeds(
            [program, "-b", "--factory-startup", "--python-exit-code", "1", "--python-expr", script]
        )
    return _succeeds([sys.executable, "-c", script])


def _succeeds(command: list[str]) -> bool:
    return subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, check=False).returncode == 0


def describe() -> Device:
    kind = gpu.platform.device_type_get()
    name = gpu.platform.renderer_get()
    integrated_radeon = "Radeon Graphics" in name or "Radeon(TM) Graphics" in name
    return Device(
        name=name,
        software=kind == "SOFTWARE",
        shares_ram=kind in {"SOFTWARE", "APPLE", "INTEL", "QUALCOMM"} or integrated_radeon,
        weak=kind == "QUALCOMM" or (kind == "INTEL" and "Arc" not in name),
    )


def fault(stage: str, cause: str) -> SplatError:
    """The error for a device that cannot be trusted with a picture."""
    return SplatError(
        f"{describe().name} ({backend().title()}) cannot draw splats correctly; {stage} failed: {cause}. "
        "Try another driver or GPU back end, and report what `splat-stream doctor` prints"
    )


@contextmanager
def drawing(blend: Any) -> Iterator[None]:
    """Draw with this blend mode and no depth test, then give Blender its state back."""
    state: Any = gpu.state
    before = state.blend_get(), state.depth_test_get(), state.depth_mask_get()
    state.blend_set(blend)
    state.depth_test_set("NONE")
    state.depth_mask_set(False)
    try:
        yield
    finally:
        state.blend_set(before[0])
        state.depth_test_set(before[1])
        state.depth_mask_set(before[2])

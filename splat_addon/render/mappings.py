"""Mesa's software Vulkan driver maps a page for every draw, and never says that a pool of them is full.

Blender frees them only when it is told so. At the kernel's limit of mappings the driver would crash.
"""

import itertools
import sys
from pathlib import Path

from ..core.errors import SplatError
from . import device

_CALLS_BETWEEN_CHECKS = 1024
_SPARE_MAPPINGS = 4 * _CALLS_BETWEEN_CHECKS
_calls = itertools.count(1)
_is_used_up = False


def check() -> None:
    """Once it has failed it always does: a viewport would go on drawing, and spend what is spare."""
    global _is_used_up
    is_due = next(_calls) % _CALLS_BETWEEN_CHECKS == 0 and sys.platform == "linux"
    if is_due and not _is_used_up and device.backend() == "VULKAN":
        _is_used_up = Path("/proc/self/maps").read_bytes().count(b"\n") > most_mappings() - _SPARE_MAPPINGS
    if _is_used_up:
        raise SplatError(
            "the Vulkan driver has used up this process's memory mappings: "
            "render fewer frames in one process, or use OpenGL"
        )


def most_mappings() -> int:
    return int(Path("/proc/sys/vm/max_map_count").read_bytes())

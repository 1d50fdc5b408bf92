"""The environments and tools that `./run setup` installs."""

import os
from pathlib import Path

from tests.support import unavailable


def installed(part):
    """The path of a part, such as "bpy53" or "metal/bpy52"."""
    folder = os.environ.get("SPLAT_STREAM_DEV")
    if folder is None or not Path(folder, part).exists():
        unavailable(f"needs {part}, which ./run test-platforms sets up")
    return Path(folder, part)

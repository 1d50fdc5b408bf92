"""PlayCanvas's converter, as a second reader and renderer."""

import os
import subprocess

from tests.support import unavailable
from tests.support.pictures import load_picture


def picture(path, output, eye, target, up, size, fov_y):
    """Top row first. The camera is in the converter's space, which has +Y up."""
    if "SPLAT_TRANSFORM" not in os.environ:
        unavailable("SPLAT_TRANSFORM does not name the converter")
    camera = [
        f"--camera-{name}={','.join(map(str, value))}"
        for name, value in (("pos", eye), ("target", target), ("up", up))
    ]
    command = [
        os.environ["SPLAT_TRANSFORM"],
        "--quiet",
        "--overwrite",
        str(path),
        "--select-lod",
        "0",
        str(output),
    ]
    command += [*camera, "--camera-fov", str(fov_y), "--resolution", "{}x{}".format(*size)]
    result = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert result.returncode == 0, result.stderr
    return load_picture(output)

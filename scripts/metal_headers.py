"""Cut Blender's Metal headers out of the macOS bpy wheel that a lock file pins."""

import argparse
import hashlib
import re
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

# Each header is a C string in the binary, and begins by naming itself.
_HEADER = re.compile(rb'#line 1 "(gpu_shader_\w+\.msl)"[^\0]*')


def download_wheel(lock: str, folder: Path) -> Path:
    (requirement,) = re.findall(r"^bpy==\S+", lock, re.MULTILINE)
    download = [sys.executable, "-m", "pip", "download", "--quiet", "--no-deps", "--only-binary=:all:"]
    subprocess.run([*download, "--platform=macosx_15_0_arm64", f"--dest={folder}", requirement], check=True)
    (wheel,) = folder.glob("*.whl")
    with wheel.open("rb") as file:
        if hashlib.file_digest(file, "sha256").hexdigest() not in lock:
            sys.exit(f"{wheel.name} is not a wheel that the lock file pins")
    return wheel


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("lock", type=Path)
    parser.add_argument("output", type=Path)
    args = parser.parse_args()
    with (
        tempfile.TemporaryDirectory() as folder,
        zipfile.ZipFile(download_wheel(args.lock.read_text(), Path(folder))) as wheel,
    ):
        headers = list(_HEADER.finditer(wheel.read("bpy/__init__.so")))
    if not headers:
        sys.exit("the macOS wheel holds no Metal headers")
    args.output.mkdir(parents=True, exist_ok=True)
    for header in headers:
        (args.output / header[1].decode()).write_bytes(header[0])


if __name__ == "__main__":
    main()

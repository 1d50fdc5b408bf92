"""Output files, which are whole or absent."""

import glob
import json
import os
import re
import shutil
import tempfile
import time
import uuid
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO

from ..core.arrays import Array
from ..core.errors import SplatError
from ..core.image_files import to_image

_PARTIAL = ".partial-"
_ABANDONED_SECONDS = 3600
# A name may be as long as the file system allows, which leaves no room for more.
_NAME_CHARACTERS = 48


def numbered(pattern: Path, frame: int) -> Path:
    """As in Blender: the last run of # becomes the number; without one, four digits are appended."""
    match = re.fullmatch(r"(.*?)(#+)([^#]*)", pattern.stem)
    before, digits, after = match.groups() if match else (pattern.stem, "####", "")
    return pattern.with_stem(f"{before}{frame:0{len(digits)}}{after}")


def partial_name(name: str) -> str:
    """For a file that is still being written, beside where it will be."""
    return f"{_PARTIAL}{uuid.uuid4().hex}-{name}"


def sweep(folder: Path, name: str | None = None) -> None:
    """Delete what killed jobs left of the frame `name`, which is now whole; or else all that is old."""
    pattern = f"{_PARTIAL}*" if name is None else f"{_PARTIAL}{'?' * 32}-{glob.escape(name)}"
    for path in folder.glob(pattern):
        with suppress(OSError):
            if name or time.time() - path.stat().st_mtime > _ABANDONED_SECONDS:
                shutil.rmtree(path) if path.is_dir() else path.unlink()


def check_writable(path: Path) -> None:
    """Fail before the work is done, not after it. Creates nothing."""
    try:
        if path.is_dir():
            raise SplatError(f"{path}: cannot be written: it is a folder")
        if not _is_stream(path):
            folder = next(parent for parent in path.resolve().parents if parent.exists())
            tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise _unwritable(path, error) from None


def write_png(path: Path, color: Array, transparent: bool) -> None:
    image = to_image(color, transparent)
    _write(path, lambda file: image.save(file, "PNG", compress_level=1))


def write_json(path: Path, document: dict[str, Any]) -> None:
    _write(path, lambda file: file.write(json.dumps(document, indent=2).encode() + b"\n"))


def _write(path: Path, write: Callable[[BinaryIO], object]) -> None:
    target = path.resolve()
    partial = target.parent / partial_name(target.name[-_NAME_CHARACTERS:])
    try:
        if _is_stream(path):
            with path.open("wb") as file:
                write(file)
        else:
            target.parent.mkdir(parents=True, exist_ok=True)
            with partial.open("wb") as file:
                write(file)
            partial.replace(target)
            sweep(target.parent, target.name[-_NAME_CHARACTERS:])
    except OSError as error:
        raise _unwritable(path, error) from None
    finally:
        with suppress(OSError):
            os.unlink(partial)


def _is_stream(path: Path) -> bool:
    """A pipe or a device, such as /dev/stdout, which must be written to and not replaced."""
    return path.exists() and not path.is_file()


def _unwritable(path: Path, error: OSError) -> SplatError:
    return SplatError(f"{path}: cannot be written: {error.strerror or error}")

"""Runs the checks in turn. Each line is given out at once, since a faulty driver may end the process."""

import getpass
import io
import os
import platform
import re
import shutil
import sys
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from importlib import import_module
from pathlib import Path

import numpy as np
from PIL import Image

from .. import VERSION
from ..core.asset import ReadOptions
from ..core.disk_cache import DiskCache
from ..core.errors import SplatError, printable
from ..formats.sog.decoding import decode_pixels
from ..streaming import cache_entry
from ..streaming.jobs import POLL_SECONDS, Job, JobPool
from ..streaming.worker import START_SECONDS

_LABEL_WIDTH = 15
# From its root up to a quote, or to the ": " before a cause: folders may have spaces in their names.
_PATH = re.compile(r"""(?:(?<![\w.])[A-Za-z]:[\\/]|\\\\|(?<![\w.)/])~?/(?=\S))(?:(?!: )[^'"])*""")
# Its pixels are more than a pipe holds.
_IMAGE_SIDE = 640


class Examination:
    def __init__(self, read_options: ReadOptions, start_gpu: Callable[[], None], with_timings: bool) -> None:
        self.failures = 0
        self._options = read_options
        self._start_gpu = start_gpu
        self._with_timings = with_timings

    def lines(self) -> Iterator[str]:
        yield _row("Splat Stream", VERSION)
        yield _row("system", f"{platform.system()} {platform.release()}, {platform.machine()}")
        libraries = (f"{name} {import_module(name).__version__}" for name in ("numpy", "requests", "urllib3"))
        yield _row("python", ", ".join([platform.python_version(), *libraries]))
        yield self._checked("workers", check_workers)
        yield self._checked("cache", partial(check_cache, self._options.cache))
        before = self.failures
        yield self._checked("gpu", self._describe_gpu)
        if self.failures > before:
            return

        from . import drawing

        yield self._checked("shaders", drawing.compile_all)
        yield self._checked("compute sort", partial(drawing.draw_all, suits_software=False))
        yield self._checked("tiled sort", drawing.tiled_sort)
        yield self._checked("numpy sort", partial(drawing.draw_all, suits_software=True))
        for millions in (1, 4, 10) if self._with_timings and self.failures == before else ():
            yield self._checked(f"{millions}M splats", partial(drawing.frame_times, millions * 10**6))

    def verdict(self) -> str:
        return _row("result", f"{self.failures} FAILED" if self.failures else "every check passed")

    def _describe_gpu(self) -> str:
        self._start_gpu()
        from .drawing import describe

        return f"{describe()}; Blender {sys.modules['bpy'].app.version_string}"

    def _checked(self, name: str, check: Callable[[], str]) -> str:
        try:
            return _row(name, check())
        except Exception as error:  # the report must reach its end
            self.failures += 1
            return _row(name, f"FAILED: {error if isinstance(error, SplatError) else repr(error)}")


def anonymous(text: str) -> str:
    """Without paths, and without the names of the user and the machine."""
    text = _PATH.sub("<path>", text)
    names = {platform.node()}
    with suppress(OSError, RuntimeError):
        names |= {Path.home().name, getpass.getuser()}
    for name in sorted(filter(None, names), key=len, reverse=True):
        text = re.sub(rf"(?<!\w){re.escape(name)}(?!\w)", "<name>", text)
    return text


def is_report_line(line: str) -> bool:
    return re.fullmatch(r"[\w ]+: +\S", line[: _LABEL_WIDTH + 1]) is not None


def _row(name: str, text: str) -> str:
    return f"{name + ':':<{_LABEL_WIDTH}}{anonymous(printable(text))}"


def check_workers() -> str:
    """Each decodes an image, as for a SOG."""
    pixels = np.arange(_IMAGE_SIDE**2, dtype="<u4")
    file, size = io.BytesIO(), (_IMAGE_SIDE, _IMAGE_SIDE)
    Image.frombytes("RGBA", size, pixels.tobytes()).save(file, "WEBP", lossless=True, exact=True, method=0)
    pool, started = JobPool(), time.monotonic()
    arguments = ("the test image", file.getvalue(), size)
    jobs = [pool.add(Job("the test image", decode_pixels, arguments)) for _ in range(pool.size)]
    try:
        while pool.busy:
            if time.monotonic() - started > 2 * START_SECONDS:
                raise SplatError("a worker gave no answer")
            time.sleep(POLL_SECONDS)
            pool.poll()
    finally:
        pool.stop()
    for job in jobs:
        if not np.array_equal(job.value, pixels):
            raise SplatError(job.error or "a worker decoded an image wrongly")
    return f"{pool.size} started and decoded an image in {time.monotonic() - started:.1f} s"


def check_cache(cache: DiskCache) -> str:
    key, values = f"doctor {uuid.uuid4().hex}", np.frombuffer(os.urandom(1 << 16), np.uint8)
    path = cache.store(key, lambda file: cache_entry.write(file, {}, {"values": values}))
    if path is None:
        raise SplatError("its folder is read-only or full, or its size is 0; scenes will load more slowly")
    stored = cache_entry.read(path)  # which verifies the checksums
    cache.discard(key)
    if not stored:
        raise SplatError("an entry that was written did not read back")
    used, limit, free = (
        size / 2**30 for size in (cache.size_bytes(), cache.limit_bytes, shutil.disk_usage(cache.folder).free)
    )
    return f"written and read back; {used:.1f} of {limit:.1f} GB used, {free:.0f} GB free on its disk"

"""The doctor's checks that need no GPU."""

import io
import os
import shutil
import time
import uuid

import numpy as np
from PIL import Image

from ..core.disk_cache import DiskCache
from ..core.errors import SplatError
from ..formats.sog.images import decode_pixels
from ..streaming import cache_entry
from ..streaming.jobs import POLL_SECONDS, Job, JobPool
from ..streaming.worker import START_SECONDS

# Its pixels are more than a pipe holds.
_IMAGE_SIDE = 640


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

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
from ..streaming.workers import START_SECONDS, Workers

# Its pixels are more than a pipe holds.
_IMAGE_SIDE = 640


def check_workers() -> str:
    """Each decodes an image, as for a SOG."""
    pixels = np.arange(_IMAGE_SIDE**2, dtype="<u4")
    file, size = io.BytesIO(), (_IMAGE_SIDE, _IMAGE_SIDE)
    Image.frombytes("RGBA", size, pixels.tobytes()).save(file, "WEBP", lossless=True, exact=True, method=0)
    workers, started = Workers(), time.monotonic()
    try:
        for number in range(workers.count):
            workers.submit(number, decode_pixels, "the test image", file.getvalue(), size)
        while workers.jobs:
            for outcome in workers.poll():
                if not np.array_equal(outcome.value, pixels):
                    raise SplatError(outcome.error or outcome.crash or "a worker decoded an image wrongly")
            if time.monotonic() - started > 2 * START_SECONDS:
                raise SplatError("a worker gave no answer")
            time.sleep(0.005)
    finally:
        workers.stop()
    return f"{workers.count} started and decoded an image in {time.monotonic() - started:.1f} s"


def check_cache(cache: DiskCache) -> str:
    key, values = f"doctor {uuid.uuid4().hex}", np.frombuffer(os.urandom(1 << 16), np.uint8)
    path = cache.store(key, lambda file: cache_entry.write(file, {}, {"values": values}))
    if path is None:
        raise SplatError("its folder is read-only or full, or its size is 0; scenes will load more slowly")
    stored = cache_entry.load(path)
    cache.discard(key)
    if not (stored and np.array_equal(stored["values"], values)):
        raise SplatError("an entry that was written did not read back")
    used, limit, free = (
        size / 2**30 for size in (cache.size_bytes(), cache.limit_bytes, shutil.disk_usage(cache.folder).free)
    )
    return f"written and read back; {used:.1f} of {limit:.1f} GB used, {free:.0f} GB free on its disk"

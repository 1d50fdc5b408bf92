"""Measures the errors of a whole scene ahead of time."""

import time
from collections.abc import Generator

import numpy as np

from ..errors import SplatError
from ..formats.scene import Leaves, Scene
from ..streaming.library import Library, Wishes
from ..streaming.portraying import store_analysis

_POLL_SECONDS = 0.01
_CHUNKS_AHEAD = 32


def analyze(library: Library, scene: Scene) -> Generator[tuple[int, int]]:
    shelf = library.shelf(scene)
    if shelf.comparison is None or not isinstance(scene.layout, Leaves):
        return
    # In the order of the leaves, so that few portraits wait for their counterparts at a time.
    numbers, firsts = np.unique(scene.layout.chunk, return_index=True)
    chunks = [chunk for chunk in numbers[np.argsort(firsts)].tolist() if chunk >= 0]
    owner = object()
    library.forgive(shelf)
    try:
        while waiting := [(shelf, chunk) for chunk in chunks if shelf.lacks_portraits(chunk)]:
            # Decoded first, because only that reports a chunk that cannot be read.
            ahead = waiting[:_CHUNKS_AHEAD]
            if message := next(filter(None, map(library.failure, ahead)), None):
                raise SplatError(message)
            decoded = [job for job in ahead if job[1] in shelf.chunks]
            library.want(owner, Wishes(dict.fromkeys(ahead, 0.01), portraits=decoded))
            yield len(chunks) - len(waiting), len(chunks)
            time.sleep(_POLL_SECONDS)
            library.poll()
    finally:
        library.release(owner)
    shelf.use_analysis(shelf.comparison.measured)
    if not store_analysis(scene, shelf.comparison.measured, library.access):
        raise SplatError(
            f"{library.access.cache.folder}: the cache cannot hold the analysis, so it will be lost"
        )
    yield len(chunks), len(chunks)

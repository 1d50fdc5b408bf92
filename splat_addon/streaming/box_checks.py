"""A worker's job: whether the boxes by which a frame left leaves out are true."""

import numpy as np

from ..core.arrays import Array
from ..core.asset import ChunkSource, Leaves, ReadOptions
from ..core.errors import SplatError
from ..formats.sog.boxes import Misplaced
from ..formats.sog.source import SogSource
from .decoding import decode


def chunks_to_check(leaves: Leaves, checked: Array) -> dict[int, bool]:
    """A chunk for each leaf that has no run in a `checked` one, and whether it is worth decoding.

    Only the coarsest of several levels is: it is a small part of the scene.
    """
    leaf = np.flatnonzero(~(checked[leaves.chunk] & (leaves.count > 0)).any(axis=1))
    level = leaves.coarsest_level[leaf]
    chunks, is_small = leaves.chunk[leaf, level], (level == leaves.count.shape[1] - 1) & (level > 0)
    return dict.fromkeys(np.unique(chunks).tolist(), False) | dict.fromkeys(chunks[is_small].tolist(), True)


def misplacement(source: ChunkSource, options: ReadOptions, decoding: bool) -> str:
    """The error, if there is one. A chunk that cannot be read fails only the frames that need its splats."""
    try:
        if decoding:
            decode(source, options)
        elif isinstance(source, SogSource):
            source.runs.check_range(source.name, source.meta(options).grid)
    except Misplaced as error:
        return str(error)
    except SplatError:
        pass
    return ""

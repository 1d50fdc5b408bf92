"""A worker's job: the portraits of one chunk's runs, from the cache or drawn anew."""

import hashlib
from dataclasses import dataclass

import numpy as np

from ..arrays import Array, expand_ranges
from ..formats.scene import Access, ChunkSource, Leaves, Scene
from ..lod.measured import Measured, Portraits, coarsest_levels, runs_in
from ..lod.portrait import Rays, aim_rays, portray, ray_counts
from . import cache_entry
from .decoded import Decoded, decode

_METHOD_VERSION = 1


@dataclass(frozen=True)
class Sitting:
    source: ChunkSource
    coarsest_sources: dict[int, ChunkSource]
    # Rows: offset and count of each run; chunk, offset and count of its leaf's coarsest; the finest's count.
    runs: Array


def sitting(scene: Scene, chunk: int) -> Sitting:
    leaves = scene.layout
    assert isinstance(leaves, Leaves)
    leaf, level = runs_in(leaves, chunk)
    coarsest = coarsest_levels(leaves)[leaf]
    own = [values[leaf, level] for values in (leaves.offset, leaves.count)]
    theirs = [values[leaf, coarsest] for values in (leaves.chunk, leaves.offset, leaves.count)]
    sources = {number: scene.chunks[number] for number in np.unique(theirs[0]).tolist()}
    return Sitting(scene.chunks[chunk], sources, np.array([*own, *theirs, leaves.count[leaf, 0]], np.int64))


def portraits(job: Sitting, access: Access) -> Portraits | None:
    if not job.runs.size:
        return None
    fingerprints = [source.fingerprint(access) for source in (job.source, *job.coarsest_sources.values())]
    key = f"portraits {_METHOD_VERSION} {fingerprints} {hashlib.sha256(job.runs.tobytes()).hexdigest()}"
    if (path := access.cache.find(key)) and (arrays := cache_entry.load(path)):
        return Portraits(**arrays)
    offset, count = job.runs[:2]
    rays, decoded = _rays(job, access), _readable(job.source, access)
    found = Portraits(portray(decoded.chunk(), decoded.bounds, offset, count, rays), rays.grain)
    access.cache.store(key, lambda file: cache_entry.write(file, {}, vars(found)))
    return found


def stored_analysis(scene: Scene, access: Access) -> Measured | None:
    path = access.cache.find(_analysis_key(scene))
    return Measured(**arrays) if path and (arrays := cache_entry.load(path)) else None


def store_analysis(scene: Scene, measured: Measured, access: Access) -> bool:
    return bool(
        access.cache.store(_analysis_key(scene), lambda file: cache_entry.write(file, {}, vars(measured)))
    )


def _analysis_key(scene: Scene) -> str:
    return f"analysis {_METHOD_VERSION} {scene.fingerprint}"


def _rays(job: Sitting, access: Access) -> Rays:
    chunk, offset, count, finest = job.runs[2:]
    counts = ray_counts(finest)
    rank, run = expand_ranges(np.zeros_like(counts), counts)
    through, direction, grain = (
        np.zeros((len(run), 3)),
        np.zeros_like(rank),
        np.zeros(len(counts), np.float32),
    )
    for number, source in job.coarsest_sources.items():
        own = chunk == number
        rays = aim_rays(_readable(source, access).chunk(), offset[own], count[own], finest[own])
        through[own[run]], direction[own[run]], grain[own] = rays.through, rays.direction, rays.grain
    return Rays(through, run, direction, grain)


def _readable(source: ChunkSource, access: Access) -> Decoded:
    """With its bulk mapped, so that it survives the cache entry."""
    try:
        return decode(source, access).mapped()
    except (OSError, ValueError):
        return decode(source, access, in_memory=True)

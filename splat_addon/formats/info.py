"""Facts about a scene as plain values, and a check of all that it refers to."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from ..core.asset import UNBOUNDED, Asset, Leaves, ReadOptions
from ..core.errors import SplatError
from .sog.source import SogSource


def summarise(asset: Asset) -> dict[str, Any]:
    """What is known without decoding anything, ready for JSON."""
    facts: dict[str, Any] = {"name": asset.name, "format": asset.format, "chunks": len(asset.chunks)}
    layout = asset.layout
    if isinstance(layout, Leaves):
        per_level = layout.count.sum(axis=0, dtype=np.int64).tolist()
        facts |= {
            "splats": per_level[0],
            "levels": len(per_level),
            "splats_per_level": per_level,
            "leaves": len(layout.count),
            "bounds": _bounds(layout),
            "lod_errors": layout.errors is not None and len(per_level) > 1,
            "lod_errors_problem": layout.errors_problem or None,
        }
    else:
        facts |= {"rows": layout.count, "chunk_rows": layout.chunk_rows}
    facts["environment"] = None
    if environment := asset.environment:
        name = asset.chunks[environment.chunk].name
        facts["environment"] = {"name": name, "splats": environment.count, "named": environment.named}
    return facts


def check_chunks(asset: Asset, options: ReadOptions) -> Iterator[list[str]]:
    """Decode each chunk in turn, and yield its problems."""
    for source in asset.chunks:
        if isinstance(source, SogSource):
            yield source.problems(options)
            continue
        try:
            source.load(options)
        except SplatError as error:
            yield [str(error)]
        else:
            yield []


def _bounds(leaves: Leaves) -> dict[str, list[float]] | None:
    if not len(leaves.low) or leaves.high.max() >= UNBOUNDED:
        return None
    return {"min": leaves.low.min(axis=0).tolist(), "max": leaves.high.max(axis=0).tolist()}

"""Manifests of any size whose chunks repeat."""

import json
import math
import shutil
from pathlib import Path

import numpy as np

from .common import SAMPLE

LEVELS = 10


def write_manifest(folder: Path, leaves: int) -> Path:
    """A square city of leaves, 10 units each. Every run lies in one of the sample's chunks."""
    source = SAMPLE.parent / json.loads(SAMPLE.read_text())["filenames"][0]
    shutil.copytree(source.parent, folder / "chunk", dirs_exist_ok=True)
    rows = json.loads(source.read_text())["count"]
    random, side = np.random.default_rng(0), math.isqrt(leaves - 1) + 1
    nodes = []
    for index in range(leaves):
        x, z = 10 * (index % side - side / 2), 10 * (index // side - side / 2)
        finest = int(random.integers(rows // 4, rows))
        counts = [max(1, finest >> level) for level in range(LEVELS)]
        nodes.append(
            {
                "bound": {"min": [x, -10, z], "max": [x + 10, 0, z + 10]},
                "lods": {str(n): {"file": n, "offset": 0, "count": count} for n, count in enumerate(counts)},
                "errors": np.cumsum([0, *random.uniform(0.5, 1.5, LEVELS - 1)]).round(3).tolist(),
            }
        )
    while len(nodes) > 1:
        nodes = [_parent(nodes[first : first + 2]) for first in range(0, len(nodes), 2)]
    manifest = {
        "lodLevels": LEVELS,
        "lodErrors": True,
        "filenames": ["chunk/meta.json"] * LEVELS,
        "tree": nodes[0],
    }
    (folder / "lod-meta.json").write_text(json.dumps(manifest))
    return folder / "lod-meta.json"


def _parent(children: list[dict]) -> dict:
    ends = {end: pick(zip(*(c["bound"][end] for c in children), strict=True)) for end, pick in _PICKS.items()}
    return {"bound": ends, "children": children}


_PICKS = {"min": lambda axes: [min(a) for a in axes], "max": lambda axes: [max(a) for a in axes]}

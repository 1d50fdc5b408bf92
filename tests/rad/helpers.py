from dataclasses import fields

import numpy as np

from splat_addon.core.asset import ReadOptions
from splat_addon.core.chunk import Splats, unpack
from splat_addon.core.view import Projection
from splat_addon.formats.opening import open_asset

SH_C0 = 0.28209479177387814


def load(path):
    """The scene and all its chunks."""
    scene = open_asset(str(path), ReadOptions())
    return scene, [source.load(ReadOptions()) for source in scene.chunks]


def load_links(path):
    scene, chunks = load(path)
    return scene, {number: chunk.links for number, chunk in enumerate(chunks)}


def load_rows(path):
    """Every row, as the packed form gives it back."""
    _, chunks = load(path)
    parts = [unpack(chunk, np.arange(chunk.coding.count), chunks[0]) for chunk in chunks]
    return Splats(
        *(np.concatenate([getattr(part, field.name) for part in parts]) for field in fields(Splats))
    )


def rows_of(spans, scene):
    span, bit = np.nonzero(spans.mask[:, None] >> np.arange(64, dtype=np.uint64) & np.uint64(1))
    return spans.chunk[span] * scene.layout.chunk_rows + spans.page[span] * 64 + bit


def pages_of(spans):
    return set(zip(spans.chunk.tolist(), spans.page.tolist(), strict=True))


def degrees_between(a, b):
    a, b = a.astype(float), b.astype(float)
    cosine = np.abs(np.sum(a * b, axis=1)) / np.linalg.norm(a, axis=1) / np.linalg.norm(b, axis=1)
    return np.degrees(2 * np.arccos(cosine.clip(0, 1)))


def spark_weigher(view, opacity_power=0):
    """Spark's priority, with no culling: a row's size in pixels, less away from the view's axis."""

    def weigh(shape):
        point = view.world_to_camera[:3, :3] @ shape[:3] + view.world_to_camera[:3, 3:]
        distance = np.linalg.norm(point, axis=0)
        pixels = shape[3] * max(view.focal) * np.maximum(shape[6], 0.05) ** opacity_power
        if view.projection != Projection.ORTHOGRAPHIC:
            pixels = pixels / distance
        if view.projection == Projection.PERSPECTIVE:
            pixels *= np.interp(-point[2] / distance, (0, 0.5, 0.5**0.5), (0.2, 0.4, 1))
        return pixels.astype(np.float32), np.ones(len(pixels), bool)

    return weigh

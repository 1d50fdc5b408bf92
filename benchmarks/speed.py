"""Our times beside a peer's, measured in one run."""

import io
import json
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image

from splat_addon.core.asset import ReadOptions
from splat_addon.core.chunk_index import page_bounds
from splat_addon.core.placement import Placement
from splat_addon.core.quality import ALLOCATORS, Quality

from . import budgets, common, cycles_frame, peers, viewport_frames, window
from .common import resident_splats
from .selecting import selection
from .synthetic import LEVELS, write_manifest


def _decode_images(images: list[bytes]) -> None:
    for image in images:
        Image.open(io.BytesIO(image)).load()


def decoding() -> None:
    common.print_head(["chunk", "splats", "Pillow (ms)", "to the packed form", "with its pages' bounds"])
    for name in ("breig-0", "playbot-0", "garden-0"):
        manifest = common.scene_path(common.references()[name])
        source = common.opened(manifest).chunks[0]
        folder = (manifest.parent / json.loads(manifest.read_text())["filenames"][0]).parent
        images = [path.read_bytes() for path in folder.glob("*.webp")]
        pillow = common.median_seconds(partial(_decode_images, images), 9)
        packed = common.median_seconds(partial(source.load, ReadOptions()), 9)
        bounds = common.median_seconds(partial(page_bounds, chunk := source.load(ReadOptions())), 9)
        ratios = (f"{packed / pillow:.2f}x", f"{(packed + bounds) / pillow:.2f}x")
        common.print_row(name.rpartition("-")[0], f"{chunk.coding.count:,}", f"{1000 * pillow:.0f}", *ratios)


def selecting() -> None:
    leaves = 4096
    with tempfile.TemporaryDirectory() as folder:
        scene = common.opened(write_manifest(Path(folder), leaves))
    argsort = common.median_seconds(
        partial(np.argsort, np.random.default_rng(0).random(leaves * (LEVELS - 1))), 201
    )
    common.print_head(["allocator", "ms", f"times np.argsort ({1000 * argsort:.2f} ms)"])
    for allocator in ALLOCATORS:
        seconds = common.median_seconds(selection(scene, allocator), 201)
        common.print_row(allocator, f"{1000 * seconds:.2f}", f"{seconds / argsort:.1f}")


def bytes_per_splat() -> None:
    reference = common.references()["breig-3"]
    with common.running_engine() as engine:
        placements = [Placement(engine.open(str(common.scene_path(reference))))]
        engine.render(placements, common.view_of(reference), Quality())
        resident, uses = resident_splats(engine), +engine.budget.by_use
    parts = ", ".join(f"{use} {size / resident:.1f}" for use, size in uses.items())
    print(f"breig, {resident:,} resident splats: {uses.total() / resident:.1f} bytes each ({parts})")


PARTS = {
    "decoding": decoding,
    "selecting": selecting,
    "bytes": bytes_per_splat,
    "python": viewport_frames.python_share,
    "viewport": viewport_frames.frame_times,
    "budgets": budgets.against_full_detail,
    "window": window.redraw_times,
    "cycles": cycles_frame.against_release,
    "frames": peers.frames,
    "track": peers.track,
    "native": peers.native,
}

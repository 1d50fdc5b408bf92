"""Exporting and reading back, without Blender."""

import numpy as np

from splat_addon.core.asset import ReadOptions
from splat_addon.core.chunk import Splats, unpack
from splat_addon.core.tile_tree import TileTree
from splat_addon.exporting.export import Export
from splat_addon.exporting.gathering import Item
from splat_addon.formats.flat.scan import FlatFile
from splat_addon.formats.opening import open_asset
from splat_addon.streaming.jobs import JobPool
from splat_addon.streaming.tile_walk import finest_tiles
from splat_addon.streaming.traits import finest_rows
from tests.flat.helpers import read_all

ENDINGS = (".ply", ".compressed.ply", ".spz", ".sog", "/lod-meta.json", ".glb")


def start(items, path, in_use=()):
    items = [each if isinstance(each, Item) else Item(str(each), np.eye(4)) for each in items]
    return Export(items, str(path), None, in_use, ReadOptions(), JobPool())


def export(items, path, in_use=()):
    (work := start(items, path, in_use)).finish(lambda _: None)
    return work


def finest(path):
    """The splats of any file, at full detail."""
    asset, options = open_asset(str(path), ReadOptions()), ReadOptions()
    if isinstance(asset, FlatFile):
        return read_all(path, options)
    if isinstance(asset.layout, TileTree):
        tiles = [asset.chunks[tile].load(options) for tile in finest_tiles(asset, options)]
        return Splats.join([unpack(chunk, np.arange(chunk.coding.count)) for chunk in tiles])
    chunks = [source.load(options) for source in asset.chunks]
    return Splats.join(
        [unpack(chunk, finest_rows(asset, number, chunk)) for number, chunk in enumerate(chunks)]
    )

"""Tiles as a branch of `core.tile_tree`, and the explicit tiles of one tileset file."""

import json
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ...core import limits
from ...core.arrays import Array
from ...core.errors import SplatError, quoted
from ...core.placement import file_to_world
from ...core.tile_tree import Links
from ..documents import Fields, real_number
from . import volumes
from .volumes import Volume

_KNOWN_EXTENSIONS = ("3DTILES_content_gltf", "KHR_", "3DTILES_metadata", "3DTILES_multiple_contents")
_MOST_LEVELS = 48
_IDENTITY = np.eye(4)
_TURNS = {"Y": file_to_world("+Y"), "Z": _IDENTITY, "X": file_to_world("+X")}


class Tile(NamedTuple):
    kind: Volume
    volume: list[float]
    matrix: Array  # from its own frame to file coordinates
    error: float  # in its own frame
    adds: bool
    child_count: int
    # For JSON. "uris" of its contents and their "up" axis; or a "tiling" with a "place" in it.
    recipe: dict[str, Any]


@dataclass(frozen=True)
class Inherited:
    """What a branch takes from the tile whose content it is."""

    matrix: Array
    adds: bool
    from_ecef: Array


def as_links(name: str, tiles: list[Tile], from_ecef: Array) -> Links:
    kinds, numbers, matrices, errors, adds, counts = map(np.array, list(zip(*tiles, strict=True))[:6])
    if not np.abs(matrices).max() < volumes.LARGEST:
        raise SplatError(f"{name}: a tile's transform is far too large")
    middle, half = volumes.boxes(kinds, numbers, matrices, from_ecef)
    texts = [json.dumps(tile.recipe).encode() for tile in tiles]
    return {
        "middle": middle,
        "half": half,
        "error": errors * np.linalg.norm(matrices[:, :3, :3], axis=1).max(axis=1),
        "adds": adds,
        "has_content": np.array([bool(tile.recipe) for tile in tiles]),
        "child_count": counts.astype(np.int64),
        "matrix": matrices,
        "recipes": np.frombuffer(b"".join(texts), np.uint8),
        "recipe_starts": np.cumsum([0, *map(len, texts)]),
    }


def recipe_of(links: Links, tile: int) -> str:
    return links["recipes"][slice(*links["recipe_starts"][tile : tile + 2])].tobytes().decode()


def turn_of(recipe: dict[str, Any]) -> Array:
    """From a glTF's axes to its tile's."""
    return _TURNS[recipe["up"]]


def transform_of(tile: Fields) -> Array:
    if not tile.has("transform"):
        return _IDENTITY
    matrix = np.reshape(volumes.finite_numbers(tile, "transform", 16), (4, 4)).T
    if np.abs(matrix[3] - _IDENTITY[3]).max() > 1e-9:
        raise tile.error("transform", "is not affine: its numbers must be given column by column")
    return matrix


def explicit_tiles(tileset: Fields, inherited: Inherited) -> list[Tile]:
    for name in tileset.texts("extensionsRequired") if tileset.has("extensionsRequired") else ():
        if not name.startswith(_KNOWN_EXTENSIONS):
            raise SplatError(f"{tileset.file}: it needs the extension {quoted(name)}, which cannot be read")
    up = _up_axis(tileset)
    tiles, waiting = list[Tile](), [(tileset.child("root"), inherited.matrix, inherited.adds, 0)]
    for tile, matrix, adds, depth in waiting:
        if depth > limits.TREE_DEPTH:
            raise SplatError(
                f"{tile.file}: its tiles are nested deeper than the limit of {limits.TREE_DEPTH}"
            )
        matrix = matrix @ transform_of(tile) if tile.has("transform") else matrix
        if tile.has("refine"):
            if tile.text("refine").upper() not in ("ADD", "REPLACE"):
                raise tile.wrong("refine", '"ADD" or "REPLACE"')
            adds = tile.text("refine").upper() == "ADD"
        error = real_number(tile.values.get("geometricError"))
        if error is None or not error >= 0:
            raise tile.wrong("geometricError", "a number, 0 or more")
        error, (kind, volume), uris = min(error, volumes.LARGEST), volumes.read_volume(tile), _uris(tile)
        children = list(tile.children("children")) if tile.has("children") else []
        recipe: dict[str, Any] = {"uris": uris, "up": up} if uris else {}
        if tile.has("implicitTiling"):
            if children:
                raise tile.error("children", "cannot be given beside implicitTiling")
            tiling = _tiling(tile.child("implicitTiling")) | {"kind": kind, "volume": volume, "error": error}
            recipe = {"tiling": tiling | {"uris": uris, "up": up}, "place": [0, 0, 0, 0]}
        elif tile.has("extensions") and tile.child("extensions").has("3DTILES_implicit_tiling"):
            raise tile.error("extensions", "has the implicit tiling of 3D Tiles 1.0: upgrade it to 1.1")
        tiles.append(Tile(kind, volume, matrix, error, adds, len(children), recipe))
        waiting += [(child, matrix, adds, depth + 1) for child in children]
    return tiles


def _up_axis(tileset: Fields) -> str:
    asset = tileset.child("asset")
    if not asset.text("version").startswith(("0.", "1.")):
        raise asset.error("version", f"{quoted(asset.text('version'))} is unknown; 3D Tiles 1 can be read")
    if (up := asset.text("gltfUpAxis").upper() if asset.has("gltfUpAxis") else "Y") not in _TURNS:
        raise asset.wrong("gltfUpAxis", '"X", "Y" or "Z"')
    return up


def _uris(tile: Fields) -> list[str]:
    if tile.has("extensions") and tile.child("extensions").has("3DTILES_multiple_contents"):
        tile = tile.child("extensions").child("3DTILES_multiple_contents")
    contents = [tile.child("content")] if tile.has("content") else []
    contents += tile.children("contents") if tile.has("contents") else ()
    if len(contents) > limits.TILE_CONTENTS:
        raise tile.error("contents", f"has more than the limit of {limits.TILE_CONTENTS}")
    return [each.text("url" if each.has("url") and not each.has("uri") else "uri") for each in contents]


def _tiling(fields: Fields) -> dict[str, Any]:
    if not (axes := {"OCTREE": 3, "QUADTREE": 2}.get(fields.text("subdivisionScheme"))):
        raise fields.wrong("subdivisionScheme", '"OCTREE" or "QUADTREE"')
    levels = {key: fields.integer(key, _MOST_LEVELS) for key in ("availableLevels", "subtreeLevels")}
    if empty := next((key for key, count in levels.items() if not count), None):
        raise fields.wrong(empty, "1 or more")
    return {"axes": axes, "subtrees": fields.child("subtrees").text("uri"), **levels}

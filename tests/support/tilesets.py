"""Small 3D Tiles for tests. It shares no code with the reader."""

import json
import struct
from itertools import product

import numpy as np

from tests.flat.helpers import exact, glb, gltf_parts
from tests.support.sog_writer import join
from tests.support.worlds import patch

# From +Z up to glTF's +Y up, column by column.
_TO_GLTF = [1, 0, 0, 0, 0, 0, -1, 0, 0, 1, 0, 0, 0, 0, 0, 1]


def write_glb(path, splats):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(glb(*gltf_parts(exact(splats), matrix=_TO_GLTF)))


def box(middle, half):
    return {"box": [*map(float, middle), *np.diag(np.broadcast_to(half, 3) * 1.0).ravel().tolist()]}


def tile(volume, uri=None, children=(), error=None, **more):
    error = 0.1 * bool(children) if error is None else error
    described = {"boundingVolume": volume, "geometricError": error, **more}
    return (
        described
        | ({"content": {"uri": uri}} if uri else {})
        | ({"children": list(children)} if children else {})
    )


def write_tileset(path, root, **more):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(
        json.dumps(
            {"asset": {"version": "1.1"}, "geometricError": 100, "root": {"refine": "REPLACE"} | root, **more}
        )
    )
    return str(path)


def level_colour(level):
    return np.eye(3)[level % 3] * 0.8 + 0.1


def write_quadtree(folder, levels=3, side=16, width=8.0, is_coloured=False, **more):
    """An opaque square that faces +Z, with `side` squared splats a tile. Gives its finest splats too."""
    finest = []

    def written(level, x, y):
        own = width / 2**level
        middle = ((x + 0.5) * own - width / 2, (y + 0.5) * own - width / 2, 0)
        splats = patch(
            middle, side, own, level_colour(level) if is_coloured else None, 1000 * level + 30 * x + y
        )
        write_glb(folder / (uri := f"{level}/{x}-{y}.glb"), splats)
        below = product((2 * x, 2 * x + 1), (2 * y, 2 * y + 1)) if level + 1 < levels else ()
        children = [written(level + 1, *place) for place in below]
        finest.extend([splats] * (not children))
        return tile(box(middle, (own / 2, own / 2, 0.01)), uri, children, own / side * bool(children))

    return write_tileset(folder / "tileset.json", written(0, 0, 0) | more), join(finest)


def subtree(tiles=1, contents=1, subtrees=0):
    """Each is a constant, or a list of bits."""
    views, binary, described = [], b"", []
    for bits in (tiles, contents, subtrees):
        described.append({"constant": bits} if isinstance(bits, int) else {"bitstream": len(views)})
        if not isinstance(bits, int):
            packed = np.packbits(bits, bitorder="little").tobytes()
            views.append({"buffer": 0, "byteOffset": len(binary), "byteLength": len(packed)})
            binary += packed + bytes(-len(packed) % 8)
    names = ("tileAvailability", "contentAvailability", "childSubtreeAvailability")
    document = dict(zip(names, (described[0], described[1:2], described[2]), strict=True))
    text = json.dumps(document | {"bufferViews": views, "buffers": [{"byteLength": len(binary)}]}).encode()
    text += b" " * (-len(text) % 8)
    return struct.pack("<4sIQQ", b"subt", 1, len(text), len(binary)) + text + binary


def implicit_root(volume, levels, subtree_levels, error):
    tiling = {"subdivisionScheme": "QUADTREE", "availableLevels": levels, "subtreeLevels": subtree_levels}
    tiling["subtrees"] = {"uri": "subtrees/{level}-{x}-{y}.subtree"}
    return tile(volume, "{level}/{x}-{y}.glb", error=error, implicitTiling=tiling)


def on_the_globe(latitude, longitude, height):
    """East, north and up to ECEF, by the way of the reduced latitude."""
    radii, (north, east) = np.array([6378137, 6378137, 6356752.314245]), np.radians([latitude, longitude])
    up = np.array([np.cos(north) * np.cos(east), np.cos(north) * np.sin(east), np.sin(north)])
    foot, across = radii**2 * up / np.linalg.norm(radii * up), np.array([-np.sin(east), np.cos(east), 0])
    return np.vstack([np.column_stack([across, np.cross(up, across), up, foot + height * up]), (0, 0, 0, 1)])

"""Implicit tiling. A branch takes a few levels of a subtree, so that a large one is read only where needed.

A *place* is a level, and the x, y and z of a tile in it.
"""

import struct
from collections.abc import Callable
from itertools import product
from typing import Any

import numpy as np

from ...core import limits
from ...core.errors import SplatError
from ...sources import Source
from .. import documents
from ..documents import Fields
from ..flat.scan import check_size
from . import volumes
from .branches import Inherited, Tile
from .held import HeldFile
from .volumes import Volume

type Place = tuple[int, int, int, int]
type Availability = Callable[[int], bool]

# By the number of axes that are halved.
_BRANCH_LEVELS = {2: 3, 3: 2}


def filled(template: str, place: Place) -> str:
    for name, value in zip(("level", "x", "y", "z"), place, strict=True):
        template = template.replace(f"{{{name}}}", str(value))
    return template


def subtree_place(tiling: dict[str, Any], place: Place) -> Place:
    below = place[0] % tiling["subtreeLevels"]
    return place[0] - below, place[1] >> below, place[2] >> below, place[3] >> below


def implicit_tiles(tiling: dict[str, Any], start: Place, file: HeldFile, inherited: Inherited) -> list[Tile]:
    """From `start` down, with the subtree that holds it. The last level's tiles lead on to other branches."""
    axes, top = tiling["axes"], subtree_place(tiling, start)[0]
    has_tile, has_contents, has_subtree = _availabilities(file, len(tiling["uris"]))
    end = min(start[0] + _BRANCH_LEVELS[axes], top + tiling["subtreeLevels"])

    def bit_of(place: Place) -> int:
        """Among the subtree's tiles or, below them, among its child subtrees."""
        below = place[0] - top
        along = sum((place[1 + a] >> n & 1) << n * axes + a for n in range(below) for a in range(axes))
        return along + ((1 << axes * below) - 1) // ((1 << axes) - 1) * (below < tiling["subtreeLevels"])

    places, counts, recipes = [start], [], []
    for place in places:
        level, x, y, z = place
        recipe: dict[str, Any] = {"tiling": tiling, "place": place}
        children = []
        if level < end:
            templates = zip(tiling["uris"], has_contents, strict=True)
            uris = [filled(template, place) for template, has in templates if has(bit_of(place))]
            recipe = {"uris": uris, "up": tiling["up"]} if uris else {}
        if level < min(end, tiling["availableLevels"] - 1):
            is_there = has_subtree if level + 1 == top + tiling["subtreeLevels"] else has_tile
            steps = product(range(axes - 1), (0, 1), (0, 1))
            children = [(level + 1, 2 * x + i, 2 * y + j, 2 * z + k) for k, j, i in steps]
            children = [child for child in children if is_there(bit_of(child))]
        places += children
        counts.append(len(children))
        recipes.append(recipe)

    kind, table = Volume(tiling["kind"]), np.array(places, float)
    shares = 0.5 ** (table[:, :1] * (np.arange(3) < axes))
    parts = volumes.subdivided(kind, tiling["volume"], table[:, 1:] * shares, shares).tolist()
    return [
        Tile(kind, part, inherited.matrix, tiling["error"] * share, inherited.adds, count, recipe)
        for part, share, count, recipe in zip(parts, shares[:, 0], counts, recipes, strict=True)
    ]


def _availabilities(file: HeldFile, contents: int) -> tuple[Availability, list[Availability], Availability]:
    text, binary = file.data, b""
    if text.startswith(b"subt"):
        check_size(file.name, len(text), 24)
        version, text_bytes, binary_bytes = struct.unpack_from("<IQQ", text, 4)
        if version != 1:
            raise SplatError(f"{file.name}: subtree version {version} cannot be read")
        check_size(file.name, len(text), 24 + text_bytes + binary_bytes)
        text, binary = text[24 : 24 + text_bytes], text[24 + text_bytes :]
    subtree = documents.parse(file.name, text)

    def entry(kind: str, owner: Fields, key: str) -> Fields:
        if (number := owner.integer(key)) >= len(entries := list(subtree.children(kind))):
            raise owner.error(key, f"names an entry that {kind} lacks")
        return entries[number]

    def availability(fields: Fields) -> Availability:
        if fields.has("constant"):
            constant = bool(fields.integer("constant", 1))
            return lambda _: constant
        view = entry("bufferViews", fields, "bitstream")
        buffer, first = (
            entry("buffers", view, "buffer"),
            view.integer("byteOffset") if view.has("byteOffset") else 0,
        )
        held: Source | None = file.linked(buffer.text("uri")) if buffer.has("uri") else None
        bits = (held.read(file.options, limits.TILE_BYTES) if held else binary)[first:][
            : view.integer("byteLength")
        ]

        def is_set(bit: int) -> bool:
            if bit >> 3 >= len(bits):
                raise fields.error("bitstream", "is too short for the subtree's levels")
            return bool(bits[bit >> 3] >> (bit & 7) & 1)

        return is_set

    stated = list(subtree.children("contentAvailability")) if subtree.has("contentAvailability") else []
    absent: list[Availability] = [lambda _: False] * contents
    return (
        availability(subtree.child("tileAvailability")),
        [*map(availability, stated[:contents]), *absent][:contents],
        availability(subtree.child("childSubtreeAvailability")),
    )

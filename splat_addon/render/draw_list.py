"""What to draw, in the form that the shaders read (shaders/spans.glsl, shaders/splat.glsl)."""

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass

import numpy as np

from ..core.arrays import Array
from ..core.chunk import PALETTE_ENTRY_BYTES, Coding, Model
from ..core.color_space import blends_linear
from ..core.gamut import srgb_to_linear
from ..core.placement import Crop, Placement
from ..core.spans import Spans
from ..core.view import View
from ..streaming.sizes import TABLE_TEXELS, placement_texels

# The centre of a crop that contains nothing: no splat lies this far out.
_NOWHERE = 1e18
_LEVEL_COLOURS = np.array(
    [
        (230, 60, 50),
        (245, 150, 40),
        (240, 225, 60),
        (90, 200, 80),
        (50, 200, 210),
        (60, 110, 235),
        (150, 85, 225),
        (235, 110, 200),
    ],
    np.uint32,
)


@dataclass(frozen=True)
class Table:
    """One chunk's look-up tables."""

    coding: Coding
    palette_coding: Coding  # its own, unless another chunk holds the palette


@dataclass(frozen=True)
class ResidentSpans:
    """One placement's spans and where their data lies."""

    placement: Placement
    spans: Spans
    slot: Array
    table: Array  # index into the list's tables
    directory: Array  # where the span's palette starts in the list's directory
    marks: Array | None = None  # where its marks do, if its placement has any


class DrawList:
    """Independent of the camera, so it serves until the selection changes."""

    def __init__(self, parts: Sequence[ResidentSpans], tables: Sequence[Table], directory: Array) -> None:
        self.placements = [part.placement for part in parts]
        self.is_linear = blends_linear(part.placement.asset for part in parts if len(part.spans))
        self.table_texels = _table_texels(tables)
        self._span_counts = [len(part.spans) for part in parts]
        self.span_count = sum(self._span_counts)
        words = np.empty(self.span_count * 8 + len(directory), np.uint32)
        words[self.span_count * 8 :] = directory
        spans = words[: self.span_count * 8].reshape(-1, 8)
        first_span = first_texel = self.splats = 0
        for part in parts:
            own = spans[first_span : first_span + len(part.spans)]
            counts = part.spans.counts
            own[:, 0] = part.slot
            own[:, 1] = self.splats + np.cumsum(counts) - counts
            own[:, 2:4] = np.ascontiguousarray(part.spans.mask).view(np.uint32).reshape(-1, 2)
            own[:, 4] = part.table
            own[:, 5] = first_texel
            own[:, 6] = part.directory + self.span_count * 8
            own[:, 7] = _overlay_colours(part) if part.marks is None else part.marks - part.directory
            first_span += len(own)
            first_texel += placement_texels(part.placement)
            self.splats += int(counts.sum())
        self.words = words

        wanted_bands = max((p.look.sh_bands for p in self.placements), default=0)
        self.bands = min(wanted_bands, max((t.coding.sh_bands for t in tables), default=0))
        self.has_crops = any(p.crops for p in self.placements)
        self.has_spark = any(t.coding.model == Model.SPARK for t in tables)
        self.has_cores = any(p.look.opacity > 1 or p.look.points for p in self.placements) or any(
            t.coding.model != Model.SPARK and t.coding.tables[0, :, 3].max() > 1 for t in tables
        )

    @property
    def directory_words(self) -> int:
        return len(self.words) - 8 * self.span_count

    @property
    def masks(self) -> Array:
        return self.words[: 8 * self.span_count].reshape(-1, 8)[:, 2:4].copy().view(np.uint64).ravel()

    def by_placement(self) -> list["DrawList"]:
        lists, directory = [], self.words[8 * self.span_count :]
        parts = np.split(self.words[: 8 * self.span_count].reshape(-1, 8), np.cumsum(self._span_counts))
        for placement, spans in zip(self.placements, parts, strict=False):
            if len(spans):
                own, spans = copy(self), spans.copy()
                spans[:, 1] -= spans[0, 1]
                spans[:, 5] = 0
                spans[:, 6] -= 8 * (self.span_count - len(spans))
                own.placements, own._span_counts, own.span_count = [placement], [len(spans)], len(spans)
                own.words, own.splats = (
                    np.append(spans, directory),
                    int(np.bitwise_count(spans[:, 2:4]).sum()),
                )
                lists.append(own)
        return lists

    def placement_texels(self, view: View) -> Array:
        return np.concatenate([_placement_rows(p, view) for p in self.placements]).astype(np.float32)


def _table_texels(tables: Sequence[Table]) -> Array:
    texels = np.empty((len(tables), TABLE_TEXELS, 4), np.float32)
    for row, table in zip(texels, tables, strict=True):
        coding, palette = table.coding, table.palette_coding
        row[:512] = coding.tables.reshape(512, 4)
        row[256:512, 3] = palette.tables[1, :, 3]
        entry_texels = PALETTE_ENTRY_BYTES[coding.sh_bands] // 16
        row[512:516, :3] = coding.grid.anchored
        row[512:515, 3] = _rest(coding.grid.anchored[3])
        row[515, 3] = coding.rotation + 4 * coding.model
        row[516] = coding.sh_bands, palette.palette_entries, coding.palette_per_row, entry_texels
    return texels


def _rest(point: Array) -> Array:
    """What rounding to float32 leaves out. Shaders get both parts, and subtract like from like."""
    return point - point.astype(np.float32)


def _placement_rows(placement: Placement, view: View) -> Array:
    # Composed in float64, so a scene and a camera that are far from the origin together lose nothing.
    to_camera = view.world_to_camera @ placement.matrix
    to_file = np.linalg.inv(to_camera)
    eye, look = to_file[:3, 3], placement.look
    grade = look.grade.matrix(placement.asset.is_linear)
    rows = [
        *np.column_stack([to_camera[:3, :3] * ((1,), (1,), (-1,)), eye]),
        (*_rest(eye), placement.stretch),
        (*grade[:, 3], look.opacity),
        (look.splat_size, look.sh_bands, look.points, 2 if placement.marks else look.overlay != "none"),
        (len(placement.crops), *-to_file[:3, 2]),
        *grade,
    ]
    for crop in placement.crops:
        rows += _crop_rows(crop, placement)
    return np.array(rows, np.float64)


def _crop_rows(crop: Crop, placement: Placement) -> list[Array]:
    centre = np.linalg.solve(placement.matrix, crop.matrix[:, 3])[:3]
    linear = crop.from_file(placement)[:3, :3]
    if not linear.any():
        linear, centre = np.eye(3), np.full(3, _NOWHERE)
    return [
        *np.column_stack([linear, centre]),
        np.append(_rest(centre), crop.ellipsoid + 2 * crop.keep_inside),
    ]


def _overlay_colours(part: ResidentSpans) -> Array | int:
    match part.placement.look.overlay:
        case "level":
            rgb = _LEVEL_COLOURS[part.spans.level % len(_LEVEL_COLOURS)]
        case "error":
            heat = np.clip(part.spans.error, 0, 1)[:, None]
            rgb = (255 * np.clip(1.5 - np.abs(3 * heat + 0.5 - (3, 2, 1)), 0, 1)).astype(np.uint32)
        case _:
            return 0
    if part.placement.asset.is_linear:
        rgb = (255 * srgb_to_linear(rgb / 255)).astype(np.uint32)
    return rgb[:, 0] | rgb[:, 1] << 8 | rgb[:, 2] << 16

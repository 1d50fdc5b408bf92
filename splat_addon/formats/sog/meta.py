"""A SOG's meta.json, checked and brought to one form for all three versions."""

import math
from dataclasses import dataclass

import numpy as np

from ...core import limits
from ...core.arrays import Array
from ...core.asset import UNBOUNDED
from ...core.chunk import SH_C0, Model, PositionGrid, Rotation
from ...core.errors import quoted
from ..documents import Fields, real_number, whole_number

_BYTES = np.arange(256.0)
# Anything larger overflows once it is squared or blended, so it counts as not finite.
_LARGEST_LOG_SCALE = math.log(1e12)
_LARGEST_COLOUR = 1e4
# No 32-bit float has a larger logarithm.
_LARGEST_LOG_POSITION = 88.73
_MODELS = {"default": Model.STANDARD, "2dgs": Model.STANDARD, "antialiased": Model.ANTIALIASED}


@dataclass(frozen=True)
class Meta:
    name: str
    version: int
    count: int
    model: str | None  # None when the file does not say
    grid: PositionGrid
    # float64, laid out as `Coding.tables`, with NaN for every unusable entry.
    tables: Array
    # Low and high position bytes, rotations, scales, colours; then, with SH, the palette and the labels.
    images: tuple[str, ...]
    palette_entries: int | None

    @property
    def rotation(self) -> Rotation:
        return Rotation.ROTATION_VECTOR if self.version == 3 else Rotation.SMALLEST_THREE

    def bounds(self) -> tuple[Array, Array]:
        """A box that covers every splat to one standard deviation."""
        reach = np.nan_to_num(self.tables[0, :, :3]).max()
        low, high = self.grid.positions(np.array([[0], [65535]]))
        return np.clip(low - reach, -UNBOUNDED, UNBOUNDED), np.clip(high + reach, -UNBOUNDED, UNBOUNDED)


def read_meta(fields: Fields) -> Meta:
    version = fields.integer("version") if fields.has("version") else 1
    if version not in (1, 2, 3):
        raise fields.error("version", f"{quoted(version)} is unknown; SOG versions 1 to 3 can be read")
    count = _shape_count(fields) if version == 1 else fields.integer("count", limits.IMAGE_PIXELS)
    model = read_model(fields)
    if count == 0:
        # Writers leave the ranges and codebooks of an empty file null.
        grid = PositionGrid((0.0, 0.0, 0.0), (0.0, 0.0, 0.0))
        return Meta(fields.file, version, 0, model, grid, np.zeros((2, 256, 4)), (), None)

    images = _files(fields, "means", 2)
    for key in ("quats", "scales", "sh0"):
        images += _files(fields, key, 1)
    palette_entries = None
    if fields.has("shN"):
        images += _files(fields, "shN", 2)
        if fields.child("shN").has("count"):
            palette_entries = fields.child("shN").integer("count", limits.PALETTE_ENTRIES) or None
    grid = _grid(fields.child("means"))
    return Meta(fields.file, version, count, model, grid, _tables(fields, version), images, palette_entries)


def model_named(name: str) -> tuple[Model, str]:
    """With a warning, if it is a later one than these. The format's makers draw those as the default too."""
    if name in _MODELS:
        return _MODELS[name], ""
    return Model.STANDARD, f"its model {quoted(name)} is unknown, and is drawn as the default one"


def read_model(fields: Fields) -> str | None:
    if fields.has("model"):
        return fields.text("model")[: limits.NAME_CHARACTERS]
    if fields.has("antialias") and not isinstance(fields.values["antialias"], bool):
        raise fields.wrong("antialias", "true or false")
    return "antialiased" if fields.values.get("antialias") else None


def _shape_count(fields: Fields) -> int:
    means = fields.child("means")
    if "shape" not in means.values and fields.has("count"):
        raise fields.error("version", "is missing")
    shape = means.items("shape")
    count = whole_number(shape[0]) if shape else None
    if count is None or not 0 <= count <= limits.IMAGE_PIXELS:
        raise means.error("shape", f"must start with a count within the limit of {limits.IMAGE_PIXELS:,}")
    return count


def _files(fields: Fields, key: str, wanted: int) -> tuple[str, ...]:
    group = fields.child(key)
    files = group.texts("files")
    if len(files) != wanted:
        raise group.error("files", f"must name {wanted} image{'s' * (wanted > 1)}, not {len(files)}")
    return tuple(files)


def _range(group: Fields, width: int) -> tuple[Array, Array]:
    """`mins` and `maxs`: lists of `width` numbers, or bare numbers when it is 1."""
    ends = []
    for key in ("mins", "maxs"):
        numbers = group.numbers(key) if width > 1 else [real_number(group.values.get(key))]
        end = np.array(numbers, dtype=float)
        if len(end) != width or not (np.abs(end) < 1e30).all():
            raise group.error(key, f"must be {width} finite number{'s' * (width > 1)}")
        ends.append(end)
    if (ends[0] > ends[1]).any():
        raise group.error("mins", "is above maxs: the bounds are inverted")
    return ends[0], ends[1]


def _grid(means: Fields) -> PositionGrid:
    low, high = _range(means, 3)
    if max(-low.min(), high.max()) > _LARGEST_LOG_POSITION:
        raise means.error("mins", "and maxs stand for positions that are not finite")
    return PositionGrid(tuple(low.tolist()), tuple(((high - low) / 65535).tolist()))


def _ramp(group: Fields, width: int) -> Array:
    low, high = _range(group, width)
    return low + (high - low) * _BYTES[:, None] / 255


def _codebook(group: Fields) -> Array:
    numbers = group.numbers("codebook")
    if len(numbers) > 256:
        raise group.error("codebook", f"must have 256 entries, not {len(numbers)}")
    if not any(map(math.isfinite, numbers)):
        raise group.error("codebook", "holds no finite number; the source had infinite or NaN values")
    if len(numbers) > 1 and group.values["codebook"][0] is None:
        # The makers' engine extrapolates this entry, which an old writer left out.
        numbers[0] = numbers[1] + (numbers[1] - numbers[-1]) / 255
    return np.array(numbers + [math.nan] * (256 - len(numbers)))[:, None]


def _tables(fields: Fields, version: int) -> Array:
    sh = np.zeros((256, 1))
    if version == 1:
        log_scale = _ramp(fields.child("scales"), 3)
        colour = _ramp(fields.child("sh0"), 4)
        f_dc, opacity = colour[:, :3], 0.5 + 0.5 * np.tanh(colour[:, 3] / 2)
        if fields.has("shN"):
            sh = _ramp(fields.child("shN"), 1)
    else:
        log_scale, f_dc = _codebook(fields.child("scales")), _codebook(fields.child("sh0"))
        opacity = _BYTES / 255 if version == 2 else (_BYTES / 204) ** 2
        if fields.has("shN"):
            sh = _codebook(fields.child("shN"))

    tables = np.empty((2, 256, 4))
    usable = np.isfinite(log_scale) & (log_scale < _LARGEST_LOG_SCALE)
    tables[0, :, :3] = np.exp(np.where(usable, log_scale, np.nan))
    tables[0, :, 3] = opacity
    tables[1, :, :3] = 0.5 + SH_C0 * np.where(np.abs(f_dc) < _LARGEST_COLOUR, f_dc, np.nan)
    tables[1, :, 3:] = np.where(np.abs(sh) < _LARGEST_COLOUR, sh, np.nan)
    return tables

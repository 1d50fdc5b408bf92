"""A chunk's rows with exactly the values that the file gives them, and their checked child links."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...core.arrays import Array
from ...core.asset import UNBOUNDED
from ...core.errors import SplatError
from ...core.generations import deepest_first
from .blocks import Blocks, Coded, quaternions
from .header import Header

_SH_COMPONENTS = (9, 15, 21)
_MOST_CHILDREN = 65535
# A parent is an average, not a bounding volume. Where its descendants lie in another chunk, they are taken
# to stay within this many times its reach.
STRAY_FACTOR = 16.0
# The size of a parent that cannot be drawn: it is refined as soon as it is reached.
_BOUNDLESS = 1e18


def density(alpha: Array) -> Array:
    """Spark's D for an alpha above 1, and the alpha itself otherwise."""
    return np.where(alpha > 1, 4 * np.minimum(alpha, 2) - 3, alpha)


@dataclass(frozen=True)
class RadSplats:
    """Planar, as in the file: (components, rows)."""

    centre: Array
    alpha: Coded
    rgb: Coded
    scale: Coded
    orientation: Array  # see `Blocks.orientation`
    # Component 3 j + c is coefficient j of channel c. With `sh_label` this is the codebook, which only the
    # first chunk has.
    sh: Coded | None
    sh_label: Array | None
    child_count: Array
    child_start: Array

    @cached_property
    def drawn(self) -> Array:
        """False for rows with no extent, or with a value that is not a usable number."""
        scale = np.abs(self.scale.values()).max(axis=0)
        drawn = (scale > 0) & (scale < UNBOUNDED) & (np.abs(self.centre) < UNBOUNDED).all(axis=0)
        drawn &= np.isfinite(self.orientation).all(axis=0) & self.alpha.finite_rows() & self.rgb.finite_rows()
        return drawn & self.sh.finite_rows() if self.sh and self.sh_label is None else drawn


def read_splats(blocks: Blocks, header: Header, is_first: bool) -> RadSplats:
    sh, sh_label = _harmonics(blocks, header, is_first)
    child_count, child_start = _children(blocks, header)
    return RadSplats(
        centre=blocks.numbers("center", 3).values(),
        alpha=blocks.numbers("alpha", 1),
        rgb=blocks.numbers("rgb", 3),
        scale=blocks.numbers("scales", 3),
        orientation=blocks.orientation(),
        sh=sh,
        sh_label=sh_label,
        child_count=child_count,
        child_start=child_start,
    )


def join_splats(parts: Sequence[RadSplats]) -> RadSplats:
    if len(parts) == 1:
        return parts[0]
    labels = [part.sh_label for part in parts if part.sh_label is not None]
    if labels and len(labels) < len(parts):
        raise SplatError("some of its chunks use an SH codebook and others do not")
    sh = [part.sh for part in parts if part.sh]
    orientations = [part.orientation for part in parts]
    if len({orientation.dtype for orientation in orientations}) > 1:
        orientations = [quaternions(orientation)[1:] for orientation in orientations]
    return RadSplats(
        centre=np.hstack([part.centre for part in parts]),
        alpha=Coded.join([part.alpha for part in parts], axis=1),
        rgb=Coded.join([part.rgb for part in parts], axis=1),
        scale=Coded.join([part.scale for part in parts], axis=1),
        orientation=np.hstack(orientations),
        sh=Coded.join(sh, axis=1) if sh else None,
        sh_label=np.concatenate(labels) if labels else None,
        child_count=np.concatenate([part.child_count for part in parts]),
        child_start=np.concatenate([part.child_start for part in parts]),
    )


def _harmonics(blocks: Blocks, header: Header, is_first: bool) -> tuple[Coded | None, Array | None]:
    degrees = list(enumerate(_SH_COMPONENTS[: header.sh_bands], start=1))
    if not degrees:
        return None, None
    if not blocks.has("sh_label"):
        return Coded.join([blocks.numbers(f"sh{n}", components) for n, components in degrees], axis=0), None
    labels, entries = blocks.integers("sh_label"), header.codebook_entries
    codebook = None
    if is_first:
        # Spark takes the codebook's length from the chunk's rows, and the header may state another.
        parts = [blocks.numbers(f"sh{n}_code", components, entries) for n, components in degrees]
        entries = min(entries, *(part.codes.shape[1] for part in parts))
        codebook = Coded.join([Coded(part.levels, part.codes[:, :entries]) for part in parts], axis=0)
    if labels.max() >= entries:
        raise SplatError(f"{blocks.name}: sh_label {labels.max()} is past the codebook's {entries:,} entries")
    return codebook, labels


def _children(blocks: Blocks, header: Header) -> tuple[Array, Array]:
    if not header.has_tree and not blocks.has("child_count"):
        return np.zeros(blocks.rows, np.uint32), np.zeros(blocks.rows, np.uint32)
    counts = blocks.integers("child_count")
    if counts.max() > _MOST_CHILDREN:
        raise SplatError(f"{blocks.name}: a row has more than the limit of {_MOST_CHILDREN:,} children")
    if counts.any() and not header.has_tree:
        raise SplatError(f"{blocks.name}: its rows have children, but the header does not say lodTree")
    return counts, blocks.integers("child_start")


def build_links(splats: RadSplats, base: int, total_rows: int) -> dict[str, Array]:
    """`base` is the scene's row at which `splats` start."""
    rows = np.flatnonzero(splats.child_count)
    starts, counts = splats.child_start[rows].astype(np.int64), splats.child_count[rows].astype(np.int64)
    _check(rows + base, starts, counts, total_rows)
    if base == 0 and total_rows > 1 and not splats.child_count[0]:
        raise SplatError("the root row has no children, so no other row can be reached")

    drawn = splats.drawn
    centre = np.where(drawn, splats.centre, 0).astype(np.float64)
    scale = np.where(drawn, np.abs(splats.scale.values()), 0).astype(np.float64)
    alpha = np.where(drawn, splats.alpha.values()[0], 1)
    widening = 0.7 * (np.maximum(density(alpha), 1) - 1)
    size = 2 * (1 + widening) * scale.mean(axis=0)
    reach = (3 + widening) * scale.max(axis=0)
    blank = rows[~drawn[rows]]
    size[blank] = reach[blank] = _BOUNDLESS
    bound = _bounds(centre, reach, rows, starts - base, counts)
    lengths = [np.minimum(length[rows], _BOUNDLESS) for length in (size, reach, bound)]
    return {
        "first_row": np.array([base], np.int64),
        "row": rows.astype(np.uint32),
        "child_start": starts.astype(np.uint32),
        "child_count": counts.astype(np.uint16),
        "shape": np.array([*centre[:, rows], *lengths, alpha[rows].clip(0, 1)], np.float32),
    }


def _check(rows: Array, starts: Array, counts: Array, total_rows: int) -> None:
    ends = starts + counts
    if len(bad := np.flatnonzero(ends > total_rows)):
        row, end = rows[bad[0]], ends[bad[0]]
        raise SplatError(f"row {row} has a child link out of range: row {end - 1} of {total_rows}")
    # Links that only go forwards cannot form a cycle.
    if len(bad := np.flatnonzero(starts <= rows)):
        row, start = rows[bad[0]], starts[bad[0]]
        raise SplatError(f"row {row} has a child link that points backwards or forms a cycle: to row {start}")
    order = np.argsort(starts, kind="stable")
    if len(bad := np.flatnonzero(starts[order[1:]] < ends[order[:-1]])):
        first, second = order[bad[0]], order[bad[0] + 1]
        raise SplatError(f"row {starts[second]} has two parents: rows {rows[first]} and {rows[second]}")


def _bounds(centre: Array, reach: Array, rows: Array, starts: Array, counts: Array) -> Array:
    """For every row, a radius that covers its subtree: for certain where all of that is in this chunk."""
    bound = reach.copy()
    inside = np.clip(len(reach) - starts, 0, counts)
    bound[rows[inside < counts]] *= STRAY_FACTOR
    for parents, children in deepest_first(len(reach), rows, starts, inside):
        distance = np.linalg.norm(centre[:, children] - centre[:, parents], axis=0)
        np.maximum.at(bound, parents, (distance + bound[children]) * (bound[children] > 0))
    return bound

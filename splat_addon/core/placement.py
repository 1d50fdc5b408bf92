"""An asset as it stands in the world, and how it should look.

A splat file does not say which way is up. By convention it is -Y, and file (x, y, z) is then
Blender (-x, -z, -y), as in PlayCanvas's importer. Every choice is a rotation: none mirrors the scene.
"""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from .arrays import Array
from .asset import Asset, Environment
from .grading import Grade
from .rules import Rule

# The rows give Blender's x, y and z.
_ROTATIONS = {
    "-Y": ((-1, 0, 0), (0, 0, -1), (0, -1, 0)),
    "+Y": ((1, 0, 0), (0, 0, -1), (0, 1, 0)),
    "+Z": ((1, 0, 0), (0, 1, 0), (0, 0, 1)),
    "-Z": ((1, 0, 0), (0, -1, 0), (0, 0, -1)),
    "+X": ((0, 0, -1), (0, 1, 0), (1, 0, 0)),
    "-X": ((0, 0, 1), (0, 1, 0), (-1, 0, 0)),
}

UP_AXES = tuple(_ROTATIONS)


@dataclass(frozen=True, eq=False)
class Crop:
    """The cube [-1, 1]^3 or the unit ball, placed in the world. A splat's centre decides."""

    matrix: Array  # float64 (4, 4), shape to world
    ellipsoid: bool = False
    keep_inside: bool = True

    def from_file(self, placement: "Placement") -> Array:
        """File coordinates to the shape's. A shape scaled to nothing contains nothing."""
        if np.linalg.det(self.matrix) == 0:
            return np.array([(0.0, 0.0, 0.0, 2.0)] * 4)
        return np.linalg.inv(self.matrix) @ placement.matrix


@dataclass(frozen=True)
class Look:
    grade: Grade = Grade()
    opacity: float = 1.0
    splat_size: float = 1.0
    sh_bands: int = 4
    relight: float = 0.0  # the share of its colour that comes from lamps
    catches_shadows: bool = False
    points: bool = False
    overlay: str = "none"  # "none", "level" or "error"


@dataclass(frozen=True, eq=False)
class Placement:
    """Placements that hold the same `Asset` share its GPU data.

    A splat is kept when it is inside any keep-inside crop (if there is one) and in no other crop.
    """

    asset: Asset
    matrix: Array = field(default_factory=lambda: np.eye(4))  # float64, file to world
    # Tells the placements of one asset apart.
    key: Hashable = 0
    finest_level: int = 0
    coarsest_level: int = 255
    look: Look = Look()
    crops: tuple[Crop, ...] = ()
    # Also draw an environment that the manifest does not name.
    unnamed_environment: bool = False
    kept: Rule | None = None  # what its edits leave
    marks: tuple[Rule, ...] = ()  # while it is edited: the splats to show as selected, and as erased

    @property
    def rules(self) -> tuple[Rule, ...]:
        return (self.kept, *self.marks) if self.kept else self.marks

    @property
    def name(self) -> Hashable:
        """The same from one redraw to the next."""
        return self.key, self.asset

    @property
    def environment(self) -> Environment | None:
        found = self.asset.environment
        return found if found and (found.named or self.unnamed_environment) else None

    @cached_property
    def is_drawable(self) -> bool:
        """False when it is faded out, or the matrix flattens it or is not finite."""
        return bool(
            self.look.opacity > 0 and np.isfinite(self.matrix).all() and np.linalg.det(self.matrix[:3, :3])
        )

    @cached_property
    def stretch(self) -> float:
        """The most by which a splat's size in the file grows in the world."""
        return float(np.linalg.norm(self.matrix[:3, :3], 2)) * self.look.splat_size

    @property
    def content_signature(self) -> Hashable:
        """Equal for placements that can draw the same pages."""
        return (
            self.asset,
            self.finest_level,
            self.coarsest_level,
            self.unnamed_environment,
            self.look.sh_bands > 0,
        )

    @cached_property
    def selection_signature(self) -> Hashable:
        """Equal for placements that one selection serves."""
        crops = tuple((c.matrix.tobytes(), c.ellipsoid, c.keep_inside) for c in self.crops)
        coverage = (self.look.opacity, self.look.splat_size, self.look.points)
        edits = (self.kept and self.kept.digest, len(self.marks))
        return self.key, self.content_signature, self.matrix.tobytes(), coverage, crops, edits

    @cached_property
    def signature(self) -> tuple[Hashable, ...]:
        """Equal for placements that draw the same."""
        return (self.selection_signature, self.look, *(rule.digest for rule in self.marks))


def drawable(placements: Sequence[Placement]) -> list[Placement]:
    return [placement for placement in placements if placement.is_drawable]


def file_to_world(up_axis: str) -> Array:
    """The float64 (4, 4) rotation that turns the file's `up_axis` into +Z."""
    matrix = np.eye(4)
    matrix[:3, :3] = _ROTATIONS[up_axis]
    return matrix

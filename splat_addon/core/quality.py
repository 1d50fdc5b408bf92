"""How much detail to draw, and where."""

from dataclasses import dataclass

ALLOCATORS = ("auto", "error", "distance")


@dataclass(frozen=True)
class Foveation:
    """Detail is worth 1 / (1 + strength * d), d being the distance past `radius` from the centre.

    Distances are in units of the picture's height.
    """

    strength: float = 0.0
    radius: float = 0.15
    centre: tuple[float, float] = (0.5, 0.5)  # 0 to 1 across the picture, from the bottom left
    # A point in the world to follow in place of `centre`.
    target: tuple[float, float, float] | None = None


@dataclass(frozen=True)
class Quality:
    splat_budget: int | None = None  # None is full detail
    allocator: str = "auto"
    foveation: Foveation = Foveation()
    # Refinement stops where what it would add is smaller than this many pixels. 0 is no limit.
    max_error_pixels: float = 0.0

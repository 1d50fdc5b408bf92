"""Places on the WGS 84 ellipsoid. Earth-centred coordinates (ECEF) need float64 throughout."""

import math
from dataclasses import astuple, dataclass

import numpy as np

from .arrays import Array

RADIUS, _POLAR_RADIUS = 6378137.0, 6356752.314245
_ECCENTRICITY_SQUARED = 1 - (_POLAR_RADIUS / RADIUS) ** 2
# A tileset whose middle is further than this from the ellipsoid is taken not to be on the globe.
_HIGHEST = 300_000.0


def to_ecef(longitude: Array, latitude: Array, height: Array) -> Array:
    """From radians and metres, along a new last axis."""
    normal = RADIUS / np.sqrt(1 - _ECCENTRICITY_SQUARED * np.sin(latitude) ** 2)
    level, up = (normal + height) * np.cos(latitude), normal * (1 - _ECCENTRICITY_SQUARED) + height
    return np.stack([level * np.cos(longitude), level * np.sin(longitude), up * np.sin(latitude)], axis=-1)


@dataclass(frozen=True)
class Anchor:
    """The origin of a frame whose X, Y and Z are east, north and up."""

    latitude: float  # degrees
    longitude: float
    height: float  # metres above the ellipsoid

    @classmethod
    def at(cls, ecef: Array) -> "Anchor | None":
        """None for a point that is nowhere near the surface."""
        if not abs(np.linalg.norm(ecef) - RADIUS) < _HIGHEST:
            return None
        level, z, latitude = np.hypot(*ecef[:2]), ecef[2], 0.0
        for _ in range(10):
            normal = RADIUS / np.sqrt(1 - _ECCENTRICITY_SQUARED * np.sin(latitude) ** 2)
            latitude = np.arctan2(z + _ECCENTRICITY_SQUARED * normal * np.sin(latitude), level)
        height = level * np.cos(latitude) + z * np.sin(latitude) - RADIUS**2 / normal
        return cls(math.degrees(latitude), math.degrees(math.atan2(ecef[1], ecef[0])), float(height))

    @classmethod
    def from_text(cls, text: str) -> "Anchor | None":
        try:
            anchor = cls(*map(float, text.split()))
        except (TypeError, ValueError):
            return None
        return anchor if np.isfinite(astuple(anchor)).all() else None

    @property
    def text(self) -> str:
        """With every digit: Blender's own numbers are single precision."""
        return " ".join(map(repr, astuple(self)))

    @property
    def frame(self) -> Array:
        """From east, north and up to ECEF."""
        latitude, longitude = np.radians([self.latitude, self.longitude])
        east = np.array([-np.sin(longitude), np.cos(longitude), 0])
        up = np.append(np.cos(latitude) * np.array([east[1], -east[0]]), np.sin(latitude))
        origin = to_ecef(longitude, latitude, np.array(self.height))
        return np.vstack([np.column_stack([east, np.cross(up, east), up, origin]), (0, 0, 0, 1)])

    @property
    def from_ecef(self) -> Array:
        frame, inverse = self.frame, np.eye(4)
        inverse[:3, :3], inverse[:3, 3] = frame[:3, :3].T, -frame[:3, 3] @ frame[:3, :3]
        return inverse

"""Projects and draws a sorted shot a batch at a time, since footprints for all of it would not fit."""

from dataclasses import dataclass
from typing import Any

from .programs import SPLATS_PER_INSTANCE, Call


@dataclass(frozen=True)
class Batches:
    # OpenGL lets a dispatch overwrite the footprints while the draw before it still reads them.
    fence: Call | None
    projection: Call
    drawing: Call
    geometry: Any
    copies: int  # of each splat

    def project(self, first: int, count: int) -> None:
        if self.fence:
            self.fence.dispatch(1)
        self.projection.dispatch(count, first=first, count=count)

    def draw(self, count: int) -> None:
        """Into the bound framebuffer."""
        instances = -(-count * self.copies // SPLATS_PER_INSTANCE)
        self.drawing.draw(self.geometry, instances, count=count)

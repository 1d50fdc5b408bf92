"""The depth of whatever else is in the picture."""

from dataclasses import dataclass

from ..arrays import Array


@dataclass(frozen=True, eq=False)
class Occluder:
    # float32 (height, width) of the whole view, bottom row first.
    depth: Array
    # False: the view's own depth, in world units. True: a depth buffer, 0 at the view's near
    # plane and 1 at its far plane.
    is_depth_buffer: bool = False
    # Draw the splats behind the surface in place of those in front of it.
    keep_behind: bool = False

"""One selection over a generated city, with no GPU and no chunks."""

from collections.abc import Callable

import numpy as np

from splat_addon.formats.scene import Leaves, Scene
from splat_addon.lod.placement import Placement
from splat_addon.lod.plan import Capacity
from splat_addon.lod.planner import Planner
from splat_addon.lod.quality import Quality
from splat_addon.lod.view import View, look_at
from splat_addon.streaming.shelf import Shelf


def selection(scene: Scene, allocator: str) -> Callable[[], object]:
    """Each call aims at a new view and chooses every leaf's level, within four times the coarsest levels."""
    assert isinstance(scene.layout, Leaves)
    budget, known = 4 * int(scene.layout.count[:, -1].sum()), Shelf(scene, 0).known
    planner, placements, turns = Planner(surround=True), [Placement(scene)], iter(range(10**9))

    def select() -> object:
        heading = 0.01 * next(turns)
        view = View.perspective(
            look_at((0, -30, 0), (np.cos(heading), -29.7, np.sin(heading)), (0, -1, 0)), (1920, 1080), 60
        )
        planner.aim(placements, view, Quality(budget, allocator))
        return planner.plan([known], Capacity(budget, 1e9))

    return select

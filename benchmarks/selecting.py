"""One selection over a generated city, with no GPU and no chunks."""

from collections.abc import Callable

import numpy as np

from splat_addon.core.asset import Asset, Leaves
from splat_addon.core.placement import Placement
from splat_addon.core.quality import Quality
from splat_addon.core.selection import Capacity
from splat_addon.core.view import View, look_at
from splat_addon.lod.culling import Culler
from splat_addon.lod.planner import Planner
from splat_addon.lod.selector import Stage
from splat_addon.streaming.chunk_store import AssetChunks


def selection(scene: Asset, allocator: str) -> Callable[[], object]:
    """Each call aims at a new view and chooses every leaf's level, within four times the coarsest levels."""
    assert isinstance(scene.layout, Leaves)
    budget, indexes = 4 * int(scene.layout.count[:, -1].sum()), {scene: AssetChunks(scene, 0).index}
    planner, placement, turns = Planner(keeps_surround=True), Placement(scene), iter(range(10**9))

    def select() -> object:
        heading = 0.01 * next(turns)
        view = View.perspective(
            look_at((0, -30, 0), (np.cos(heading), -29.7, np.sin(heading)), (0, -1, 0)), (1920, 1080), 60
        )
        planner.aim([Culler(placement, view)], Quality(budget, allocator))
        return planner.select(indexes, Capacity(budget, 1e9), Stage.UNMEASURED)

    return select

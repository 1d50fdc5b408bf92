"""The row trees' part of a selection, and their share of the budget beside scenes of leaves."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..core.asset import RowTree
from ..core.chunk_index import ChunkIndex
from ..core.quality import Quality
from ..core.selection import Capacity
from .culling import Culler
from .rows.cut import RowCut
from .rows.selector import RowSelector

LEAST_SHARE = 0.1


@dataclass(frozen=True)
class Claimant:
    sight: Culler
    selector: RowSelector
    supply: float | None  # pixels, once measured

    @property
    def is_tree(self) -> bool:
        return isinstance(self.sight.placement.asset.layout, RowTree)


def tree_share(claimants: Sequence[Claimant]) -> float:
    """Trees and leaves share the budget as they share the picture, or evenly until that is measured."""
    is_tree = [claimant.is_tree for claimant in claimants]
    if all(is_tree) or not any(is_tree):
        return float(any(is_tree))
    claims = _claims(claimants)
    return float(np.clip(np.dot(claims, is_tree) / sum(claims), LEAST_SHARE, 1 - LEAST_SHARE))


def cut_trees(
    claimants: Sequence[Claimant],
    knowledge: Sequence[ChunkIndex],
    quality: Quality,
    capacity: Capacity,
    surround: bool,
) -> list[RowCut | None]:
    """What one tree leaves unspent goes to those after it, smallest claim first."""
    cuts: list[RowCut | None] = [None] * len(claimants)
    claims = sorted(
        (claim, index) for index, claim in enumerate(_claims(claimants)) if claimants[index].is_tree
    )
    unshared = sum(claim for claim, _ in claims)
    for claim, index in claims:
        sight, own = claimants[index].sight, capacity.share(claim / unshared)
        limits = [None if math.isinf(limit) else max(1, int(limit)) for limit in (own.splats, own.pages)]
        select = claimants[index].selector.select
        cut = cuts[index] = select(
            sight.placement, sight.view, quality, knowledge[index].links, limits[0], limits[1], surround
        )
        capacity, unshared = capacity.less(cut.spans.splats, len(cut.resident)), unshared - claim
    return cuts


def _claims(claimants: Sequence[Claimant]) -> list[float]:
    supplies = [claimant.supply + 1 for claimant in claimants if claimant.supply is not None]
    if len(supplies) < len(claimants):
        return [1.0] * len(claimants)
    return [supply + LEAST_SHARE * sum(supplies) / len(supplies) for supply in supplies]

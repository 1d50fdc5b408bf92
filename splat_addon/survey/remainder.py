"""A sample of what edits and crops leave of an asset."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from ..core.arrays import Array
from ..core.asset import Asset, Hierarchy, Leaves, ReadOptions
from ..core.rules import Rule
from ..streaming.decoding import load
from ..streaming.masking import holds_for
from .bounds import robust_bounds
from .sample import Sample, sample_of

_ENOUGH_SPLATS = 1000


def sample_left(asset: Asset, rule: Rule, options: ReadOptions, progress: Callable[[float], None]) -> Sample:
    def is_kept(number: int, rows: Array) -> Array:
        return holds_for(rows, rule, asset, number, options)

    for layout in _ever_finer(asset.layout, rule):
        own = replace(asset, layout=layout)
        sample = sample_of(
            own, lambda source: load(source, options), progress, is_kept if rule.is_selective else None, rule
        )
        if np.count_nonzero(sample.area) >= _ENOUGH_SPLATS:
            break
    return sample[(sample.area > 0) | rule.may_hold(sample.position, 0 * sample.position)]


def bounds_left(
    asset: Asset, rule: Rule, options: ReadOptions, progress: Callable[[float], None]
) -> Array | None:
    """None if nothing is."""
    sample = sample_left(asset, rule, options, progress)
    return robust_bounds(sample) if len(sample) else None


def _ever_finer(layout: Hierarchy, rule: Rule) -> Iterator[Hierarchy]:
    """Something small may have no splat at all in the coarsest level."""
    if not (rule.is_selective and isinstance(layout, Leaves)):
        yield layout
        return
    left = rule.may_hold((layout.low + layout.high) / 2, (layout.high - layout.low) / 2)
    for levels in [*range(layout.count.shape[1], 1, -2), 1]:
        chunk, offset, count = (
            values[left, :levels] for values in (layout.chunk, layout.offset, layout.count)
        )
        yield Leaves(layout.low[left], layout.high[left], chunk, offset, count)

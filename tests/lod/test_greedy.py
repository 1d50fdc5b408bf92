import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from splat_addon.lod.leaves.greedy import NOTHING, Upgrades, allocate, hull_upgrades

SHAPE = (4, 5)
tables = arrays(np.float32, SHAPE, elements=st.integers(1, 200))


@given(tables, tables, st.floats(0.011, 50))
def test_at_any_price_the_steps_lead_to_each_leafs_best_option(error, splats, cutoff):
    empty = np.full(SHAPE[1], 500, np.float32)
    upgrades = hull_upgrades(error, empty, splats, splats, np.zeros_like(splats))
    for leaf in range(SHAPE[1]):
        levels = upgrades.level[(upgrades.leaf == leaf) & (upgrades.priority > cutoff)]
        ours = error[levels[-1], leaf] + cutoff * splats[levels[-1], leaf] if len(levels) else 500
        assert ours <= min(500, (error[:, leaf] + cutoff * splats[:, leaf]).min()) + 0.26 * cutoff


@given(tables, tables, tables, st.integers(0, 600), st.integers(0, 600))
def test_a_purchase_keeps_within_both_limits(error, splats, pages, splat_limit, page_limit):
    upgrades = hull_upgrades(error, np.full(SHAPE[1], 500, np.float32), splats + 2 * pages, splats, pages)
    levels = allocate([upgrades], splat_limit, page_limit).levels[0]
    leaves = np.flatnonzero(levels != NOTHING)
    assert splats[levels[leaves], leaves].sum() <= splat_limit
    assert pages[levels[leaves], leaves].sum() <= page_limit


@pytest.mark.parametrize("share", [0, 0.001, 0.3, 0.99, 1])
def test_among_very_many_steps_exactly_the_best_that_fit_are_bought(share):
    random, count = np.random.default_rng(0), 50_000
    priority, splats = random.random(count, np.float32), np.ceil(random.pareto(1, count))
    leaves = np.arange(count)
    upgrades = Upgrades(np.full(count, NOTHING), 0, 0, leaves, 0 * leaves, priority, splats, 0 * splats)
    order = np.argsort(-priority, kind="stable")
    expected = order[splats[order].cumsum() <= share * splats.sum()]
    allocation = allocate([upgrades], share * splats.sum(), np.inf, fill=False)
    np.testing.assert_array_equal(np.flatnonzero(allocation.levels[0] == 0), np.sort(expected))
    assert (allocation.cutoff == 0) == (share == 1)

import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from splat_addon.core.asset import ReadOptions
from splat_addon.core.placement import Placement
from splat_addon.core.quality import Quality
from splat_addon.core.selection import Capacity
from splat_addon.formats.opening import open_asset
from splat_addon.lod.culling import Culler
from splat_addon.lod.leaves import simple_allocators
from splat_addon.lod.leaves.greedy import NOTHING, allocate
from splat_addon.lod.leaves.table import VisibleLeaves, leaf_table
from splat_addon.lod.planner import Planner
from splat_addon.lod.selector import Stage
from splat_addon.streaming.chunk_store import AssetChunks
from tests.support.worlds import camera, manifest_only, write_patches


def choose(placements, budget, allocator="error", view=None):
    planner, indexes = (
        Planner(keeps_surround=True),
        {p.asset: AssetChunks(p.asset, 0).index for p in placements},
    )
    planner.aim([Culler(each, view or camera()) for each in placements], Quality(budget, allocator))
    return planner, planner.select(indexes, Capacity(budget), Stage.UNMEASURED)


def spent(selection):
    return sum(
        int(part.choice.visible.at(part.choice.visible.count, part.choice.levels).sum())
        for part in selection.parts
    )


@st.composite
def scenes(draw):
    leaves, levels = draw(st.integers(1, 6)), draw(st.integers(1, 5))

    def table(values):
        return draw(
            st.lists(st.lists(values, min_size=levels, max_size=levels), min_size=leaves, max_size=leaves)
        )

    counts = table(st.sampled_from([0, 1, 10, 10]) | st.integers(0, 5000))
    errors = table(st.sampled_from([0.0, 1.0]) | st.floats(0, 2.0**100, width=32))
    middles = draw(st.lists(st.tuples(*[st.integers(-50, 50)] * 3), min_size=leaves, max_size=leaves))
    return manifest_only(counts, errors, middles)


@given(
    st.lists(scenes(), min_size=1, max_size=3),
    st.integers(0, 8000),
    st.sampled_from(["error", "distance", "auto"]),
)
def test_one_budget_holds_across_objects_and_no_leaf_is_left_out_when_the_coarsest_fit(
    several, spare, allocator
):
    counts = [scene.layout.count for scene in several]
    coarsest = sum(int(row[row > 0][-1]) for table in counts for row in table if row.any())
    _, selection = choose(
        [Placement(scene, key=key) for key, scene in enumerate(several)], coarsest + spare + 1, allocator
    )
    assert spent(selection) <= coarsest + spare + 1
    assert not selection.partial


@given(scenes())
def test_priorities_are_numbers_that_never_rise_along_a_leaf(scene):
    placement = Placement(scene)
    upgrades = simple_allocators.error_upgrades(
        VisibleLeaves(leaf_table(placement), Culler(placement, camera()), cull=False)
    )
    assert np.isfinite(upgrades.priority).all()
    assert (upgrades.splats > 0).all()
    for leaf in np.unique(upgrades.leaf):
        assert (np.diff(upgrades.priority[upgrades.leaf == leaf]) <= 0).all()


def test_identical_and_dominated_levels_collapse():
    scene = manifest_only([[100, 100, 120, 10, 10]], [[0, 0, 0.5, 1, 1]])
    upgrades = simple_allocators.frontier(leaf_table(Placement(scene)))
    assert (upgrades.start_splats, upgrades.splats.tolist()) == (10, [90])


@st.composite
def convex_scenes(draw):
    counts, errors = [], []
    for _ in range(draw(st.integers(1, 4))):
        added = np.array(draw(st.lists(st.integers(1, 60), min_size=3, max_size=3)))
        rates = np.sort(draw(st.lists(st.integers(1, 100), min_size=2, max_size=2)))[::-1]
        counts.append(added.cumsum()[::-1])
        errors.append(np.cumsum([0, *(rates * added[1:])[::-1]]))
    return manifest_only(counts, errors, [(0, 0, 0)] * len(counts))


@given(convex_scenes(), st.integers(0, 400))
def test_the_result_is_within_one_step_of_the_best_possible(scene, spare):
    counts, errors = scene.layout.count, scene.layout.errors
    leaves, budget = np.arange(len(counts)), counts[:, -1].sum() + spare
    choices = itertools.product(range(3), repeat=len(counts))
    best = min(errors[leaves, levels].sum() for levels in choices if counts[leaves, levels].sum() <= budget)
    ours = errors[leaves, choose([Placement(scene)], budget)[1].parts[0].choice.levels].sum()
    assert best <= ours <= best + np.diff(errors).max()


@pytest.mark.parametrize("bad", [-1.0, None, float("nan"), float("inf")])
def test_a_bad_error_warns_once_and_cannot_pin_its_leaf(tmp_path, bad):
    path = write_patches(tmp_path, [(0, 0, 0), (2, 0, 0)], (16, 4), errors=[[0, bad], [0, 1]])
    scene = open_asset(path, ReadOptions())
    planner, selection = choose([Placement(scene), Placement(scene, key=1)], 10**6)
    assert planner.allocator == "distance"
    assert len(planner.warnings) == 1
    assert all((part.choice.levels == 0).all() for part in selection.parts)


def test_each_distance_band_is_three_times_as_far():
    scene = manifest_only([[900, 100, 10, 1]] * 4, middles=[(0, 0, -1 - d) for d in (1, 3.3, 10.9, 36)])
    _, selection = choose([Placement(scene)], 900 + 100 + 10 + 1, "distance", camera((0, 0, 0), (0, 0, -1)))
    assert selection.parts[0].choice.levels.tolist() == [0, 1, 2, 3]


def test_of_two_equal_leaves_the_one_behind_the_camera_comes_second():
    scene = manifest_only([[100, 10]] * 2, [[0, 1]] * 2, [(0, 0, 9), (0, 0, -10)])
    _, selection = choose([Placement(scene)], 110, view=camera((0, 0, 0), (0, 0, -1)))
    assert selection.parts[0].choice.levels.tolist() == [1, 0]


@pytest.mark.parametrize("allocator", ["error", "distance", "auto"])
def test_each_object_keeps_to_its_level_range(allocator):
    scene = manifest_only([[800, 400, 200, 100]], [[0, 1, 2, 3]])
    placements = [Placement(scene, finest_level=2), Placement(scene, key=1, coarsest_level=1)]
    assert spent(choose(placements, 10**6, allocator)[1]) == 200 + 800
    assert spent(choose(placements, 500, allocator)[1]) == 100 + 400


@pytest.mark.parametrize("allocator", ["error", "distance", "auto"])
def test_too_small_a_budget_keeps_the_largest_leaves_and_says_so(allocator):
    scene = manifest_only([[200, 100]] * 2, [[0, 1]] * 2, [(0, 0, -80), (0, 0, 0)])
    _, selection = choose([Placement(scene)], 150, allocator)
    assert selection.partial
    assert selection.parts[0].choice.levels.tolist() == [NOTHING, 1]


def test_a_step_that_is_too_costly_does_not_block_other_leaves():
    table = leaf_table(Placement(manifest_only([[1002, 1001, 1], [11, 6, 1]], [[0, 1, 9000], [0, 1, 2]])))
    assert allocate([simple_allocators.frontier(table)], 100, np.inf).levels[0].tolist() == [2, 0]

import heapq
from dataclasses import replace

import numpy as np
import pytest

from splat_addon.core.placement import Crop, Placement
from splat_addon.core.quality import Foveation, Quality
from splat_addon.core.view import Projection, View, look_at
from splat_addon.lod.culling import Culler
from splat_addon.lod.rows.selector import TreeCutter, index_for
from splat_addon.lod.rows.traversal import TraversalLimits, traverse
from tests.rad.helpers import load_links, pages_of, rows_of, spark_weigher
from tests.support.rad_writer import EXACT, build_tree, linked, write_rad
from tests.support.sog_writer import Splats, join, random_splats

SIZE = (160, 120)
UP = (0, 1, 0)
OUTSIDE = View.perspective(look_at((0, 0, 5), (0, 0, 0), UP), SIZE, 50)
WITHIN = look_at((0.2, 0.1, 0.5), (1, 0, -1), UP)
PARTIAL_VIEWS = {
    "perspective": View.perspective(WITHIN, SIZE, 40),
    "shifted": replace(View.perspective(WITHIN, SIZE, 30), centre=(-60, 150), far=1.2),
    "orthographic": View.orthographic(WITHIN, SIZE, 0.5),
    "part of a panorama": replace(View.equirectangular(WITHIN, SIZE), focal=(100, 150), centre=(-130, 40)),
}
SHEARED = np.array([[0, -1.5, 0.3, 0.2], [-0.7, 0, 0, 0], [0.2, 0, 1.1, -0.1], [0, 0, 0, 1]])


class Sample:
    def __init__(self, folder, tree, chunk_rows):
        self.tree, self.parents = tree, tree.parents()
        self.scene, self.links = load_links(write_rad(folder / "a.rad", tree, chunk_rows, encodings=EXACT))

    def cut(self, budget, view=OUTSIDE, pages=None, surround=True, links=None, selector=None, **options):
        quality = Quality(budget, **options.pop("quality", {}))
        links = self.links if links is None else links
        placement = Placement(self.scene, **options)
        limits = (np.inf if limit is None else limit for limit in (budget, pages))
        return (selector or TreeCutter(surround)).cut(Culler(placement, view), quality, links, *limits)

    def rows(self, *args, **options):
        return rows_of(self.cut(*args, **options).spans, self.scene)

    def times_covered(self, rows):
        """For each leaf, how many of the rows are it or an ancestor of it."""
        chosen = np.append(np.isin(np.arange(len(self.tree)), rows), False)
        times, walker = np.zeros(len(self.tree.leaves), int), self.tree.leaves
        while (walker >= 0).any():
            times += chosen[walker]
            walker = np.where(walker >= 0, self.parents[walker], -1)
        return times


def small_splats(count, **options):
    splats = random_splats(count, **options)
    splats.scale *= 0.1
    return splats


@pytest.fixture(scope="module")
def sample(tmp_path_factory):
    """Its chunks are no whole number of pages, and its families straddle both."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("splat_addon.formats.rad.reader._GROUP_ROWS", 1)
        return Sample(tmp_path_factory.mktemp("tree"), build_tree(small_splats(6000)), 500)


def in_picture(view, world):
    x, y, z = view.world_to_camera[:3, :3] @ world.T + view.world_to_camera[:3, 3:]
    depth = -z
    if view.projection == Projection.PERSPECTIVE:
        x, y = x / depth, y / depth
    elif view.projection == Projection.EQUIRECTANGULAR:
        x, y, depth = np.arctan2(x, -z), np.arctan2(y, np.hypot(x, z)), np.sqrt(x * x + y * y + z * z)
    x, y = view.centre[0] + view.focal[0] * x, view.centre[1] + view.focal[1] * y
    return (x > 0) & (x < view.width) & (y > 0) & (y < view.height) & (depth > view.near) & (depth < view.far)


@pytest.mark.parametrize("budget", [1, 2, 50, 700, 3000, 5999])
def test_it_is_the_priority_queue(sample, budget):
    index, tree = index_for(sample.scene, sample.links), sample.tree
    weigher = spark_weigher(OUTSIDE, opacity_power=0.5)
    shape, slots = index.gather(np.arange(index.node_count))
    chunk, offset = np.divmod(slots, index.chunk_pages * 64)
    priorities = weigher(shape)[0]
    priority = dict(zip((chunk * 500 + offset).tolist(), priorities, strict=True))
    queue, chosen = [(-priority[0], 0)], {0}
    while queue and len(chosen) + tree.child_count[queue[0][1]] - 1 <= budget:
        cap, row = heapq.heappop(queue)
        chosen ^= {row, *tree.children(row)}
        for child in priority.keys() & tree.children(row):
            heapq.heappush(queue, (max(cap, -priority[child]), child))

    cut = traverse(index, sample.links, weigher, TraversalLimits(splats=budget))

    assert set(rows_of(cut.spans, sample.scene)) == chosen


@pytest.mark.parametrize("view", [OUTSIDE, *PARTIAL_VIEWS.values(), View.equirectangular(WITHIN, SIZE)])
def test_a_cut_covers_every_leaf_once_and_nests_in_a_larger_one(sample, view):
    pages = set()
    for budget in (1, 40, 300, 1000):
        cut = sample.cut(budget, view)
        rows = rows_of(cut.spans, sample.scene)
        assert budget - 6 < len(rows) <= budget
        assert (sample.times_covered(rows) == 1).all()
        assert pages | pages_of(cut.spans) <= pages_of(cut.resident)
        pages = pages_of(cut.resident)


def test_no_budget_draws_and_wants_nothing(sample):
    cut = sample.cut(0, links={})
    assert not len(cut.spans) and not len(cut.resident) and not cut.missing


def test_full_detail_is_the_childless_rows_wherever_the_camera_looks(sample):
    rows = sample.rows(None, PARTIAL_VIEWS["perspective"], surround=False)
    np.testing.assert_array_equal(rows, sample.tree.leaves)
    assert set(sample.cut(None, links={}).missing) == set(sample.links)


@pytest.mark.parametrize("matrix", [np.eye(4), SHEARED])
@pytest.mark.parametrize("name", PARTIAL_VIEWS)
def test_culling_loses_nothing_in_the_picture(sample, name, matrix):
    view, leaves = PARTIAL_VIEWS[name], sample.tree.leaves
    seen = in_picture(view, sample.tree.splats.position[leaves] @ matrix[:3, :3].T + matrix[:3, 3])
    assert seen.sum() > 30
    for surround in (False, True):
        assert np.isin(leaves[seen], sample.rows(10**6, view, surround=surround, matrix=matrix)).all()


@pytest.mark.parametrize("surround", [False, True])
@pytest.mark.parametrize("name", PARTIAL_VIEWS)
def test_the_budget_goes_to_what_is_in_view(sample, name, surround):
    view = PARTIAL_VIEWS[name]
    seen = in_picture(view, sample.tree.splats.position)
    blind = spark_weigher(view, opacity_power=0.5)
    unculled = traverse(
        index_for(sample.scene, sample.links), sample.links, blind, TraversalLimits(splats=1000)
    )
    baseline = seen[rows_of(unculled.spans, sample.scene)].sum()
    assert seen[sample.rows(1000, view, surround=surround)].sum() > 1.5 * baseline


def test_a_stray_descendant_is_found(tmp_path):
    tree = linked([1, 3, 0, 0, 0], [2, 2, 0, 0, 0])
    tree.splats.position[:4] = (100, 0, 0)
    assert 4 in Sample(tmp_path, tree, 64).rows(100, surround=False)


def test_a_parent_that_cannot_be_drawn_gives_way_to_its_children(tmp_path):
    tree = linked([1, 3, 5, 0, 0, 0, 0], [2, 2, 2, 0, 0, 0, 0])
    tree.splats.position[1], tree.splats.scale[2] = np.nan, 0
    assert Sample(tmp_path, tree, 64).rows(4, surround=False).tolist() == [3, 4, 5, 6]


def test_a_family_may_span_many_pages(tmp_path):
    sample = Sample(tmp_path, linked([1] + [0] * 300, [300] + [0] * 300), 1)
    assert sample.rows(299).tolist() == [0]
    assert sample.rows(300).tolist() == list(range(1, 301))


@pytest.mark.parametrize("limit", [0, 1, 7, 40])
def test_the_page_limit_is_met_and_used(sample, limit):
    for budget in (5000, None):
        cut = sample.cut(budget, pages=limit)
        assert limit - 1 <= len(cut.resident) <= limit and cut.limited and cut.short_of_pages


def test_a_cut_is_reused_only_where_more_pages_would_change_nothing(sample):
    selector = TreeCutter(keeps_surround=True)
    tight, roomy, roomier, tight_again = (
        sample.cut(900, pages=n, selector=selector) for n in (9, 99, 999, 8)
    )
    assert roomier is roomy and roomy.limited and not roomy.short_of_pages
    assert len(tight_again.resident) <= 8 <= len(tight.resident) < len(roomy.resident)


@pytest.mark.parametrize("surround", [False, True])
@pytest.mark.parametrize(("budget", "pages"), [(150, None), (900, None), (900, 30)])
def test_loading_what_is_missing_ends_at_the_same_cut(sample, budget, pages, surround):
    view, selector, links = PARTIAL_VIEWS["perspective"], TreeCutter(surround), {}
    assert set(sample.cut(budget, links={}).missing) == {0}
    while (cut := sample.cut(budget, view, pages, surround, links, selector)).missing:
        assert cut.spans.splats <= budget and set(cut.resident.chunk) <= set(links)
        chunk = min(cut.missing, key=cut.missing.get)
        assert chunk not in links
        links[chunk] = sample.links[chunk]
    np.testing.assert_array_equal(
        rows_of(cut.spans, sample.scene), sample.rows(budget, view, pages, surround)
    )


def test_a_parent_stands_in_until_all_its_children_are_resident(sample):
    cut = sample.cut(3000)
    order = np.argsort(-cut.resident.priority, kind="stable")
    random = np.random.default_rng(0)
    counts = []
    for share in (0.01, 0.3, 0.6, 0.9, 1):
        present = np.zeros((len(sample.links), 8), bool)
        loaded = cut.resident[order[: int(share * len(order)) + 1]]
        present[loaded.chunk, loaded.page] = random.random(len(loaded)) < share**0.2
        present[0, 0] = True
        spans = cut.drawable(lambda chunk, page, present=present: present[chunk, page])
        assert present[spans.chunk, spans.page].all()
        assert (sample.times_covered(rows_of(spans, sample.scene)) == 1).all()
        counts.append(spans.splats)
    assert counts == sorted(set(counts)) and counts[-1] == cut.spans.splats
    assert not len(cut.drawable(lambda chunk, page: np.zeros(len(page), bool)))


@pytest.mark.parametrize("ellipsoid", [False, True])
@pytest.mark.parametrize("keep_inside", [False, True])
def test_the_budget_goes_to_what_a_crop_keeps(sample, ellipsoid, keep_inside):
    shape = np.diag([0.5, 0.5, 0.7, 1] if keep_inside else [1.4, 3, 3, 1])
    shape[0, 3] = 0.6
    local = (sample.tree.splats.position - shape[:3, 3]) / np.diag(shape)[:3]
    kept = (np.linalg.norm(local, 2 if ellipsoid else np.inf, axis=1) <= 1) == keep_inside
    crops = (Crop(shape, ellipsoid, keep_inside),)

    assert kept[sample.rows(300, crops=crops)].sum() > 3 * kept[sample.rows(300)].sum()
    leaves = sample.tree.leaves
    assert np.isin(leaves[kept[leaves]], sample.rows(10**6, crops=crops)).all()


def test_a_flattened_crop_or_object_is_no_error(sample):
    flat = np.diag([1.0, 1, 0, 1])
    assert not len(sample.rows(300, crops=(Crop(flat),)))
    assert len(sample.rows(300, matrix=flat, crops=(Crop(np.eye(4) * 2),))) > 250


def test_moving_the_object_is_moving_the_camera(sample):
    matrix = look_at((7, 1, -2), (0, 3, 1), UP)
    view = replace(OUTSIDE, camera_to_world=matrix @ look_at((0, 0, 15), (0, 0, 0), UP))
    limit = {"max_error_pixels": 6}
    moved = sample.rows(None, view, matrix=matrix @ np.diag([3, 3, 3, 1]), quality=limit)
    assert len(np.setxor1d(moved, sample.rows(None, quality=limit))) < 0.01 * len(moved)


def test_an_error_limit_stops_early_and_follows_the_resolution(sample):
    def count(pixels, view=OUTSIDE):
        return len(sample.rows(10**6, view, quality={"max_error_pixels": pixels}))

    assert count(16) < count(8) < count(4) < count(0) == 6000
    assert count(8, OUTSIDE.resized(320, 240)) == pytest.approx(count(4), rel=0.01)


@pytest.mark.parametrize("view", [OUTSIDE, View.orthographic(OUTSIDE.camera_to_world, SIZE, 4)])
@pytest.mark.parametrize("gaze", [{"centre": (0.7, 0.5)}, {"target": (0.9, 0, 0)}])
def test_foveation_moves_detail_to_the_gaze(sample, view, gaze):
    def on_the_right(**quality):
        return (sample.tree.splats.position[sample.rows(1000, view, quality=quality), 0] > 0.4).sum()

    assert on_the_right(foveation=Foveation(20, 0.05, **gaze)) > 1.4 * on_the_right()


def two_clusters(folder, centres, opacities):
    cluster = small_splats(600, radius=0.3)
    parts = [
        Splats(cluster.position + c, cluster.scale, opacity=o)
        for c, o in zip(centres, opacities, strict=True)
    ]
    return Sample(folder, build_tree(join(parts)), 65536)


def test_solid_rows_are_refined_before_faint_ones(tmp_path):
    sample = two_clusters(tmp_path, [(-1, 0, 0), (1, 0, 0)], [0.1, 1])
    assert (sample.tree.splats.position[sample.rows(400), 0] > 0).mean() > 0.7


def test_the_cone_favours_the_axis_of_a_wide_lens_but_not_of_a_panorama(tmp_path):
    sample = two_clusters(tmp_path, [(0, 0, -3), (2.8, 0, -1.08)], [1, 1])

    def share_ahead(view):
        return (sample.tree.splats.position[sample.rows(400, view), 0] < 1).mean()

    assert share_ahead(View.perspective(np.eye(4), SIZE, 150)) > 0.68
    assert share_ahead(View.equirectangular(np.eye(4), SIZE)) == pytest.approx(0.5, abs=0.08)


def test_hysteresis_holds_a_cut_through_small_moves_but_not_large_ones(sample):
    def at(x):
        return View.perspective(look_at((x, 0, 2.5), (0, 0, 0), UP), SIZE, 70)

    selector = TreeCutter(keeps_surround=True)
    first = sample.rows(1000, at(0), selector=selector)
    held = len(np.setxor1d(first, sample.rows(1000, at(0.2), selector=selector)))
    assert held < len(np.setxor1d(first, sample.rows(1000, at(0.2)))) / 3
    assert len(np.setxor1d(first, sample.rows(1000, at(4), selector=selector))) > 100


def test_navigating_and_resting_in_turn_changes_neither_cut(sample):
    selector = TreeCutter(keeps_surround=True)
    sample.cut(2000, PARTIAL_VIEWS["perspective"], selector=selector)
    resting = sample.cut(2000, selector=selector)
    for budget in (200, 300, 400):
        assert pages_of(sample.cut(budget, selector=selector).resident) <= pages_of(resting.resident)
    np.testing.assert_array_equal(sample.rows(2000, selector=selector), rows_of(resting.spans, sample.scene))

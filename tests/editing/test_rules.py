import json
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from splat_addon.core import edits
from splat_addon.core.edits import Action
from splat_addon.core.errors import SplatError
from splat_addon.core.filters import ColorMatch, Isolation, OpacityRange, SizeRange
from splat_addon.core.regions import MeshInterior, ScreenRegion, SeenDepths, Solid, is_closed
from splat_addon.core.rules import EVERY_SPLAT, Combine, packed, unpacked
from splat_addon.exporting.gathering import ExactProbe
from tests.flat.helpers import some_splats

PROBE = ExactProbe(some_splats(3000), None)
POINTS = PROBE.traits.position
# A camera at z = 3 with 100 pixels to a unit at that distance.
TO_SCREEN = np.array([(300, 0, -200, 600), (0, 300, -200, 600), (0, 0, -1, 3), (0, 0, -1, 2.9)], float)
PIXELS = POINTS[:, :2] * 300 / (3 - POINTS[:, 2:]) + 200


def held(condition):
    return unpacked(condition.mask(PROBE, packed(np.ones(len(POINTS), bool)))).ravel()[: len(POINTS)]


def ball(centre, radius, is_ball=True):
    return Solid(np.column_stack([np.eye(3), -np.array(centre)]) / radius, is_ball)


def box(left, low, right, high, seen=None):
    return ScreenRegion(
        TO_SCREEN, np.array([(left, low), (right, low), (right, high), (left, high)]), 0, seen
    )


PAIRS = [
    (ball((0, 0, 0), 0.9), np.linalg.norm(POINTS, axis=1) <= 0.9),
    (ball((1, 0, 0), 1.2, False), np.abs(POINTS - (1, 0, 0)).max(axis=1) <= 1.2),
    (ball((9, 0, 0), 1), np.zeros(len(POINTS), bool)),
    (box(0, 0, 199, 400), PIXELS[:, 0] < 200),
    (box(120, 150, 259, 299), ((PIXELS >= (120, 150)) & (PIXELS < (260, 300))).all(axis=1)),
    (OpacityRange(0, 0.5), PROBE.traits.opacity <= 0.5),
    (SizeRange(0.08, 9), PROBE.traits.size >= 0.08),
    (ColorMatch(np.ones(3), 0.6), PROBE.traits.color.min(axis=1) >= 0.4),
    (None, np.ones(len(POINTS), bool)),
]
STEPS = st.lists(st.tuples(st.sampled_from([*Combine, edits.INVERT]), st.sampled_from(PAIRS)), max_size=5)


@given(st.lists(st.tuples(st.sampled_from(Action), STEPS), max_size=5))
def test_stored_edits_keep_what_doing_them_in_turn_would(history):
    texts, own, erased = [], np.ones(len(POINTS), bool), np.zeros(len(POINTS), bool)
    for action, steps in history:
        chosen = np.zeros(len(POINTS), bool)
        for how, (_, inside) in steps:
            results = {"ADD": chosen | inside, "SUBTRACT": chosen & ~inside, "INTERSECT": chosen & inside}
            chosen = results.get(how, ~chosen)
        own &= {Action.GIVE_AWAY: ~chosen, Action.KEEP_ONLY: chosen}.get(action, True)
        erased = {Action.ERASE: erased | chosen, Action.RESTORE: erased & ~chosen}.get(action, erased)
        texts.append(edits.edit_text(action, (edits.step_text(how, pair[0]) for how, pair in steps)))
    rule, expected = pickle.loads(pickle.dumps(edits.kept_rule(tuple(texts)))), own & ~erased
    assert np.array_equal(held(rule), expected)

    middle, half, by_page = (
        PROBE.bounds[:, :3],
        PROBE.bounds[:, 3:],
        np.split(expected, range(64, len(POINTS), 64)),
    )
    assert (rule.may_hold(middle, half) >= [page.any() for page in by_page]).all()
    assert (rule.must_hold(middle, half) <= [page.all() for page in by_page]).all()
    for page in (0, 20):
        simpler = rule.within(middle[page, None], half[page, None])
        assert np.array_equal(held(simpler)[64 * page : 64 * page + 64], by_page[page])


def test_a_stroke_elsewhere_leaves_a_chunks_rule_as_it_was():
    rule, place = EVERY_SPLAT.then((Combine.SUBTRACT, PAIRS[0][0])), (np.zeros((1, 3)), np.ones((1, 3)))
    longer = rule.then((Combine.SUBTRACT, PAIRS[2][0]), (Combine.SUBTRACT, box(900, 900, 950, 950)))
    assert longer.digest != longer.within(*place).digest == rule.digest
    assert not rule.then((Combine.SUBTRACT, box(0, 0, 400, 400))).may_hold(*place)[0]


def test_a_lasso_follows_its_outline_and_a_brush_its_path():
    x, y = PIXELS.T
    lasso = held(
        ScreenRegion(TO_SCREEN, np.array([(100, 100), (300, 100), (200, 200), (300, 300), (100, 300)]), 0)
    )
    depth = np.minimum.reduce([x - 100, y - 100, 300 - y, 200 + np.abs(y - 200) - x])
    assert lasso[depth > 2].all() and not lasso[depth < -2].any()
    brush = held(ScreenRegion(TO_SCREEN, np.array([(150, 200), (250, 200)]), 30))
    distance = np.hypot(x - x.clip(150, 250), y - 200)
    assert brush[distance < 28].all() and not brush[distance > 32].any()


def test_what_lies_behind_the_seen_surface_or_the_eye_is_not_selected():
    seen = SeenDepths.of(np.array([[2.9, np.inf]]))
    (stored,) = (
        step for _, step in edits.selection_rule((edits.step_text("ADD", box(0, 0, 399, 399, seen)),)).steps
    )
    is_hidden = (PIXELS[:, 0] < 200) & (POINTS[:, 2] < -2 * PROBE.traits.size)
    assert np.array_equal(held(stored), ~is_hidden)
    assert not box(0, 0, 399, 399).may_hold(np.array([[0, 0, 5.0]]), np.zeros((1, 3)))[0]


OCTAHEDRON = np.vstack([np.eye(3), -np.eye(3)])
FACES = np.array([(0, 1, 2), (1, 3, 2), (3, 4, 2), (4, 0, 2), (1, 0, 5), (3, 1, 5), (4, 3, 5), (0, 4, 5)])


def test_a_mesh_holds_what_is_inside_it_whichever_way_its_faces_point():
    inside = np.abs(POINTS).sum(axis=1) < 1
    for faces in (FACES, FACES[:, ::-1], np.vstack([FACES[:3], FACES[3:, ::-1]])):
        assert is_closed(faces)
        assert np.array_equal(held(MeshInterior(np.eye(4)[:3], OCTAHEDRON, faces)), inside)
    assert not is_closed(FACES[1:])
    overlapping = MeshInterior(
        np.eye(4)[:3], np.vstack([OCTAHEDRON, OCTAHEDRON + 0.2]), np.vstack([FACES, FACES + 6])
    )
    assert np.array_equal(held(overlapping), inside | (np.abs(POINTS - 0.2).sum(axis=1) < 1))


def damaged(condition, **changes):
    how, values = json.loads(edits.step_text("ADD", condition))
    return edits.edit_text(Action.ERASE, [json.dumps([how, values | changes])])


@pytest.mark.parametrize(
    "text",
    [
        "",
        "[" * 100_000,
        '{"action": "PAINT", "selection": []}',
        '{"action": "ERASE", "selection": [["ADD", {"kind": "wand"}]]}',
        damaged(ball((0, 0, 0), 1), from_file=[1, 2]),
        damaged(ball((0, 0, 0), 1), from_file=[None] * 12),
        damaged(box(0, 0, 9, 9), points=[]),
        damaged(box(0, 0, 9, 9), points=[(0, 0), (1e9, 1e9)]),
        damaged(box(0, 0, 9, 9), seen={"width": 0, "low": 0, "high": 1, "data": "AAAA"}),
        damaged(Isolation(1, 1), distance=0),
    ],
    ids=range(10),
)
def test_damaged_edits_are_refused(text):
    with pytest.raises(SplatError, match="its edits are damaged"):
        edits.kept_rule((text,))

"""The sequence from coarse to settled, with real chunks, made-up measurements and no GPU."""

from dataclasses import replace

import numpy as np
import pytest

from splat_addon.core.asset import ReadOptions
from splat_addon.core.placement import Placement
from splat_addon.core.quality import Quality
from splat_addon.engine.fitting import ViewInputs
from splat_addon.engine.loader import Loader
from splat_addon.engine.view_session import State, Use, ViewSession
from splat_addon.formats.opening import open_asset
from splat_addon.streaming.chunk_store import ChunkStore
from splat_addon.streaming.jobs import JobPool
from splat_addon.streaming.memory_plan import divide
from tests.support.worlds import camera, write_patches


@pytest.fixture
def chunks():
    pool = JobPool(1)
    yield ChunkStore(pool)
    pool.stop()


@pytest.fixture
def inputs(tmp_path):
    asset = open_asset(
        write_patches(tmp_path, [(-1.2, 0, 0), (1.2, 0, 0)], leaves_per_chunk=1), ReadOptions()
    )
    view, memory = camera((0, 0, 4), size=(192, 128)), divide(64 << 20, 0, 1)
    return ViewInputs([Placement(asset)], view, Quality(4200), memory)


def run(session, chunks, inputs, seen_side=1):
    """Only the leaf on `seen_side` contributes. Gives the state at each measurement, and the selection."""
    states = []

    def measure(selection):
        states.append(session.state)
        (part,) = selection.parts
        is_seen = part.index.page_bounds(part.spans.chunk, part.spans.page)[:, 0] * seen_side > 0
        session.observe(selection, np.repeat(np.where(is_seen, 60, 1).astype(np.uint8)[:, None], 64, axis=1))

    with Loader(chunks, inputs.placements, lambda: None) as loader:
        return states, loader.run(session, inputs, measure)


@pytest.mark.parametrize("side", [-1, 1])
@pytest.mark.parametrize("use", [Use.FRAME, Use.VIEWPORT])
def test_the_budget_ends_up_where_the_measurements_say(chunks, inputs, use, side):
    states, selection = run(ViewSession(use), chunks, inputs, side)
    # A third round would find nothing new to measure.
    assert states == [State.COARSE, State.EXPLORING]
    (part,) = selection.parts
    is_seen = part.index.page_bounds(part.spans.chunk, part.spans.page)[:, 0] * side > 0
    assert 4000 < part.spans[is_seen].splats <= selection.splats <= 4200


def test_full_detail_needs_no_measurement(chunks, inputs):
    states, selection = run(ViewSession(Use.FRAME), chunks, replace(inputs, quality=Quality()))
    assert (states, selection.splats, len(selection.cost.keys)) == ([], 2 * 4096, 2 * 64)


def test_a_settled_view_is_taken_up_again_and_another_begins_anew(chunks, inputs):
    session = ViewSession(Use.VIEWPORT)
    _, settled = run(session, chunks, inputs)
    indexes, states = chunks.indexes(inputs.placements), []
    for changes in ({}, {"is_still": False}, {}):
        session.advance(replace(inputs, **changes), indexes)
        states.append(session.state)
    assert (states, session.target) == ([State.SETTLED, State.MOVING, State.SETTLED], settled)
    session.advance(replace(inputs, view=camera((0, 1, 4))), indexes)
    assert session.state == State.COARSE

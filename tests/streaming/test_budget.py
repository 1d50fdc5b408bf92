import pytest
from hypothesis import given
from hypothesis import strategies as st

from splat_addon.streaming import sizes
from splat_addon.streaming.budget import MB, Budget, automatic_size, free_ram_bytes
from splat_addon.streaming.memory_plan import divide


@pytest.mark.parametrize(
    ("vram", "shared", "weak", "expected"),
    [
        (None, None, False, 1024),
        (24_000, None, False, 2048),
        (2000, None, False, 1000),
        (8000, 1200, False, 300),
        (8000, 64_000, True, 512),
        (40, None, False, 20),
    ],
)
def test_the_automatic_size_is_the_lowest_signal(vram, shared, weak, expected):
    assert automatic_size(vram and vram * MB, shared and shared * MB, weak) == expected * MB


def test_free_ram_is_plausible():
    assert 16 * MB < free_ram_bytes() < 1 << 46


def test_a_charge_past_the_limit_is_refused_and_not_counted():
    budget = Budget(100)
    budget.charge("pool", 60)
    with pytest.raises(RuntimeError):
        budget.charge("sort", 41)
    assert (budget.used_bytes, budget.peak_bytes) == (60, 60)


@given(st.integers(MB, 64_000 * MB), st.floats(0, 0.37))
def test_a_budget_has_room_to_sort_all_the_pages_that_it_holds(limit, target_share):
    targets = int(limit * target_share)
    plan = divide(limit, targets, 1)
    assert 0 < plan.pages == sizes.rounded_up(plan.pages)
    spans = min(plan.pages, sizes.MOST_SPANS)
    sorting = sizes.work_bytes(64 * spans, spans, 1, 0, 7)
    assert sorting <= plan.work_bytes
    assert targets + 2 * plan.scratch_bytes + sorting + plan.pages * sizes.PAGE_BYTES <= limit


@given(st.integers(1, sizes.MOST_SPANS), st.integers(1, 64), st.integers(1, 4096), st.integers(0, 10**6))
def test_the_rates_that_slabs_are_cut_by_never_understate(spans, filled, chunks, directory):
    by_rates = spans * (filled * sizes.WORK_PER_SPLAT + sizes.WORK_PER_SPAN) + chunks * sizes.WORK_PER_CHUNK
    by_rates += directory * sizes.WORK_PER_PALETTE_PAGE + sizes.WORK_ROUNDING + 16 * 7
    assert sizes.work_bytes(spans * filled, spans, chunks, directory, 7) <= by_rates

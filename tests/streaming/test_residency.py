import numpy as np
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule

from splat_addon.core.chunk_index import chunk_of, page_keys
from splat_addon.streaming.residency import Residency


def keys_of(*pages):
    """Each page is (chunk, page) or (chunk, page, True) for a palette's."""
    return np.array([page_keys(0, np.array(p[0]), np.array(p[1]), *p[2:]) for p in pages], np.int64)


owners = st.sampled_from("ab")
pages = st.lists(st.tuples(st.integers(0, 4), st.integers(0, 5), st.booleans()), unique=True, max_size=14)


class Watched(Residency):
    """Checks the limits at the moment when room is taken, too, and not only between calls."""

    def _vacate(self, slots):
        check_limits(self)
        super()._vacate(slots)


def check_limits(residency):
    keys = residency.keys
    assert len(keys) <= residency.pages
    assert len(np.unique(chunk_of(keys))) <= residency.most_chunks


class Machine(RuleBasedStateMachine):
    """`pool` stands for the GPU: what was last written to each slot."""

    def __init__(self):
        super().__init__()
        self.residency = Watched(12, 3)
        self.pool = {}
        self.loading = []
        self.on_screen = {}

    @rule(owner=owners, wanted=pages, data=st.data())
    def add(self, owner, wanted, data):
        keys = keys_of(*wanted)
        priorities = np.array([data.draw(st.integers(1, 3)) for _ in wanted], float)
        self.residency.touch(owner, keys, priorities)
        before = self.residency.keys.copy()
        worth = self.residency.priorities(before)
        reserved, slots = self.residency.reserve(keys, priorities)
        assert (worth[~np.isin(before, self.residency.keys)] < priorities.max(initial=0)).all()
        self.pool |= dict.fromkeys(slots.tolist())
        self.loading.append((reserved, slots))

    @precondition(lambda self: self.loading)
    @rule()
    def load(self):
        keys, slots = self.loading.pop(0)
        self.pool |= dict(zip(slots.tolist(), keys.tolist(), strict=True))
        self.residency.commit(keys)
        assert (self.residency.slots(keys) == slots).all()

    @precondition(lambda self: self.loading)
    @rule()
    def cancel(self):
        keys, _ = self.loading.pop()
        self.residency.drop(keys)
        assert not np.isin(keys, self.residency.keys).any()

    @rule(owner=owners, every=st.integers(1, 3))
    def pin(self, owner, every):
        keys = self.residency.keys
        self.on_screen[owner] = keys[self.residency.holds(keys)][::every]
        self.residency.pin(owner, self.on_screen[owner])

    @rule(owner=owners)
    def let_go(self, owner):
        self.residency.release(owner)
        self.on_screen.pop(owner, None)

    @rule(added=st.integers(0, 4))
    def grow(self, added):
        self.residency.grow(self.residency.pages + added)

    @rule(new=st.integers(0, 16))
    def change_the_budget(self, new):
        """The renderer lets go first. What it showed comes back, as far as it fits."""
        pinned = self.residency.pinned()
        self.residency.restart(new)
        self.pool, self.loading = {}, [self.residency.reserve(pinned, np.ones(len(pinned)))]
        self.load()
        assert self.residency.holds(pinned).all() or len(pinned) > new
        for owner, keys in self.on_screen.items():
            self.on_screen[owner] = keys[self.residency.holds(keys)]
            self.residency.pin(owner, self.on_screen[owner])

    @rule()
    def fail_an_allocation(self):
        self.change_the_budget(self.residency.pages // 2)

    @invariant()
    def no_limit_is_passed(self):
        check_limits(self.residency)

    @invariant()
    def what_is_on_screen_is_intact(self):
        for keys in self.on_screen.values():
            assert [self.pool.get(slot) for slot in self.residency.slots(keys).tolist()] == keys.tolist()

    @invariant()
    def every_resident_page_is_where_it_is_said_to_be(self):
        keys = self.residency.keys
        for key, slot in zip(keys.tolist(), self.residency.slots(keys).tolist(), strict=True):
            assert slot < 0 or self.pool[slot] == key


TestResidency = Machine.TestCase
TestResidency.settings = settings(max_examples=60, stateful_step_count=30)


def fill(residency, owner, keys, priority):
    priorities = np.full(len(keys), float(priority))
    residency.touch(owner, keys, priorities)
    residency.commit(residency.reserve(keys, priorities)[0])


def test_the_least_wanted_page_goes_first_and_then_the_least_recently_used():
    residency = Residency(3, 9)
    keys = keys_of(*[(0, page) for page in range(6)])
    fill(residency, "steady", keys[:1], 1)
    for page in (1, 2, 1, 3):
        fill(residency, "roaming", keys[page : page + 1], 2)
    assert residency.holds(keys).tolist() == [True, True, False, True, False, False]


def test_an_equal_priority_displaces_nothing_and_a_higher_one_does():
    residency = Residency(1, 9)
    keys = keys_of((0, 0), (0, 1))
    fill(residency, "a", keys[:1], 1)
    fill(residency, "b", keys[1:], 1)
    assert residency.holds(keys).tolist() == [True, False]
    fill(residency, "b", keys[1:], 2)
    assert residency.holds(keys).tolist() == [False, True]

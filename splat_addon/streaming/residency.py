"""Which page is in which slot of the pool, and who gives way to whom. It holds no data itself.

A key names a page: see `page_keys`. A page is first *reserved*, which makes its room, and only
after its upload *committed*. Room comes from free slots, then from the pages of lowest priority,
least recently used first. A pinned or reserved page never gives way.
"""

from collections.abc import Hashable

import numpy as np

from ..core.arrays import Array, distinct
from ..core.chunk_index import chunk_of

FREE = -1


class Residency:
    def __init__(self, pages: int, most_chunks: int) -> None:
        self.pages = pages
        self.most_chunks = most_chunks
        # Changes whenever a page arrives or leaves.
        self.version = 0
        # Changes whenever a page may have left although it was pinned.
        self.removals = 0
        self._clock = 0
        self._pins: dict[Hashable, Array] = {}
        self._requests: dict[Hashable, tuple[Array, Array]] = {}
        self._empty()

    def _empty(self) -> None:
        self._key = np.full(self.pages, FREE, np.int64)
        self._committed = np.zeros(self.pages, bool)
        self._used_at = np.zeros(self.pages, np.int64)
        # Keys in order, ending in one that no page has, and their slots.
        self._index = np.array([np.iinfo(np.int64).max])
        self._index_slot = np.array([FREE])
        self.version += 1

    @property
    def keys(self) -> Array:
        """Every page that holds a slot, reserved or committed, in order."""
        return self._index[:-1]

    def slots(self, keys: Array) -> Array:
        """-1 for a page that is not committed."""
        slots = self._held_slots(keys)
        return np.where(self._committed[slots], slots, FREE) if len(self._committed) else slots

    def holds(self, keys: Array) -> Array:
        return self.slots(keys) >= 0

    def pin(self, owner: Hashable, keys: Array) -> None:
        """Replace what `owner` has on screen."""
        self._pins[owner] = keys

    def touch(self, owner: Hashable, keys: Array, priorities: Array) -> None:
        """Replace what `owner` wants. Priorities are positive; a page that nobody wants has none."""
        self._clock += 1
        self._requests[owner] = keys, priorities
        slots = self._held_slots(keys)
        self._used_at[slots[slots >= 0]] = self._clock

    def release(self, owner: Hashable) -> None:
        self._pins.pop(owner, None)
        self._requests.pop(owner, None)

    def pinned(self) -> Array:
        return distinct(np.concatenate([np.zeros(0, np.int64), *self._pins.values()]))

    def reserve(self, keys: Array, priorities: Array) -> tuple[Array, Array]:
        """Make room for as many of these distinct pages as deserve it. Returns their keys and slots."""
        order = np.argsort(-priorities, kind="stable")
        order = order[self._held_slots(keys[order]) < 0]
        keys, priorities = keys[order], priorities[order]
        kept = self._admit_chunks(keys, priorities)
        keys, priorities = keys[kept], priorities[kept]
        keys = keys[: self._make_room(priorities)]

        keys = np.sort(keys)
        slots = np.flatnonzero(self._key == FREE)[: len(keys)]
        self._key[slots] = keys
        self._used_at[slots] = self._clock
        places = np.searchsorted(self._index, keys)
        self._index = np.insert(self._index, places, keys)
        self._index_slot = np.insert(self._index_slot, places, slots)
        return keys, slots

    def commit(self, keys: Array) -> None:
        slots = self._held_slots(keys)
        self._committed[slots[slots >= 0]] = True
        self.version += 1

    def drop(self, keys: Array) -> None:
        """Cancel reservations, or forget pages whose source has gone."""
        slots = self._held_slots(keys)
        slots = slots[slots >= 0]
        self.removals += int(self._committed[slots].any())
        self._vacate(slots)

    def grow(self, pages: int) -> None:
        """Every page keeps its slot."""
        added = (0, pages - self.pages)
        self._key = np.pad(self._key, added, constant_values=FREE)
        self._committed, self._used_at = np.pad(self._committed, added), np.pad(self._used_at, added)
        self.pages = pages

    def restart(self, pages: int) -> None:
        """Begin with an empty pool. Pins and requests stay, so that their pages can be brought back."""
        self.pages = pages
        self.removals += 1
        self._empty()

    def restore(self, keys: Array) -> None:
        """Take over a pool that another has filled. `keys` has one for each slot, or FREE."""
        self.restart(len(keys))
        held, slots = np.unique(keys, return_index=True)
        held, slots = held[held != FREE], slots[held != FREE]
        self._key[slots], self._committed[slots] = held, True
        self._index, self._index_slot = np.append(held, self._index), np.append(slots, self._index_slot)

    def wanted(self) -> Array:
        """Every page that someone wants or has pinned, in order."""
        return distinct(np.concatenate([self.pinned(), *(keys for keys, _ in self._requests.values())]))

    def priorities(self, keys: Array) -> Array:
        """The most that any owner wants each of these ordered keys."""
        best = np.zeros(len(keys))
        for wanted, priorities in self._requests.values() if len(keys) else ():
            places = np.minimum(np.searchsorted(keys, wanted), len(keys) - 1)
            found = keys[places] == wanted
            np.maximum.at(best, places[found], priorities[found].astype(np.float64))
        return best

    def _held_slots(self, keys: Array) -> Array:
        places = np.searchsorted(self._index, keys)
        return np.where(self._index[places] == keys, self._index_slot[places], FREE)

    def _worth(self) -> Array:
        """Per slot: the priority of its page, infinite when it must stay."""
        worth = np.zeros(self.pages)
        worth[self._index_slot[:-1]] = self.priorities(self.keys)
        for keys in self._pins.values():
            slots = self._held_slots(keys)
            worth[slots[slots >= 0]] = np.inf
        worth[~self._committed] = np.inf
        return worth

    def _make_room(self, priorities: Array) -> int:
        """Evict for these falling priorities. Returns how many of them now have room."""
        room = self.pages - len(self.keys)
        if len(priorities) <= room:
            return len(priorities)
        worth = self._worth()
        victims = np.flatnonzero(self._key != FREE)
        victims = victims[np.lexsort((self._used_at[victims], worth[victims]))][: len(priorities) - room]
        victims = victims[worth[victims] < priorities[room : room + len(victims)]]
        self._vacate(victims)
        return room + len(victims)

    def _admit_chunks(self, keys: Array, priorities: Array) -> Array:
        """Evict whole chunks for the new ones. Returns which keys belong to a chunk that has room."""
        present, starts = np.unique(chunk_of(self.keys), return_index=True)
        asking, firsts = np.unique(chunk_of(keys), return_index=True)
        new = np.sort(firsts[~np.isin(asking, present)])
        room = self.most_chunks - len(present)
        if len(new) > room and len(present):
            slots = self._index_slot[:-1]
            worth = np.maximum.reduceat(self._worth()[slots], starts)
            worth[np.isin(present, asking)] = np.inf
            victims = np.lexsort((np.maximum.reduceat(self._used_at[slots], starts), worth))[
                : len(new) - room
            ]
            victims = victims[worth[victims] < priorities[new[room : room + len(victims)]]]
            self._vacate(slots[np.isin(chunk_of(self.keys), present[victims])])
            room += len(victims)
        return ~np.isin(chunk_of(keys), chunk_of(keys[new[room:]]))

    def _vacate(self, slots: Array) -> None:
        if len(slots):
            self._key[slots] = FREE
            self._committed[slots] = False
            stays = np.append(self._key[self._index_slot[:-1]] != FREE, True)
            self._index, self._index_slot = self._index[stays], self._index_slot[stays]
            self.version += 1

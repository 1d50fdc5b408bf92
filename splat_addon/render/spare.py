"""Textures that only save time. They live in the work memory that the list being drawn leaves free."""

from collections.abc import Hashable
from typing import Any, Protocol


class Spare(Protocol):
    bytes: int

    def give_way(self) -> None:
        """Free its textures, and keep what cannot be made again."""

    def free(self) -> None: ...


class SpareMemory:
    def __init__(self) -> None:
        self.held: dict[Hashable, Any] = {}
        self._limit_bytes = 0

    def has_room(self, byte_count: int) -> bool:
        return sum(each.bytes for each in self.held.values()) + byte_count <= self._limit_bytes

    def limit(self, byte_count: int) -> None:
        """The latest to come give way first."""
        self._limit_bytes = max(byte_count, 0)
        while not self.has_room(0):
            spare: Spare = self.held.popitem()[1]
            spare.give_way()

    def free(self, key: Hashable) -> None:
        if key in self.held:
            self.held.pop(key).free()

    def free_all(self) -> None:
        for key in list(self.held):
            self.free(key)

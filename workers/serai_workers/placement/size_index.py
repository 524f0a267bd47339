"""Finds, among thousands of things, those that are no larger than some room in CPU, memory and disk."""

from collections.abc import Hashable
from typing import Generic, TypeVar

import numpy as np

from serai.scheduling.wake_class import Size

T = TypeVar("T", bound=Hashable)


class SizeIndex(Generic[T]):
    def __init__(self) -> None:
        self.items: list[T] = []
        self._positions: dict[T, int] = {}
        self._sizes = np.zeros((3, 4), np.int64)

    def add(self, item: T, size: Size) -> None:
        position = self._positions[item] = len(self.items)
        if position == self._sizes.shape[1]:
            self._sizes = np.hstack([self._sizes, self._sizes])
        self._sizes[:, position] = size
        self.items.append(item)

    def remove(self, item: T) -> None:
        position, last = self._positions.pop(item), self.items.pop()
        if position < len(self.items):
            self.items[position], self._positions[last] = last, position
            self._sizes[:, position] = self._sizes[:, len(self.items)]

    def within(self, room: Size) -> list[T]:
        fits = (self._sizes[:, : len(self.items)] <= np.array(room)[:, None]).all(axis=0)
        return [self.items[position] for position in np.flatnonzero(fits).tolist()]

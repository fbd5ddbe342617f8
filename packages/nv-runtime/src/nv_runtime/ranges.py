"""The book of free ranges in a set of blocks."""

from __future__ import annotations

import bisect


class FreeRanges:
    """Best fit, with neighbours merged. A range is (size, block, offset), all integers."""

    def __init__(self) -> None:
        self._by_size: list[tuple[int, int, int]] = []
        self._size_at: dict[tuple[int, int], int] = {}
        self._start_before: dict[tuple[int, int], int] = {}

    def add(self, size: int, block: int, offset: int) -> None:
        if after := self._size_at.get((block, offset + size)):
            self.remove(after, block, offset + size)
            size += after
        if (start := self._start_before.get((block, offset))) is not None:
            self.remove(offset - start, block, start)
            size, offset = size + offset - start, start
        bisect.insort(self._by_size, (size, block, offset))
        self._size_at[block, offset] = size
        self._start_before[block, offset + size] = offset

    def remove(self, size: int, block: int, offset: int) -> None:
        del self._by_size[bisect.bisect_left(self._by_size, (size, block, offset))]
        del self._size_at[block, offset]
        del self._start_before[block, offset + size]

    def take(self, size: int, largest: int) -> tuple[int, int] | None:
        """Cut `size` from the smallest range that holds it, unless that exceeds `largest`."""
        index = bisect.bisect_left(self._by_size, (size,))
        if index == len(self._by_size) or self._by_size[index][0] > largest:
            return None
        found, block, offset = self._by_size[index]
        self.remove(found, block, offset)
        if found > size:
            self.add(found - size, block, offset + size)
        return block, offset

    def size_at(self, block: int, offset: int) -> int:
        return self._size_at.get((block, offset), 0)

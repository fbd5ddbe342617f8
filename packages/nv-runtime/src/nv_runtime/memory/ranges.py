"""The book of which ranges of a pool's blocks are taken."""

from __future__ import annotations

import bisect


class Ranges:
    """Best fit, with free neighbours merged. Blocks go by number.

    Ctrl-C can strike in the middle of a change. `_blocks` and `_taken` are right at every moment,
    and the indexes of free ranges are rebuilt from them if a change did not finish.
    """

    def __init__(self) -> None:
        self._blocks: dict[int, int] = {}
        self._taken: dict[tuple[int, int], int] = {}
        #: The free ranges: as sorted (size, block, offset), by their start and by their end.
        self._by_size: list[tuple[int, int, int]] = []
        self._end_after: dict[tuple[int, int], int] = {}
        self._start_before: dict[tuple[int, int], int] = {}
        self._changing = False

    def add_block(self, block: int, size: int, taken: int) -> None:
        """Add a block whose first `taken` bytes are in use."""
        self._begin()
        self._taken[block, 0] = taken
        self._blocks[block] = size
        self._list(block, taken, size)
        self._changing = False

    def drop_if_empty(self, block: int) -> bool:
        self._begin()
        empty = self._end_after.get((block, 0), -1) == self._blocks.get(block)
        if empty:
            self._unlist(block, 0, self._blocks.pop(block))
        self._changing = False
        return empty

    def take(self, size: int, largest: int) -> tuple[int, int] | None:
        """Cut `size` from the smallest range that holds it, unless that exceeds `largest`."""
        self._begin()
        place = None
        index = bisect.bisect_left(self._by_size, (size,))
        if index < len(self._by_size) and self._by_size[index][0] <= largest:
            found, block, offset = self._by_size[index]
            self._unlist(block, offset, offset + found)
            self._list(block, offset + size, offset + found)
            place = (block, offset)
            self._taken[place] = size
        self._changing = False
        return place

    def give(self, block: int, offset: int) -> None:
        self._begin()
        end = offset + self._taken.pop((block, offset))
        low = self._start_before.get((block, offset), offset)
        high = self._end_after.get((block, end), end)
        self._unlist(block, low, offset)
        self._unlist(block, end, high)
        self._list(block, low, high)
        self._changing = False

    def _list(self, block: int, start: int, end: int) -> None:
        if start < end:
            self._end_after[block, start] = end
            self._start_before[block, end] = start
            bisect.insort(self._by_size, (end - start, block, start))

    def _unlist(self, block: int, start: int, end: int) -> None:
        if start < end:
            del self._end_after[block, start], self._start_before[block, end]
            del self._by_size[bisect.bisect_left(self._by_size, (end - start, block, start))]

    def _begin(self) -> None:
        if self._changing:
            self._by_size, self._end_after, self._start_before = [], {}, {}
            reached: dict[int, int] = {}
            for (block, offset), size in sorted(self._taken.items()):
                self._list(block, reached.get(block, 0), offset)
                reached[block] = offset + size
            for block, size in self._blocks.items():
                self._list(block, reached.get(block, 0), size)
        self._changing = True

"""The error for an index out of bounds, which names the user's line though it comes later.

Each line that indexes has a number. The kernel is given it, and reports it with the index.
"""

from __future__ import annotations

import itertools

from numba_vulkan.algorithms.library import LibraryDispatcher
from numba_vulkan.base.errors import Place, describe, users_frame
from numba_vulkan.base.faults import Filter, Stop

_numbers: dict[tuple[str, int], int] = {}
_unused = itertools.count()


def out_of_bounds(index: int, axis: int, extent: int) -> IndexError:
    return IndexError(f"index {index} is out of bounds for axis {axis} with size {extent}")


def calling_line() -> int:
    frame, _ = users_frame()
    line = frame.f_code.co_filename, frame.f_lineno
    return _numbers[line] if line in _numbers else _numbers.setdefault(line, next(_unused))


def _reworded(error: BaseException, stop: Stop) -> BaseException:
    if not isinstance(error, IndexError):
        return error
    *facts, number = error.args
    lines = [Place(*line) for line, known in list(_numbers.items()) if known == number]
    error = out_of_bounds(*facts)
    error.add_note(describe("The array of indices was used at", lines))
    return error


class IndexingDispatcher(LibraryDispatcher):
    """For a kernel that raises ``IndexError(index, axis, extent, line)``."""

    @property
    def fault_filter(self) -> Filter:
        return _reworded

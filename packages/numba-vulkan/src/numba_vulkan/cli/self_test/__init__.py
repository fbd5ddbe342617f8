"""``doctor --thorough``: kernels whose results are compared with NumPy's on the CPU."""

from __future__ import annotations

import time
import traceback
import warnings
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from numba_vulkan.base.errors import UnsupportedError
from numba_vulkan.cli.self_test import arithmetic, cooperation, library
from numba_vulkan.cli.self_test.checks import CHECKS, Comparison

__all__ = ["arithmetic", "cooperation", "library", "run_checks"]


class Verdict(NamedTuple):
    name: str
    #: What went wrong, or None.
    problem: str | None
    seconds: float
    #: The problem is that we refuse a kernel on this device, so no result was wrong.
    skipped: bool = False


def run_checks() -> Iterator[Verdict]:
    """Run each check on this thread's device."""
    for name, check in CHECKS.items():
        start, skipped = time.perf_counter(), False
        try:
            with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
                problem = next(filter(None, map(_difference, check())), None)
        except UnsupportedError as error:
            problem, skipped = f"{error.cause} {error.remedy}".strip(), True
        except Exception as error:
            problem = "".join(traceback.format_exception_only(error)).strip()
        yield Verdict(name, problem, time.perf_counter() - start, skipped)


def _difference(comparison: Comparison) -> str | None:
    what, found, expected, tolerance = comparison
    found, expected = np.asarray(found), np.asarray(expected)
    if found.shape != expected.shape:
        return f"{what} has shape {found.shape}, not {expected.shape}"
    right = np.isclose(found, expected, tolerance, 0, True) if tolerance else found == expected
    if found.dtype.kind == "f" and not tolerance:
        signs = np.signbit(found) == np.signbit(expected)
        right = right & signs | np.isnan(found) & np.isnan(expected)
    if right.all():
        return None
    at = tuple(np.argwhere(~right)[0].tolist())
    count = f"{np.count_nonzero(~right):,} of {right.size:,} differ"
    return f"{what}{list(at)} is {found[at]}, not {expected[at]}; {count}"

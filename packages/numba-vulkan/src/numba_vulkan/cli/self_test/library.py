"""Checks of the array library, each a function that runs under NumPy and under ours."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from types import ModuleType
from typing import Any

import numpy as np

import numba_vulkan.numpy as xp
from numba_vulkan.cli.self_test.checks import CHECKS, Check, Comparison

Case = Callable[[ModuleType, Any], Any]
_CASES: dict[str, Case] = {
    "expressions": lambda m, a: m.where(a > 1.5, m.exp(-a) * a, a[::-1] + a[0]),
    "reductions": lambda m, a: a.sum(0) * a.max() + a.argmax(1).sum(),
    "scans": lambda m, a: m.cumsum(a.ravel() > 1.5),
    "masks": lambda m, a: a[a > 1.7],
    "sorting": lambda m, a: m.argsort(a.ravel(), kind="stable"),
    "matrix products": lambda m, a: a @ a.T,
    "solving": lambda m, a: m.linalg.solve(a[:40, :40] + 90 * m.eye(40, dtype=a.dtype), a[0, :40]),
    "transforms": lambda m, a: m.fft.ifft2(m.fft.fft2(a) * 2).real + m.fft.rfft(a)[:, :1].real,
}


def _against_numpy(case: Case) -> Check:
    def compare() -> Iterator[Comparison]:
        values = 1 + np.random.default_rng(0).random((150, 211), np.float32)
        expected = case(np, values)
        tolerance = 1e-4 if expected.dtype.kind == "f" else 0
        yield Comparison("result", xp.asnumpy(case(xp, xp.asarray(values))), expected, tolerance)

    return compare


CHECKS.update({f"arrays: {name}": _against_numpy(case) for name, case in _CASES.items()})

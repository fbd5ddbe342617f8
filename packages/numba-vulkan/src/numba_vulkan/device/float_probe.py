"""Finds whether a driver computes floats with fast math though a module forbids it.

The kernel is compiled as any other is, with every way around such liberties that the compiler has.
"""

from __future__ import annotations

import dataclasses
import functools

import numpy as np

import nv_compiler
from numba_vulkan.device.fault_probes import THREADS, Run, row_accesses
from nv_compiler import Features

#: Each thread has a row with a large and a small number and a special one, and then these results.
#: The first is what the sum of the two numbers lost, which is 0 if operations are reordered.
_RESULTS = "lost", "is_nan", "not_above", "is_infinite", "plus_zero", "times_zero"
_COLUMNS = 3 + len(_RESULTS)

_KERNEL = """
declare i32 @nv.local_id.x()

define void @probe(ptr %rows) {{
  %i = call i32 @nv.local_id.x()
  {places}
  %large = load float, ptr %at0
  %small = load float, ptr %at1
  %special = load float, ptr %at2
  %sum = fadd float %large, %small
  %added = fsub float %sum, %large
  %lost = fsub float %small, %added
  %unordered = fcmp uno float %special, %special
  %is_nan = select i1 %unordered, float %large, float %small
  %below = fcmp ule float %special, %small
  %not_above = select i1 %below, float %large, float %small
  %endless = fcmp oeq float %special, 0x7FF0000000000000
  %is_infinite = select i1 %endless, float %large, float %small
  %plus_zero = fadd float %special, 0.0
  %times_zero = fmul float %special, 0.0
  {stores}
  ret void
}}
"""


def forces_fast_math(features: Features, run: Run) -> bool:
    rows = np.zeros((THREADS, _COLUMNS), np.float32)
    large, small, special = rows.T[:3]
    # Their sum is the large one, whether the device rounds to nearest or towards zero.
    large[:], small[:] = 2.0**40, 1 + np.arange(THREADS)
    special[:] = np.resize([np.nan, np.inf, -np.inf, -0.0, -3, 1000], THREADS)
    tests = np.isnan(special), ~(special > small), special == np.inf
    with np.errstate(invalid="ignore"):
        chosen = (np.where(test, large, small) for test in tests)
        expected = np.array([small, *chosen, special + 0, special * 0])
    found = run(shader_for(features), rows).T[3:]
    # The order of operations is all that Vulkan promises of every device.
    promised = slice(None if 32 in features.preserve_specials else 1)
    return not identical(found[promised], expected[promised])


def identical(found: np.ndarray, expected: np.ndarray) -> bool:
    same = (found == expected) & (np.signbit(found) == np.signbit(expected))
    return bool(np.all(same | np.isnan(found) & np.isnan(expected)))


@functools.lru_cache(maxsize=1)
def shader_for(features: Features) -> nv_compiler.Shader:
    text = _KERNEL.format(**row_accesses("float", _COLUMNS, _RESULTS))
    wary = dataclasses.replace(features, folds_floats=True, forces_fast_math=False)
    options = nv_compiler.Options(local_size=(THREADS, 1, 1))
    return nv_compiler.compile_llvm(text, "probe", wary, options)

"""One kernel that shows the faults of drivers that a few integers can show.

Each is known from one driver, and any other may share it. The kernel is compiled with the ways
around them turned off.
"""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable

import numpy as np

import nv_compiler
from nv_compiler import Features

THREADS = 128
#: Each thread has a row with its operands a, b, c and n, and then these results.
_RESULTS = "kept", "seen", "rounded", "extreme", "negated", "rest", "ratio", "sign", "lane", "first"
_COLUMNS = 4 + len(_RESULTS)
_OF_LANES = {"lane", "first"}
#: With these, warps go through shared memory.
_WITHOUT_SUBGROUPS: dict[str, object] = {
    "misreports_subgroups": True,
    "scatters_lanes": False,
    "subgroup_size": 1,
    "subgroup_operations": [],
    "matrix_shapes": [],
}

_KERNEL = """
declare i32 @nv.local_id.x()
declare float @nv.native.sqrt.f32(float)
declare i32 @nv.subgroup.lane()
declare i32 @nv.subgroup.shuffle.i32(i32, i32)
declare i32 @llvm.smax.i32(i32, i32)
declare i64 @llvm.usub.sat.i64(i64, i64)

define void @probe(ptr %rows) {{
entry:
  %i = call i32 @nv.local_id.x()
  %lane = call i32 @nv.subgroup.lane()
  %first = {first}
  {places}
  %a = load i32, ptr %at0
  %b = load i32, ptr %at1
  %c = load i32, ptr %at2
  %n = load i32, ptr %at3
  br label %walk
walk:
  %row = phi i32 [%i, %entry], [%kept, %walk]
  %link = getelementptr [{columns} x i32], ptr %rows, i32 %row, i32 3
  %kept = load i32, ptr %link
  %more = icmp ugt i32 %kept, 7
  br i1 %more, label %walk, label %search
search:
  %k = phi i32 [0, %walk], [%next, %search]
  %cell = getelementptr [{columns} x i32], ptr %rows, i32 %k, i32 3
  %seen = load i32, ptr %cell
  %next = add i32 %k, 1
  %below = icmp ult i32 %seen, %kept
  br i1 %below, label %search, label %end
end:
  %float = uitofp i32 %a to float
  %rounded = bitcast float %float to i32
  %minus = sub i32 0, %b
  %larger = call i32 @llvm.smax.i32(i32 %a, i32 %minus)
  %extreme = call i32 @llvm.smax.i32(i32 %larger, i32 %c)
  %short = trunc i32 %b to i16
  %turned = sub i16 0, %short
  %negated = sext i16 %turned to i32
  %count = sext i32 %n to i64
  %left = call i64 @llvm.usub.sat.i64(i64 %count, i64 3)
  %mixed = lshr i64 %left, 16
  %rest = trunc i64 %mixed to i32
  %wide = zext i32 %a to i64
  %quotient = udiv i64 %wide, %count
  %ratio = trunc i64 %quotient to i32
  %signed = sext i32 %b to i64
  ; A driver knows that this adds 0. If LLVM did, it would compare the word itself.
  %root = call float @nv.native.sqrt.f32(float 0.0)
  %bits = bitcast float %root to i32
  %zero = zext i32 %bits to i64
  %same = add i64 %signed, %zero
  %negative = icmp slt i64 %same, 0
  %sign = select i1 %negative, i32 %a, i32 %c
  {stores}
  ret void
}}
"""

Run = Callable[[nv_compiler.Shader, np.ndarray], np.ndarray]


def faults_shown(features: Features, run: Run) -> dict[str, object]:
    """Each fault that is presumed or found. `run` gives what one group makes of the rows."""
    wrong = _wrong_results(features, run)
    shown = {
        "forgets_loads": bool(wrong & {"kept", "seen"}),
        "misrounds_unsigned": "rounded" in wrong,
        "breaks_idioms": bool(wrong & {"extreme", "negated", "rest", "ratio"}),
        "misreads_signs": "sign" in wrong,
        "scatters_lanes": bool(wrong & _OF_LANES),
    }
    faults = {name: value or getattr(features, name) for name, value in shown.items()}
    # Numbering threads by their subgroups helps only if those are as wide as the driver says.
    renumbered = dataclasses.replace(features, scatters_lanes=True)
    if faults["scatters_lanes"] and _wrong_results(renumbered, run) & _OF_LANES:
        return faults | _WITHOUT_SUBGROUPS
    return faults


def _wrong_results(features: Features, run: Run) -> set[str]:
    shuffles = "shuffle" in features.subgroup_operations
    rows = _operands()
    # At worst, each thread is alone in a subgroup and is numbered as if that were full.
    room = np.tile(rows, (features.subgroup_size + 1 if features.scatters_lanes else 1, 1))
    found = dict(zip(_RESULTS, run(shader_for(features), room)[:THREADS].T[4:], strict=True))
    a, b, c, n = rows.T[:4]
    i, unsigned = np.arange(THREADS), a.view(np.uint32)
    lane = i % features.subgroup_size
    expected = {
        "kept": (kept := np.where(i < 8, n, n[i % 8 + 8])),
        "seen": kept,
        "rounded": unsigned.astype(np.float32).view(np.int32),
        "extreme": np.maximum(np.maximum(a, -b), c),
        "negated": -b.astype(np.int16),
        "rest": np.zeros(THREADS),
        "ratio": (unsigned // n.view(np.uint32)).view(np.int32),
        "sign": np.where(b < 0, a, c),
        "lane": lane,
        "first": i - lane if shuffles else i,
    }
    return {name for name in _RESULTS if not np.array_equal(found[name], expected[name])}


def row_accesses(type: str, columns: int, results: tuple[str, ...]) -> dict[str, str]:
    """The "places" of the cells in row ``%i``, and the "stores" of `results` to the last ones."""
    cell = f"getelementptr [{columns} x {type}], ptr %rows, i32 %i"
    stored = enumerate(results, columns - len(results))
    return {
        "places": "\n".join(f"%at{k} = {cell}, i32 {k}" for k in range(columns)),
        "stores": "\n".join(f"store {type} %{name}, ptr %at{k}" for k, name in stored),
    }


@functools.lru_cache(maxsize=1)
def shader_for(features: Features) -> nv_compiler.Shader:
    shuffles = "shuffle" in features.subgroup_operations
    text = _KERNEL.format(
        columns=_COLUMNS,
        first="call i32 @nv.subgroup.shuffle.i32(i32 %i, i32 0)" if shuffles else "add i32 %i, 0",
        **row_accesses("i32", _COLUMNS, _RESULTS),
    )
    trusting = dataclasses.replace(
        features,
        forgets_loads=False,
        breaks_idioms=False,
        misreads_signs=False,
        caps_loops=False,
        folds_floats=False,
        slow_phis=False,
    )
    options = nv_compiler.Options(local_size=(THREADS, 1, 1))
    return nv_compiler.compile_llvm(text, "probe", trusting, options)


def _operands() -> np.ndarray:
    i = np.arange(THREADS)
    rows = np.zeros((THREADS, _COLUMNS), np.int64)
    # Above 2**31 floats are 256 apart, and these lie just past the middle between two.
    rows[:, 0] = 3 * 2**30 + 512 * i + 129
    rows[:, 1] = np.where(i % 2, -(2**15), i - 64)
    rows[:, 2] = -1000
    # Links to other rows, in chains whose lengths differ among neighbours. Each ends at 1 to 7.
    rows[:, 3] = np.where(i < 16, i % 7 + 1, i % 8 + 8 * np.maximum(i // 8 - 1 - i % 3, 1))
    return rows.astype(np.int32)

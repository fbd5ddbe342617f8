"""What Vulkan does not report about a device, found by running one small kernel on it.

A wrong "no" costs only speed, and a wrong "yes" costs right answers, so each property must hold
on every one of operands chosen to break it.
"""

from __future__ import annotations

import dataclasses
import functools
import hashlib
import json
import platform
import random
import struct
import threading
import weakref
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

import nv_compiler
import nv_runtime
from numba_vulkan.base import settings
from numba_vulkan.base.files import read_checked, write_checked
from numba_vulkan.device import fault_probes, float_probe
from numba_vulkan.device.idle_probe import loads_idly
from nv_compiler import Features

__all__ = ["features_of", "prepare"]

#: Raise this when the probes change, so that stored findings are passed over.
_REVISION = 11
_THREADS = 512
#: A mask can take these faults from what the runtime presumes, and the findings repeat them.
_PRESUMED = "breaks_idioms", "forgets_loads", "folds_floats", "loads_idly", "misreads_signs"
#: No sample can vouch for every result of Exp2. NVIDIA's has been measured on all of them.
_NVIDIA = 0x10DE
#: Mesa's llvmpipe has left loops after 65,535 rounds. This many exceed that even if unrolled by 4.
_ROUNDS = 300_000
_FENCES = 200
_FLOATS: dict[int, tuple[str, type[np.floating]]] = {
    32: ("float", np.float32),
    64: ("double", np.float64),
}

#: Each thread has a row, which holds these operands and is then given the results.
_OPERANDS = "x", "y", "z", "a", "b", "c"
#: A driver may treat a constant divisor, or a root in the divisor, in a way of its own.
_RESULTS = {
    "quotient": ("nv.native.div", "%x", "%y"),
    "root": ("nv.native.sqrt", "%z"),
    "seventh": ("nv.native.div", "%x", "7.0"),
    "inverse": ("nv.native.div", "1.0", "%root"),
    "fma": ("nv.native.fma", "%a", "%b", "%c"),
    **{name: (f"llvm.{name}", "%y") for name in ("floor", "ceil", "trunc", "rint")},
    "by_zero": ("nv.native.div", "%x", "0.0"),
    "of_zero": ("nv.native.div", "0.0", "%x"),
    "plus_zero": ("fadd", "%x", "0.0"),
    "times_zero": ("fmul", "%x", "0.0"),
}

#: The first thread counts its way to a power of 3, in a loop whose length no compiler can foresee.
#: Another counts down to 0, past a fence each time that the rest of its group does not reach.
_KERNEL = """
declare i32 @nv.local_id.x()
declare i32 @nv.group_id.x()

define void @probe(ptr %state, ptr %rows32, ptr %rows64) {{
entry:
  %group = call i32 @nv.group_id.x()
  %lane = call i32 @nv.local_id.x()
  %first = mul i32 %group, 64
  %i = add i32 %first, %lane
  {calls}
  %chosen = icmp eq i32 %i, 0
  br i1 %chosen, label %start, label %other
other:
  %alone = icmp eq i32 %i, 64
  br i1 %alone, label %fencing, label %end
fencing:
  %tally = getelementptr i32, ptr %state, i32 1
  {fence}
  %left = atomicrmw sub ptr %tally, i32 1 monotonic
  %last = icmp ule i32 %left, 1
  br i1 %last, label %end, label %fencing
start:
  %goal = load i32, ptr %state
  br label %loop
loop:
  %rounds = phi i32 [0, %start], [%counted, %loop]
  %power = phi i32 [1, %start], [%next, %loop]
  %next = mul i32 %power, 3
  %counted = add i32 %rounds, 1
  %more = icmp ne i32 %next, %goal
  br i1 %more, label %loop, label %done
done:
  store i32 %counted, ptr %state
  br label %end
end:
  ret void
}}
"""

_known: weakref.WeakKeyDictionary[nv_runtime.Device, Features] = weakref.WeakKeyDictionary()
_lock = threading.Lock()


def features_of(device: nv_runtime.Device) -> Features:
    """What the compiler needs to know about `device`. It is probed once for each driver."""
    with _lock:
        if device not in _known:
            reported = _reported(device.info, device.features)
            # MoltenVK takes this from the process's settings, so no stored finding holds.
            if reported.through_metal and float_probe.forces_fast_math(reported, _runner(device)):
                reported = dataclasses.replace(reported, forces_fast_math=True)
            _known[device] = dataclasses.replace(reported, **_findings(device, reported))
        return _known[device]


def prepare(info: nv_runtime.DeviceInfo) -> None:
    """If the device will be probed, do now what needs no open device: most of the work."""
    reported = _reported(info, info.features)
    if not ((path := _file(info, reported)) and path.exists()):
        _shader(reported)
        fault_probes.shader_for(reported)
        float_probe.shader_for(reported)
        for width in _widths(reported):
            _rows(width)


def _reported(info: nv_runtime.DeviceInfo, features: nv_runtime.Features) -> Features:
    reported = Features.of(features)
    if info.vendor_id != _NVIDIA:
        return reported
    # It rounds doubles to nearest even anyway. Asked to, it spends an addition on each negation
    # that a multiply-add could take for free.
    return dataclasses.replace(reported, round_to_even=reported.round_to_even - {64})


def _findings(device: nv_runtime.Device, reported: Features) -> dict[str, Any]:
    path = _file(device.info, reported)
    stored = path and read_checked(path)
    found = json.loads(stored) if stored else _probe(device, reported)
    if path and not stored:
        write_checked(path, json.dumps(found).encode())
    return {name: frozenset(x) if isinstance(x, list) else x for name, x in found.items()}


def _file(info: nv_runtime.DeviceInfo, reported: Features) -> Path | None:
    """Where the findings are kept, if anything is."""
    modes = reported.preserve_specials, reported.preserve_subnormals, reported.round_to_even
    # A software driver's arithmetic is its host's, and hosts may share a home folder.
    host = platform.node() if reported.is_cpu else ""
    masked = reported.float64, reported.int64, reported.subgroup_size, *map(sorted, modes)
    presumed = [getattr(reported, name) for name in (*_PRESUMED, "forces_fast_math")]
    shuffles = "shuffle" in reported.subgroup_operations
    key = _REVISION, info.uuid, info.name, info.driver, host, masked, shuffles, presumed
    folder = settings.cache_folder()
    return folder and folder / "devices" / hashlib.sha256(repr(key).encode()).hexdigest()[:32]


def _arithmetic(width: int) -> str:
    """The LLVM function that turns the operands in one row into results."""
    type = _FLOATS[width][0]
    row = f"[{len(_RESULTS)} x {type}]"
    declarations, loads, calls = set(), [], []
    for column, (name, (function, *args)) in enumerate(_RESULTS.items()):
        loads.append(f"%at{column} = getelementptr {row}, ptr %rows, i32 %i, i32 {column}")
        if "." in function:
            callee = f"{type} @{function}.f{width}"
            declarations.add(f"declare {callee}({', '.join([type] * len(args))})")
            calls.append(f"%{name} = call {callee}({', '.join(f'{type} {x}' for x in args)})")
        else:
            calls.append(f"%{name} = {function} {type} {', '.join(args)}")
        calls.append(f"store {type} %{name}, ptr %at{column}")
    loads += [f"%{name} = load {type}, ptr %at{column}" for column, name in enumerate(_OPERANDS)]
    head = f"define void @probe{width}(ptr %rows, i32 %i) {{"
    return "\n".join([*sorted(declarations), head, *loads, *calls, "ret void", "}", ""])


def _widths(reported: Features) -> list[int]:
    return [32, 64] if reported.float64 else [32]


@functools.lru_cache(maxsize=1)
def _shader(reported: Features) -> nv_compiler.Shader:
    widths = _widths(reported)
    calls = "\n".join(f"call void @probe{w}(ptr %rows{w}, i32 %i)" for w in widths)
    fence = "" if reported.lacks_fences else "fence seq_cst"
    text = _KERNEL.format(calls=calls, fence=fence) + "".join(map(_arithmetic, widths))
    trusting = dataclasses.replace(
        reported,
        rounds_doubles=True,
        caps_loops=False,
        fences_wait=False,
        folds_floats=False,
        forces_fast_math=False,
    )
    return nv_compiler.compile_llvm(text, "probe", trusting)


def _runner(device: nv_runtime.Device) -> fault_probes.Run:
    return lambda shader, rows: run_shader(device, shader, shader.local_size[0], [rows])[0]


def _probe(device: nv_runtime.Device, reported: Features) -> dict[str, Any]:
    widths = _widths(reported)
    rows = [_rows(width) for width in widths]
    goal = np.array([pow(3, _ROUNDS, 2**32), _FENCES], np.uint32)
    rounds, *results = run_shader(device, _shader(reported), _THREADS, [goal, *rows])
    right = dict(zip(widths, map(_right_results, rows, results), strict=True))
    divisions = {"quotient", "seventh"}
    zeros = {"by_zero", "of_zero", "plus_zero", "times_zero"}
    run_group = _runner(device)
    return {
        **fault_probes.faults_shown(reported, run_group),
        "loads_idly": reported.loads_idly or loads_idly(device, reported, run_group),
        "forces_fast_math": float_probe.forces_fast_math(reported, run_group),
        "fused_multiply_add": [w for w in widths if "fma" in right[w]],
        "exact_division": [w for w in widths if divisions <= right[w]],
        "exact_sqrt": [w for w in widths if {"root", "inverse"} <= right[w]],
        "accurate_exp2": device.info.vendor_id == _NVIDIA and "fma" in right[32],
        # llvmpipe rounds 1.5 to 1, and leaves doubles above 2**24 as they are.
        "rounds_doubles": {"floor", "ceil", "trunc", "rint"} <= right.get(64, set()),
        "folds_floats": reported.folds_floats or any(not zeros <= right[w] for w in widths),
        "caps_loops": int(rounds[0]) != _ROUNDS,
        "fences_wait": int(rounds[1]) != 0,
    }


def _right_results(rows: np.ndarray, results: np.ndarray) -> set[str]:
    x, y, z, a, b, c = rows.T[: len(_OPERANDS)]
    fma = [float(int(p) * int(q) + int(r)) for p, q, r in zip(a, b, c, strict=True)]
    with np.errstate(all="ignore"):
        divisions = x / y, np.sqrt(z), x / 7, 1 / np.sqrt(z)
        zeros = x / 0, 0 / x, x + 0, x * 0
    roundings = np.floor(y), np.ceil(y), np.trunc(y), np.rint(y)
    expected = *divisions, np.array(fma), *roundings, *zeros
    columns = zip(_RESULTS, results.T, expected, strict=True)
    return {name for name, found, wanted in columns if float_probe.identical(found, wanted)}


@functools.cache
def _rows(width: int) -> np.ndarray:
    """Rows of dividend, divisor and radicand, then a, b and -(a * b) as rounded."""
    dtype = _FLOATS[width][1]
    info, rng = np.finfo(dtype), random.Random(0)
    bits, reach = info.nmant + 1, info.maxexp // 4 - 2

    def moved(n: int) -> float:
        return n * 4.0 ** (rng.randint(-reach, reach) - bits // 2)

    hard = islice(zip(hard_quotients(bits, rng), hard_roots(bits), strict=False), _THREADS)
    rows = [(moved(x), moved(y), moved(z), x, y) for (x, y), z in hard]
    operands = np.zeros((_THREADS, len(_RESULTS)), dtype)
    operands[:, :5] = rows
    operands[:, 5] = -(operands[:, 3] * operands[:, 4])
    big, small = info.max, info.tiny * 9
    edges = [(big, big / 3), (big / 3, big), (small, small * 3), (small * 5, small), (big, 0.5)]
    edges += [(0, 0), (-0.0, 3), (3, -0.0), (np.inf, np.inf), (-3, np.inf), (np.nan, 1)]
    edges += [(1, -(2.0**power) - 0.5) for power in range(0, bits, 4)]
    operands[: len(edges), :3] = [(x, y, x) for x, y in edges]
    # The math library divides subnormals rightly on any device, so the device must do as well.
    operands[-2:, :3] = [(small, 1000, small / 1000), (small, 9999, small / 9999)]
    return operands


def hard_quotients(bits: int, rng: random.Random) -> Iterator[tuple[int, int]]:
    """Integers of `bits` bits whose quotients all but lie halfway between two floats."""
    modulus = 2 ** (bits + 1)
    while True:
        # A divisor of nearly all ones also has the reciprocal that is hardest to round.
        divisor = 2**bits - 1 - 2 * rng.getrandbits(rng.choice([2, bits - 2, bits - 2, bits - 2]))
        miss = rng.choice([-3, -1, 1, 3])
        midpoint = miss * pow(divisor, -1, modulus) % modulus
        if midpoint > modulus // 2:
            yield (midpoint * divisor - miss) // modulus, divisor


def hard_roots(bits: int) -> Iterator[int]:
    """Floats of `bits` bits whose square roots lie ever less near halfway between two floats."""
    for miss in (sign * 8 * i + 1 for i in range(2 ** (bits - 4)) for sign in (1, -1)):
        # Hensel's lifting solves root**2 = miss, modulo 2**(bits + 1).
        root = 1
        for bit in range(3, bits + 1):
            root += ((root * root - miss) >> bit & 1) << (bit - 1)
        for midpoint in (2**bits + root, 2 ** (bits + 1) - root):
            square = midpoint * midpoint - miss
            if square % 2 ** (square.bit_length() - bits) == 0:
                yield square >> (bits // 2 * 2)


def run_shader(
    device: nv_runtime.Device,
    shader: nv_compiler.Shader,
    threads: int,
    arrays: Sequence[np.ndarray],
) -> list[np.ndarray]:
    """Run whole groups of a kernel whose parameters are `arrays`, and give what they became."""
    buffers = [device.to_buffer(array) for array in arrays]
    status = device.to_buffer(bytes(struct.calcsize(nv_compiler.STATUS_FORMAT)))
    constants = device.to_buffer(shader.constants)
    values: dict[int | str, int] = {i: buffer.address for i, buffer in enumerate(buffers)}
    values |= {"nv.status": status.address, "nv.constants": constants.address, "nv.fault_base": 1}
    pipeline = device.pipeline(
        shader.spirv,
        argument_bytes=shader.size,
        subgroup_size=shader.subgroup_size,
        check_loops=False,
    )
    groups = threads // shader.local_size[0], 1, 1
    device.default_stream.launch(pipeline, groups, shader.pack(values))
    return [b.read(a.dtype).reshape(a.shape) for a, b in zip(arrays, buffers, strict=True)]

"""Runs functions of the math library on a device, through the real compiler."""

import dataclasses
import functools

import numpy as np

import nv_compiler
import nv_runtime
from numba_vulkan.device.probing import features_of, run_shader

_TYPES = {
    "bool": "i1",
    "float16": "half",
    "float32": "float",
    "float64": "double",
    "int32": "i32",
    "uint32": "i32",
    "int64": "i64",
    "uint64": "i64",
}
_NONE = frozenset()
_INEXACT = {"exact_division": _NONE, "exact_sqrt": _NONE}

#: Changes to the device's features that take the library down its other paths.
VARIANTS = {
    "as-probed": {},
    "inexact": _INEXACT,
    "device-exp2": {"accurate_exp2": True},
    "plain": {
        **_INEXACT,
        "accurate_exp2": False,
        "fused_multiply_add": _NONE,
        "rounds_doubles": False,
        "int64": False,
        "float16": False,
    },
}
#: Devices that compute float64 in software.
SOFT = {"soft": {"float64": False}, "soft-32": {"float64": False, "int64": False}}


@functools.cache
def device():
    return nv_runtime.open_device()


def features(variant="as-probed"):
    return dataclasses.replace(features_of(device()), **(VARIANTS | SOFT)[variant])


@functools.cache
def _compiled(operation, declaration, dtypes, features, narrow):
    *sources, result = (_TYPES[dtype.name] for dtype in dtypes)
    loads = "\n".join(
        f"%at{k} = getelementptr {type}, ptr %in{k}, i32 %i\n%x{k} = load {type}, ptr %at{k}"
        for k, type in enumerate(sources)
    )
    text = f"""
        declare i32 @nv.local_id.x()
        declare i32 @nv.group_id.x()
        {declaration}
        define void @kernel({"".join(f"ptr %in{k}, " for k in range(len(sources)))} ptr %out) {{
          %group = call i32 @nv.group_id.x()
          %lane = call i32 @nv.local_id.x()
          %first = mul i32 %group, 64
          %i = add i32 %first, %lane
          {loads}
          %y = {operation}
          %at = getelementptr {result}, ptr %out, i32 %i
          store {result} %y, ptr %at
          ret void
        }}"""
    options = nv_compiler.Options(narrow_floats=narrow, soft_floats=True)
    return nv_compiler.compile_llvm(text, "kernel", features, options)


def _run(operation, declaration, arrays, dtype, variant, narrow=False):
    dtypes, count = (*(x.dtype for x in arrays), dtype), len(arrays[0])
    target = dataclasses.replace(features(variant), float64=False) if narrow else features(variant)
    shader = _compiled(operation, declaration, dtypes, target, narrow)
    threads = -(-count // 64) * 64
    padded = [np.resize(x, threads) for x in arrays] + [np.zeros(threads, dtype)]
    return run_shader(device(), shader, threads, padded)[-1][:count]


def evaluate(name, *arrays, result=None, variant="as-probed", flags=""):
    """One function of the library on each element of `arrays`, at most four million."""
    dtype = np.dtype(result or arrays[0].dtype)
    callee = f"{_TYPES[dtype.name]} @nv.math.{name}.f{8 * arrays[0].itemsize}"
    args = ", ".join(f"{_TYPES[x.dtype.name]} %x{k}" for k, x in enumerate(arrays))
    return _run(
        f"call {flags} {callee}({args})", f"declare {callee}({args})", arrays, dtype, variant
    )


def apply(instruction, operands, x):
    """One of LLVM's instructions, among whose `operands` is %x0."""
    return _run(f"{instruction} {_TYPES[x.dtype.name]} {operands}", "", [x], x.dtype, "as-probed")


def compute(operation, *arrays, result, variant):
    """One instruction of LLVM's, on %x0, %x1 and so on."""
    return _run(operation, "", arrays, np.dtype(result), variant)


def convert(instruction, x, result, narrow=False):
    """One of LLVM's conversions, for a device without the types that would make it easy."""
    operation = f"{instruction} {_TYPES[x.dtype.name]} %x0 to {_TYPES[np.dtype(result).name]}"
    return _run(operation, "", [x], np.dtype(result), "plain", narrow)


@functools.cache
def flushes(dtype, fma=False):
    """Whether the device's own sums, or its `fma`, take subnormal numbers for zero."""
    tiny, one = np.full(1, np.finfo(dtype).tiny, dtype), np.ones(1, dtype)
    larger = tiny * dtype(1.5)
    found = evaluate("fma", one, larger, -tiny) if fma else evaluate("fdim", larger, tiny)
    return bool(found[0] == 0)


def differences(found, expected):
    """Where two arrays do not have the same bits, with any NaN as good as another."""
    same = (found == expected) & (np.signbit(found) == np.signbit(expected))
    return np.flatnonzero(~(same | np.isnan(found) & np.isnan(expected)))


def assert_identical(found, expected, *operands):
    wrong = differences(found, expected)
    shown = [
        ([x[i].item() for x in operands], found[i].item(), expected[i].item()) for i in wrong[:8]
    ]
    assert not shown, f"{len(wrong)} of {len(found)} differ (operands, found, expected): {shown}"

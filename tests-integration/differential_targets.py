"""Runs a random program with CPU Numba, and on the device."""

import functools
import itertools
import linecache
import math
from dataclasses import replace

import numba
import numpy as np

import numba_vulkan as nv
from numba_vulkan.cuda.dispatcher import CUDADispatcher
from numba_vulkan.launch.binding import LaunchCache
from random_expressions import FLOATS, LONG_INTEGERS, SHORT_INTEGERS
from random_programs import PARAMETERS

callee = numba.njit(error_model="numpy")


@callee
def snap(x):
    """Zero in place of what a device might flush."""
    return x - x if abs(x) < np.float32(1e-20) else x


@callee
def truncated(x):
    """An integer for any float. The bare conversion is undefined out of range."""
    return np.int32(x) if abs(x) < np.float32(2e9) else np.int32(77)


@callee
def _rounded_to_half(x):
    """CPU Numba has no float16."""
    if not abs(x) < 65520:
        return x * np.float32(np.inf)
    unit = math.ldexp(1.0, max(math.frexp(x)[1], -13) - 11)
    return np.float32(np.rint(x / unit) * unit)


def _half_arithmetic(half):
    # float32 has over twice the bits, so rounding to it first changes neither result.
    return {
        "half_sum": callee(lambda x, y: np.float32(half(half(x) + half(y)))),
        "half_product": callee(lambda x, y: np.float32(half(half(x) * half(y)))),
    }


@callee
def _add(array, index, value):
    array[index] += value


_COMMON = {
    **{name: getattr(numba, name) for name in SHORT_INTEGERS + LONG_INTEGERS + FLOATS},
    **{"math": math, "np": np, "callee": callee, "snap": snap, "truncated": truncated},
}
_ON_CPU = {**_half_arithmetic(_rounded_to_half), "add": _add, "local_array": np.empty}
ON_DEVICE = {
    **_half_arithmetic(numba.types.float16),
    **{name: getattr(nv, name) for name in ("barrier", "global_id", "global_size", "local_id")},
    **{"add": nv.atomic.add, "local_array": nv.local.array, "shared_array": nv.shared.array},
}
#: On the CPU a thread is told its place, and is a generator that yields at each barrier.
_AS_THREAD = {
    f"({PARAMETERS})": f"(global_id, local_id, global_size, memory, {PARAMETERS})",
    **{
        f"{name}({axis})": f"{name}[{axis}]"
        for name in ("global_id", "local_id", "global_size")
        for axis in (0, 1)
    },
    "shared = shared_array": "shared = memory  # ",
    "barrier()": "yield 0",
}


def defined_kernel(source, names):
    file = f"<program {hash(source):x}>"
    linecache.cache[file] = len(source), None, source.splitlines(keepends=True), file
    namespace = {"__name__": __name__, **_COMMON, **names}
    exec(compile(source, file, "exec"), namespace)
    return namespace["kernel"]


def on_cpu(program):
    """The arguments, after the program has run."""
    source = functools.reduce(
        lambda text, pair: text.replace(*pair), _AS_THREAD.items(), program.source
    )
    thread, arguments = callee(defined_kernel(source, _ON_CPU)), program.arguments()
    (width, height), extent = program.group_size, np.multiply(program.groups, program.group_size)
    for left, top in itertools.product(range(0, extent[0], width), range(0, extent[1], height)):
        memory = np.zeros(width * height, program.types[0])
        waiting = [
            thread((left + x, top + y), (x, y), tuple(extent), memory, *arguments)
            for x, y in itertools.product(range(width), range(height))
        ]
        while waiting := [t for t in waiting if t is not None and next(t, None) is not None]:
            pass
    return arguments


_NONE = frozenset()
_SMALL_DEVICE = {
    **dict.fromkeys(["int8", "int16", "int64", "float16", "storage8", "storage16"], False),
    **dict.fromkeys(["int64_atomics", "shared_int64_atomics"], False),
    **dict.fromkeys(["exact_division", "exact_sqrt", "fused_multiply_add"], _NONE),
    "max_push_constant_bytes": 128,
}
#: Changes to the device's features, and to what else the launch would tell the compiler.
SETTINGS = {
    "plain": ({}, {"merge": 1}),
    "merged": (
        {"is_cpu": False, "breaks_idioms": True, "exact_division": _NONE, "exact_sqrt": _NONE},
        {"merge": 4},
    ),
    "full-grid": ({"is_cpu": False, "breaks_idioms": True}, {"merge": None, "sparse_grid": False}),
    "sparse-grid": ({"is_cpu": False}, {"merge": 1, "sparse_grid": True}),
    "halves": ({"is_cpu": False, "breaks_int64": True}, {"merge": None}),
    "small-device": (_SMALL_DEVICE, {"merge": 2}),
}


class _Adjustable:
    setting = "plain"

    def kernel_for(self, spec):
        features, changes = SETTINGS[self.setting]
        return super().kernel_for(
            replace(spec, features=replace(spec.features, **features), **changes)
        )

    def use(self, setting):
        """Forget the launches made so far, but not Numba's work."""
        self.setting, self._launches = setting, LaunchCache()


class _Dispatcher(_Adjustable, nv.VulkanDispatcher):
    pass


class _CUDADispatcher(_Adjustable, CUDADispatcher):
    pass


def device_runner(program, names=ON_DEVICE, for_cuda=False, narrow=None):
    """A function from a setting to the arguments after the program has run under it."""
    function = defined_kernel(program.source, names)
    options = {"narrow": narrow, "soft_float64": True}
    kernel = _CUDADispatcher(function) if for_cuda else _Dispatcher(function, options)

    def run(setting):
        arguments = program.arguments()
        kernel.use(setting)
        kernel[program.groups, program.group_size](*arguments)
        return arguments

    return run

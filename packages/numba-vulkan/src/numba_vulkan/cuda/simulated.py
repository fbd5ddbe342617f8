"""What the names of numba.cuda do in the simulator."""

from __future__ import annotations

import collections
import functools
import math
import operator
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import numpy as np
from numba.core import extending, types
from numba.np.numpy_support import as_dtype

from numba_vulkan.cuda import arithmetic, cache_hints, cg, const, threads, vector_types, warps
from numba_vulkan.cuda.dialect import mode_of_process
from numba_vulkan.cuda.dispatcher import CUDADispatcher
from numba_vulkan.frontend.target.bundles import WARP
from numba_vulkan.launch.arguments import typeof
from numba_vulkan.launch.launcher import Launcher
from numba_vulkan.simulator.intrinsics import PerThread, along, nothing, surroundings
from numba_vulkan.simulator.scheduling import Meeting, current
from numba_vulkan.simulator.subgroups import together

#: Modules whose intrinsics only compute on numbers.
_ARITHMETIC = tuple(f"numba_vulkan.cuda.{m}" for m in ("arithmetic", "bf16", "fp16", "libdevice"))


class _Dim3:
    def __init__(self, quantity: str) -> None:
        self._quantity = quantity

    x, y, z = (property(lambda self, i=i: along(self._quantity, i)) for i in range(3))  # type: ignore[misc]

    def __repr__(self) -> str:
        return f"({self.x}, {self.y}, {self.z})"


def _along_axes(quantity: str, ndim: int) -> int | tuple[int, ...]:
    return along(quantity, 0) if ndim == 1 else tuple(along(quantity, i) for i in range(ndim))


def _in_block(predicate: Any) -> list[bool]:
    return list(current().meet(Meeting("group", bool(predicate))).values())


def _sync_grid() -> None:
    current().meet(Meeting("grid"))


def _lane() -> int:
    return current().rank % WARP


def _in_warp(mask: Any, value: Any) -> dict[int, Any]:
    met = current().meet(Meeting("warp", value, mask=int(mask) & 0xFFFFFFFF))
    return {rank % WARP: its for rank, its in met.items()}


def _syncwarp(mask: Any = 0xFFFFFFFF) -> None:
    _in_warp(mask, None)


def _mask(lanes: dict[int, Any]) -> np.uint32:
    return np.uint32(sum(1 << lane for lane, holds in lanes.items() if holds))


def _fetch(source: Callable[[int, int], int], mask: Any, value: Any, operand: Any) -> Any:
    return _in_warp(mask, value).get(source(_lane(), int(operand) % WARP), value)


def _load(array: np.ndarray, i: Any) -> Any:
    return array[i]


def _store(array: np.ndarray, i: Any, value: Any) -> None:
    array[i] = value


def _alike(mask: Any, value: Any) -> dict[int, bool]:
    own = np.asarray(value).tobytes()
    return {lane: its == own for lane, its in _in_warp(mask, own).items()}


def _match_all(mask: Any, value: Any) -> tuple[np.uint32, bool]:
    lanes = _alike(mask, value)
    return (_mask(lanes), True) if all(lanes.values()) else (np.uint32(0), False)


def _vector_maker(vector: vector_types.VectorType) -> Callable[..., tuple[Any, ...]]:
    made: Any = collections.namedtuple(vector.name, vector.attr_names)  # type: ignore[misc]
    return lambda *parts: made(*np.hstack(parts).astype(as_dtype(vector.base_type)))


@functools.cache
def _evaluator(function: Any, argtypes: tuple[types.Type, ...]) -> tuple[CUDADispatcher, Any, int]:
    """A kernel that stores what `function` returns, with the dtype and the count of that."""
    call = CUDADispatcher(lambda args: function(*args))
    packed = (types.BaseTuple.from_types(argtypes),)
    returns = call.compile_in_mode(mode_of_process(), packed).signature.return_type
    if not isinstance(returns, types.BaseTuple):

        def store(out: Any, args: Any) -> None:
            out[0]["f0"] = call(args)

        return CUDADispatcher(store), np.dtype([("f0", as_dtype(returns))]), 1

    def store_two(out: Any, args: Any) -> None:  # None of them returns more.
        out[0]["f0"], out[0]["f1"] = call(args)

    fields = [(f"f{i}", as_dtype(item)) for i, item in enumerate(returns)]
    return CUDADispatcher(store_two), np.dtype(fields, align=True), len(fields)


def _on_device(function: Any, *args: Any) -> Any:
    """The device computes these, as a second version in Python would round otherwise."""
    kernel, dtype, count = _evaluator(function, tuple(map(typeof, args)))
    kernel.advised, out = False, np.zeros(1, dtype)
    Launcher(kernel, (1, 1, 1), (1, 1, 1), device=surroundings.get().device())(out, args)
    return out[0][0] if count == 1 else tuple(out[0])


_STAND_INS: list[tuple[object, object]] = [
    *(
        (dim3, _Dim3(dim3._numba_type_.quantity))
        for dim3 in (threads.threadIdx, threads.blockIdx, threads.blockDim, threads.gridDim)
    ),
    (threads.grid, functools.partial(_along_axes, "global_id")),
    (threads.gridsize, functools.partial(_along_axes, "global_size")),
    (threads.syncthreads_count, lambda predicate: sum(_in_block(predicate))),
    (threads.syncthreads_and, lambda predicate: int(all(_in_block(predicate)))),
    (threads.syncthreads_or, lambda predicate: int(any(_in_block(predicate)))),
    (threads.nanosleep, nothing),
    (cg.this_grid, lambda: SimpleNamespace(sync=_sync_grid)),
    (const.array_like, lambda ndarray: ndarray),
    (arithmetic.selp, lambda test, a, b: a if test else b),
    (warps.laneid, PerThread(_lane)),
    (warps.lanemask_lt, lambda: np.uint32((1 << _lane()) - 1)),
    (warps.activemask, lambda: _mask(together(True, WARP))),
    (warps.syncwarp, _syncwarp),
    (warps.ballot_sync, lambda mask, predicate: _mask(_in_warp(mask, predicate))),
    (warps.all_sync, lambda mask, predicate: all(_in_warp(mask, predicate).values())),
    (warps.any_sync, lambda mask, predicate: any(_in_warp(mask, predicate).values())),
    (warps.eq_sync, lambda mask, predicate: all(_alike(mask, bool(predicate)).values())),
    (warps.shfl_sync, lambda mask, value, src_lane: _fetch(lambda _, n: n, mask, value, src_lane)),
    (warps.shfl_up_sync, lambda mask, value, delta: _fetch(operator.sub, mask, value, delta)),
    (warps.shfl_down_sync, lambda mask, value, delta: _fetch(operator.add, mask, value, delta)),
    (
        warps.shfl_xor_sync,
        lambda mask, value, lane_mask: _fetch(int.__xor__, mask, value, lane_mask),
    ),
    (warps.match_any_sync, lambda mask, value: _mask(_alike(mask, value))),
    (warps.match_all_sync, _match_all),
    *(
        (getattr(cache_hints, name), _load if name[0] == "l" else _store)
        for name in cache_hints.__all__
    ),
]
_BY_ID = {id(name): found for name, found in _STAND_INS}


def _on_floats(ufunc: np.ufunc, python: Callable[..., Any], *args: Any) -> Any:
    if len(args) < ufunc.nin or not all(isinstance(x, float | np.floating) for x in args):
        return python(*args)
    return ufunc(*args) if ufunc.nin == 1 else functools.reduce(ufunc, args)


#: As in `numba_vulkan.cuda.redefinitions`: floats stay floats, and an extreme passes over NaN.
REDEFINED: dict[object, object] = {
    python: functools.partial(_on_floats, ufunc, python)
    for python, ufunc in (
        *((getattr(math, name), getattr(np, name)) for name in ("floor", "ceil", "trunc")),
        *((min, np.fmin), (max, np.fmax)),
    )
}


def stand_in(value: object) -> object:
    """None for what is not this front's."""
    if id(value) in _BY_ID:
        return _BY_ID[id(value)]
    if isinstance(value, vector_types.Constructor):
        return _vector_maker(vector_types.vector_types[value.__name__])
    if isinstance(value, extending._Intrinsic) and value.__module__ in _ARITHMETIC:
        return functools.partial(_on_device, value)
    return None

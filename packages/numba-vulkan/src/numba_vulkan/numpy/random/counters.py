"""The state of a generator, which is a key and a count of draws, and one draw from it."""

from __future__ import annotations

import math
import threading
from collections.abc import Callable, Mapping, Sequence
from typing import TypeAlias, cast

import numpy as np
from numpy.random import SeedSequence
from numpy.typing import ArrayLike, DTypeLike

from numba_vulkan.algorithms.random import philox
from numba_vulkan.arrays.layout import as_shape
from numba_vulkan.device.current import refuse_while_recording
from numba_vulkan.numpy import ufuncs
from numba_vulkan.numpy.arguments import ShapeLike, device_among, setting, unmoved
from numba_vulkan.numpy.array import asarray, ndarray
from numba_vulkan.numpy.elementwise import indices_along, scalar_function

Seed: TypeAlias = int | Sequence[int] | np.ndarray | ndarray | SeedSequence | None
Size: TypeAlias = ShapeLike | None

_bits, _up_to = scalar_function(philox.bits), scalar_function(philox.up_to)
_UNIFORM = {4: scalar_function(philox.uniform32), 8: scalar_function(philox.uniform64)}
_NORMAL = {4: scalar_function(philox.normal32), 8: scalar_function(philox.normal64)}
_counting = threading.Lock()


class Philox:
    """The bit generator. Its numbers are not those of NumPy's class of this name."""

    def __init__(self, seed: Seed = None) -> None:
        seed = setting(seed).tolist() if isinstance(seed, ndarray) else seed
        self.seed_seq = seed if isinstance(seed, SeedSequence) else SeedSequence(seed)
        self._key = int(self.seed_seq.generate_state(1, np.uint64)[0])
        self._draws = 0

    @property
    def state(self) -> dict[str, str | int]:
        return {"bit_generator": "Philox4x32", "key": self._key, "draws": self._draws}

    @state.setter
    def state(self, state: Mapping[str, str | int]) -> None:
        if not isinstance(state, Mapping) or state.get("bit_generator") != "Philox4x32":
            raise ValueError("the state must be one that a generator of this library gave")
        self._key, self._draws = int(state["key"]), int(state["draws"])

    def spawn(self, n_children: int) -> list[Philox]:
        return [Philox(child) for child in self.seed_seq.spawn(n_children)]

    def _next(self) -> tuple[np.uint64, np.uint64]:
        refuse_while_recording("draw random numbers, which each replay would repeat,")
        with _counting:
            self._draws += 1
            return np.uint64(self._key), np.uint64(self._draws - 1)


class Draws:
    """Arrays of one shape, each of new random numbers."""

    def __init__(
        self, source: Philox, size: Size, *parameters: ArrayLike, dtype: DTypeLike = np.float64
    ) -> None:
        self.dtype = np.dtype(dtype)
        self._source, self._device = source, device_among(*parameters)
        given = [unmoved(p) for p in parameters]
        if any(p.dtype.kind not in "biuf" for p in given):
            raise TypeError("the parameters of a distribution must be real numbers")
        #: Those from the host are still there, so that checking them waits for nothing.
        self.given = given
        shapes = [p.shape for p in given]
        self.shape = np.broadcast_shapes(*shapes) if size is None else as_shape(size)
        if shapes and np.broadcast_shapes(self.shape, *shapes) != self.shape:
            raise ValueError(f"size {self.shape} does not fit parameters of shapes {shapes}")

    def operand(self, value: ArrayLike, dtype: DTypeLike | None = None) -> ndarray:
        """A parameter for an expression. A number stays one, which needs no upload."""
        dtype = self.dtype if dtype is None else dtype
        if isinstance(value, ndarray) or np.ndim(value):
            return asarray(value, dtype, device=self._device)
        return cast(ndarray, np.asarray(value).astype(dtype)[()])

    def of(
        self, function: Callable[..., ndarray], dtype: DTypeLike, *operands: ArrayLike
    ) -> ndarray:
        """`function` of the key, the next draw, each element's index and the operands."""
        # Numbers alone need no broadcasting, so one kernel then serves every shape.
        flat = not any(isinstance(operand, ndarray) and operand.ndim for operand in operands)
        index = indices_along((math.prod(self.shape),), 0, np.int64, self._device)
        index = index if flat else index.reshape(self.shape)
        result = function(np.dtype(dtype), *self._source._next(), index, *operands)
        return result if result.shape == self.shape else result.reshape(self.shape)

    def looped(self, function: Callable[..., ndarray], *parameters: ArrayLike) -> ndarray:
        return self.of(function, np.float64, *(self.operand(p, np.float64) for p in parameters))

    def bits(self) -> ndarray:
        return self.of(_bits, np.uint64)

    def up_to(self, most: ArrayLike) -> ndarray:
        return self.of(_up_to, np.uint64, self.operand(most, np.uint64))

    def uniform(self, *, positive: bool = False) -> ndarray:
        """From 0 up to 1. The first is left out if `positive`, and the last always."""
        return self.of(_UNIFORM[self.dtype.itemsize], self.dtype, np.uint64(positive))

    def exponential(self) -> ndarray:
        if self.dtype == np.float64:
            return -ufuncs.log(self.uniform(positive=True))
        # All 64 bits count, or the tail would end at 17.
        return 0 - ufuncs.log((self.bits() | 1).astype(self.dtype) * 2.0**-64)

    def normal(self) -> ndarray:
        return self.of(_NORMAL[self.dtype.itemsize], self.dtype)

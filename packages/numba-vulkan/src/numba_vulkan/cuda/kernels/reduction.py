"""``cuda.reduce``."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from numba_vulkan.algorithms.elementwise.callees import Callee
from numba_vulkan.arrays import transfers
from numba_vulkan.cuda.dispatcher import CUDADispatcher
from numba_vulkan.ufuncs import applying
from numba_vulkan.ufuncs.operands import Call, dtype_of

if TYPE_CHECKING:
    from numba_vulkan.device.streams import StreamLike


class Reduce:
    """Reduces arrays on the device by `functor`, which combines two elements in any order."""

    def __init__(self, functor: Any) -> None:
        self._function = CUDADispatcher(getattr(functor, "py_func", functor))
        self._callees: dict[np.dtype, Callee] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._function,)

    def __call__(
        self,
        arr: Any,
        size: int | None = None,
        res: Any = None,
        init: Any = 0,
        stream: StreamLike = 0,
    ) -> Any:
        """Combine `init` and the first `size` elements of `arr`, by default all.

        Returns the result, unless `res` is given: the first element of that device array then
        takes it, and nothing waits for the device.
        """
        array = transfers.as_array(arr)
        if array.ndim != 1:
            raise TypeError(f"reduce takes an array with one axis, not of shape {array.shape}")
        out, dtype = None if res is None else transfers.as_array(res)[:1], dtype_of(array)
        if dtype not in self._callees:
            self._callees[dtype] = Callee(self._function, (dtype, dtype), dtype).owned_by(self)
        callee = self._callees[dtype]
        call = Call([array[:size]], [out], stream)
        result = applying.reduce(callee, call, 0, keepdims=out is not None, initial=init)
        return result if res is None else None

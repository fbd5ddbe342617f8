"""``cuda.reduce``."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from numba_vulkan.cuda.dispatcher import CUDADispatcher
from numba_vulkan.ufuncs.operands import dtype_of, operand
from numba_vulkan.ufuncs.reduction import Reducer

if TYPE_CHECKING:
    from numba_vulkan.device.streams import StreamLike


class Reduce:
    """Reduces arrays on the device by `functor`, which combines two elements in any order."""

    def __init__(self, functor: Any) -> None:
        self._reducer = Reducer(CUDADispatcher(getattr(functor, "py_func", functor)))

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._reducer.function,)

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
        array = operand(arr)
        if array.ndim != 1:
            raise TypeError(f"reduce takes an array with one axis, not of shape {array.shape}")
        out = None if res is None else operand(res)[:1]
        result = self._reducer.reduce(
            array[:size], 0, dtype_of(array), out, out is not None, init, stream=stream
        )
        return result if res is None else None

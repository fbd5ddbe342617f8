"""The arguments of one ufunc call: where they live, and which signature takes them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from numba_vulkan.arrays import DeviceArray, device_array, to_device
from numba_vulkan.arrays.interop.views import foreign_array, is_masked

if TYPE_CHECKING:
    from numba_vulkan.device.streams import StreamLike


#: A device array, a host array or a number. Python's numbers stay as they are until a signature
#: is chosen, since they take the type of the arrays beside them.
Operand = Any
PYTHON_NUMBERS = (bool, int, float, complex)


def operand(value: Any) -> Operand:
    if isinstance(value, DeviceArray) or type(value) in PYTHON_NUMBERS:
        return value
    if is_masked(value):
        raise TypeError("a masked array cannot go to the device: pass its filled() values")
    foreign = foreign_array(value)
    return np.asarray(value) if foreign is None else foreign


def shape_of(value: Operand) -> tuple[int, ...]:
    return getattr(value, "shape", ())


def dtype_of(value: Operand) -> np.dtype:
    dtype = value.dtype if hasattr(value, "dtype") else np.asarray(value).dtype
    return dtype.newbyteorder("=")


def is_number(value: Operand) -> bool:
    return not isinstance(value, DeviceArray) and not shape_of(value)


def choose(
    name: str, candidates: Sequence[Sequence[np.dtype]], values: Sequence[Operand], lossy: bool
) -> int:
    """The position of the first candidate among those that need the mildest conversions.

    With `lossy`, host arrays may as a last resort be narrowed within their kind.
    """
    ranks = [max(_rank(v, d, lossy) for v, d in zip(values, c, strict=False)) for c in candidates]
    if min(ranks) < _REFUSED:
        return ranks.index(min(ranks))
    given = ", ".join(str(dtype_of(value)) for value in values)
    known = " or ".join(f"({', '.join(map(str, c[: len(values)]))})" for c in candidates)
    raise TypeError(
        f"{name} takes {known}, and ({given}) does not convert safely. Add a signature, or "
        "convert the arguments first; a device array does not support .astype(), but "
        "np.positive(array, dtype=..., casting='unsafe') converts it on the device."
    )


_EXACT, _NUMBER, _SAFE, _LOSSY, _REFUSED = range(5)


def _rank(value: Operand, wanted: np.dtype, lossy: bool) -> int:
    given = dtype_of(value)
    if given == wanted:
        return _EXACT
    if is_number(value) and given.kind in "iu" and wanted.kind in "iu":
        return _NUMBER if np.iinfo(wanted).min <= int(value) <= np.iinfo(wanted).max else _REFUSED
    if is_number(value) and given.kind in "biufc":
        return _NUMBER if np.can_cast(given, wanted, "same_kind") else _REFUSED
    if np.can_cast(given, wanted):
        return _SAFE
    on_host = not isinstance(value, DeviceArray)
    return _LOSSY if lossy and on_host and np.can_cast(given, wanted, "same_kind") else _REFUSED


class Call:
    """Brings one call's operands to the device, and its results to where the caller expects them.

    New results are device arrays if any input is one, and otherwise NumPy's.
    """

    def __init__(self, inputs: Sequence[Operand], outs: Sequence[Any], stream: StreamLike) -> None:
        resident = [v for v in (*inputs, *outs) if isinstance(v, DeviceArray)]
        self.on_device = any(isinstance(value, DeviceArray) for value in inputs)
        self.device = resident[0].device if resident else getattr(stream, "device", None)
        self.stream: Any = stream or (resident[0].stream if resident else None) or None
        self._results: list[tuple[DeviceArray, Any]] = []

    def upload(self, value: Operand, dtype: np.dtype | None = None) -> DeviceArray:
        """`value` on the device. It takes `dtype` only if it comes from the host."""
        if isinstance(value, DeviceArray):
            return value
        host = np.asarray(value, dtype_of(value) if dtype is None else dtype)
        return to_device(host, stream=self.stream, device=self.device)

    def input(self, value: Operand, dtype: np.dtype) -> Any:
        """`value` as a kernel takes it: a number of `dtype`, or an array on the device."""
        if is_number(value) and dtype.names is None:
            return np.asarray(value, dtype)[()]
        return self.upload(value, dtype)

    def allocate(self, shape: tuple[int, ...], dtype: np.dtype, order: str = "C") -> DeviceArray:
        return device_array(shape, dtype, order=order, stream=self.stream, device=self.device)

    def output(
        self, given: Any, shape: tuple[int, ...], dtype: np.dtype, order: str = "C"
    ) -> DeviceArray:
        """The device array to write for the output `given`, which may be None."""
        if given is None:
            array = self.allocate(shape, dtype, order)
        else:
            out = operand(given)
            if not isinstance(out, DeviceArray) and not isinstance(given, np.ndarray):
                raise TypeError(f"an output must be an array, not {type(given).__name__}")
            if out.shape != shape:
                raise ValueError(f"the output has shape {out.shape}, but the result has {shape}")
            if isinstance(given, np.ndarray) and not given.flags.writeable:
                raise ValueError("the output array is read-only")
            array = self.upload(out)
        self._results.append((array, given))
        return array

    def download(self, array: DeviceArray) -> np.ndarray:
        host = array.copy_to_host(stream=self.stream)
        if self.stream:
            self.stream.synchronize()
        return host

    def results(self) -> Any:
        """One result, or a tuple of several."""
        results = tuple(self._deliver(*result) for result in self._results)
        return results[0] if len(results) == 1 else results

    def _deliver(self, array: DeviceArray, given: Any) -> Any:
        if given is None:
            return array if self.on_device else self.download(array)[()]
        if isinstance(given, np.ndarray):
            given[...] = self.download(array)
        return given


def given_outputs(positional: Sequence[Any], out: Any, count: int) -> tuple[Any, ...]:
    """The `count` outputs of a call, with None for each that is to be allocated."""
    if positional and out is not None:
        raise ValueError("cannot specify argument 'out' as both positional and keyword")
    outs = tuple(positional) or (out if isinstance(out, tuple) else () if out is None else (out,))
    if len(outs) not in (0, count):
        raise ValueError(f"expected {count} output arrays, got {len(outs)}")
    return outs or (None,) * count

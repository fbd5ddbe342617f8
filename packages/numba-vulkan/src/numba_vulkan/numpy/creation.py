"""Arrays of a given shape, and arrays from existing data."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from numba_vulkan.arrays.layout import as_shape, by_stride
from numba_vulkan.device.devices import Which, get_device
from numba_vulkan.numpy import elementwise, ufuncs
from numba_vulkan.numpy.arguments import ShapeLike, check_cast, device_among
from numba_vulkan.numpy.array import asarray, empty_array, ndarray
from numba_vulkan.numpy.indexing import written

__all__ = [
    "array", "asanyarray", "asarray_chkfinite", "ascontiguousarray", "asfortranarray", "copy",
    "copyto", "empty", "empty_like", "from_dlpack", "full", "full_like", "ones", "ones_like",
    "require", "zeros", "zeros_like",
]  # fmt: skip

_NUMBERS = (int, float, complex, np.generic)


def empty(
    shape: ShapeLike, dtype: DTypeLike | None = None, order: str = "C", *, device: Which = None
) -> ndarray:
    return empty_array(shape, np.dtype(dtype), order, device)


def zeros(
    shape: ShapeLike, dtype: DTypeLike | None = None, order: str = "C", *, device: Which = None
) -> ndarray:
    dtype = np.dtype(dtype)
    # As a string, also in a record, the number would be "0".
    zero = np.zeros((), dtype.base)[()] if dtype.kind in "SUV" else 0
    return elementwise.full(shape, zero, dtype, order, device)


def ones(
    shape: ShapeLike, dtype: DTypeLike | None = None, order: str = "C", *, device: Which = None
) -> ndarray:
    return elementwise.full(shape, 1, np.dtype(dtype), order, device)


def full(
    shape: ShapeLike,
    fill_value: ArrayLike,
    dtype: DTypeLike | None = None,
    order: str = "C",
    *,
    device: Which = None,
) -> ndarray:
    if isinstance(fill_value, _NUMBERS):
        value = np.full((), fill_value, dtype)
        return elementwise.full(shape, value.flat[0], value.dtype, order, device)
    values = asarray(fill_value, dtype, device=device)
    result = empty(shape, values.dtype, order, device=values.device)
    result[...] = values
    return result


def _like(
    make: Callable[..., ndarray],
    a: ArrayLike,
    dtype: DTypeLike | None,
    order: str | None,
    shape: ShapeLike | None,
    device: Which,
) -> ndarray:
    """What `make` gives, with what is not given taken from `a`. That is not uploaded for it."""
    model = a if isinstance(a, ndarray | np.ndarray) else asarray(a)
    lengths = model.shape if shape is None else as_shape(shape)
    dtype = model.dtype if dtype is None else dtype
    device = device_among(model) if device is None else device
    axes = None
    if order == "A":
        order = "F" if model.flags.fnc else "C"
    elif order in ("K", None):
        order = "C"
        if len(lengths) == model.ndim and not model.flags.c_contiguous:
            axes = by_stride(model)
            lengths = tuple(lengths[k] for k in axes)
    result = make(lengths, dtype=dtype, order=order, device=device)
    return result if axes is None else result.transpose([axes.index(k) for k in range(len(axes))])


def empty_like(
    prototype: ArrayLike,
    dtype: DTypeLike | None = None,
    order: str = "K",
    subok: bool = True,
    shape: ShapeLike | None = None,
    *,
    device: Which = None,
) -> ndarray:
    return _like(empty, prototype, dtype, order, shape, device)


def zeros_like(
    a: ArrayLike,
    dtype: DTypeLike | None = None,
    order: str = "K",
    subok: bool = True,
    shape: ShapeLike | None = None,
    *,
    device: Which = None,
) -> ndarray:
    return _like(zeros, a, dtype, order, shape, device)


def ones_like(
    a: ArrayLike,
    dtype: DTypeLike | None = None,
    order: str = "K",
    subok: bool = True,
    shape: ShapeLike | None = None,
    *,
    device: Which = None,
) -> ndarray:
    return _like(ones, a, dtype, order, shape, device)


def full_like(
    a: ArrayLike,
    fill_value: ArrayLike,
    dtype: DTypeLike | None = None,
    order: str = "K",
    subok: bool = True,
    shape: ShapeLike | None = None,
    *,
    device: Which = None,
) -> ndarray:
    if fill_value is None:
        raise TypeError("an array on a device cannot hold None")
    if isinstance(fill_value, _NUMBERS):
        return _like(functools.partial(full, fill_value=fill_value), a, dtype, order, shape, device)
    result = _like(empty, a, dtype, order, shape, device)
    result[...] = fill_value
    return result


def array(
    object: ArrayLike,
    dtype: DTypeLike | None = None,
    *,
    copy: bool | None = True,
    order: str | None = "K",
    subok: bool = False,
    ndmin: int = 0,
    device: Which = None,
) -> ndarray:
    a = asarray(object, dtype, order, device=device, copy=copy)
    return a if a.ndim >= ndmin else a[(None,) * (ndmin - a.ndim)]


asanyarray = asarray


def ascontiguousarray(a: ArrayLike, dtype: DTypeLike | None = None) -> ndarray:
    return array(a, dtype, copy=None, order="C", ndmin=1)


def asfortranarray(a: ArrayLike, dtype: DTypeLike | None = None) -> ndarray:
    return array(a, dtype, copy=None, order="F", ndmin=1)


def asarray_chkfinite(
    a: ArrayLike, dtype: DTypeLike | None = None, order: str | None = None
) -> ndarray:
    a = asarray(a, dtype, order)
    if not ufuncs.isfinite(a).all():
        raise ValueError("array must not contain infs or NaNs")
    return a


def copy(a: ArrayLike, order: str = "K", subok: bool = False) -> ndarray:
    return asarray(a, None, order, copy=True)


def require(
    a: ArrayLike, dtype: DTypeLike | None = None, requirements: Iterable[str] | None = None
) -> ndarray:
    names = list(requirements or ())
    # NumPy refuses the names that it does not know.
    np.require(0, requirements=names)  # type: ignore[arg-type]
    wanted = {name[0].upper() for name in names}
    order = "F" if "F" in wanted else "C" if "C" in wanted else "A"
    a = asarray(a, dtype, None if order == "A" else order)
    lacks = ("W" in wanted and not a.flags.writeable) or ("O" in wanted and a.base is not None)
    return a.copy(order) if lacks else a


def from_dlpack(x: object, /, *, device: Which = None, copy: bool | None = None) -> ndarray:
    """Another library's array. One in the host's memory is uploaded."""
    if not hasattr(x, "__dlpack__"):
        raise AttributeError(f"{type(x).__name__!r} object has no attribute '__dlpack__'")
    device = None if device is None else get_device(device)
    try:
        return asarray(x, device=device, copy=copy)
    except ValueError as error:
        if copy is False:
            raise BufferError(*error.args) from None
        raise


def copyto(
    dst: ndarray, src: ArrayLike, casting: str = "same_kind", where: ArrayLike = True
) -> None:
    dst = written(dst)
    if isinstance(src, _NUMBERS):
        cell = np.empty((), dst.dtype)
        np.copyto(cell, src, casting)  # type: ignore[arg-type]
        src = cell[()]
    else:
        src = asarray(src, device=dst.device)
        check_cast(src.dtype, dst.dtype, casting)
    if where is not True:
        mask = asarray(where, device=dst.device)
        if isinstance(where, ndarray | np.ndarray):
            check_cast(mask.dtype, np.dtype(bool), "safe")
        src = elementwise.where(mask, src.astype(dst.dtype), dst)
    dst[...] = src

"""Averages, variances and correlations, and the reductions that pass over NaN."""

from __future__ import annotations

import warnings
from typing import TypedDict, Unpack

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple
from numpy.typing import ArrayLike, DTypeLike

from numba_vulkan.numpy import elementwise, reductions, ufuncs
from numba_vulkan.numpy.arguments import Axes, count_along, delivered, inexact, together
from numba_vulkan.numpy.array import asarray, ndarray
from numba_vulkan.numpy.creation import full
from numba_vulkan.numpy.joining import concatenate
from numba_vulkan.numpy.shapes import broadcast_to, moveaxis, with_axes

__all__ = [
    "amax", "amin", "average", "corrcoef", "cov", "nanargmax", "nanargmin", "nanmax", "nanmean",
    "nanmin", "nanprod", "nanstd", "nansum", "nanvar", "ptp", "std", "var",
]  # fmt: skip

amax, amin = reductions.max, reductions.min


class _Reducing(TypedDict, total=False):
    initial: complex
    where: ArrayLike


def ptp(
    a: ArrayLike, axis: Axes = None, out: ndarray | None = None, keepdims: bool = False
) -> ndarray:
    a = asarray(a)
    return ufuncs.subtract(a.max(axis, keepdims=keepdims), a.min(axis, keepdims=keepdims), out=out)


def average(
    a: ArrayLike,
    axis: Axes = None,
    weights: ArrayLike | None = None,
    returned: bool = False,
    *,
    keepdims: bool = False,
) -> ndarray | tuple[ndarray, ndarray]:
    a = asarray(a)
    if weights is None:
        mean = reductions.mean(a, axis, keepdims=keepdims)
        total = full((), count_along(a, axis), mean.dtype, device=a.device)
    else:
        w = weights_for(a, weights, axis)
        dtype = np.result_type(inexact(a.dtype), w.dtype)
        total = w.sum(axis, dtype, keepdims=keepdims)
        if (total == 0).any():
            raise ZeroDivisionError("Weights sum to zero, can't be normalized")
        mean = ufuncs.multiply(a, w, dtype=dtype).sum(axis, keepdims=keepdims) / total
    return (mean, broadcast_to(total, mean.shape).copy()) if returned else mean


def weights_for(a: ndarray, weights: ArrayLike, axis: Axes) -> ndarray:
    """Weights with the shape of `a`, or that of its reduced axes, so that they broadcast."""
    w = together(a, weights)[1]
    if w.shape == a.shape:
        return w
    if axis is None:
        raise TypeError("Axis must be specified when shapes of a and weights differ.")
    axes = normalize_axis_tuple(axis, a.ndim)
    if w.shape != tuple(a.shape[k] for k in axes):
        raise ValueError(
            "Shape of weights must be consistent with shape of a along specified axis."
        )
    return moveaxis(w[(..., *[None] * (a.ndim - w.ndim))], range(w.ndim), axes)


class _Sample:
    """The elements of an array that count, for a mean or a variance over some axes."""

    def __init__(
        self, a: ArrayLike, axis: Axes, dtype: DTypeLike | None, where: ArrayLike, skip_nan: bool
    ) -> None:
        a = asarray(a)
        self.axis = axis
        self.dtype = inexact(a.dtype) if dtype is None else np.dtype(dtype)
        # float16 would overflow in the count alone.
        self.values = a.astype(np.result_type(inexact(a.dtype), self.dtype, np.float32), copy=False)
        self.mask = None if where is True else broadcast_to(together(a, where)[1], a.shape)
        if skip_nan and a.dtype.kind in "fc":
            self.mask = a == a if self.mask is None else self.mask & (a == a)

    def mean(self, values: ndarray, keepdims: bool, ddof: float = 0) -> ndarray:
        if self.mask is None:
            count = count_along(values, self.axis) - ddof
            if count <= 0:
                warnings.warn("Degrees of freedom <= 0 for slice", RuntimeWarning, stacklevel=4)
            return values.sum(self.axis, keepdims=keepdims) / float(max(count, 0))
        total = elementwise.where(self.mask, values, 0).sum(self.axis, keepdims=keepdims)
        counts = ufuncs.maximum(self.mask.sum(self.axis, keepdims=keepdims) - ddof, 0)
        return total / counts.astype(total.dtype)

    def variance(self, keepdims: bool, ddof: float, mean: ArrayLike | None) -> ndarray:
        deviation = self.values - (self.mean(self.values, True) if mean is None else mean)
        if deviation.dtype.kind == "c":
            return self.mean(deviation.real**2 + deviation.imag**2, keepdims, ddof)
        return self.mean(deviation * deviation, keepdims, ddof)


class _Spread:
    """``var`` and ``std``, and their forms that pass over NaN."""

    def __init__(self, name: str) -> None:
        self.__name__ = name

    def __call__(
        self,
        a: ArrayLike,
        axis: Axes = None,
        dtype: DTypeLike | None = None,
        out: ndarray | None = None,
        ddof: float = 0,
        keepdims: bool = False,
        *,
        where: ArrayLike = True,
        mean: ArrayLike | None = None,
        correction: float | None = None,
    ) -> ndarray:
        if correction is not None and ddof:
            raise ValueError("ddof and correction can't be provided simultaneously.")
        ddof, skip_nan = correction or ddof, self.__name__.startswith("nan")
        sample = _Sample(a, axis, dtype, where, skip_nan)
        result = sample.variance(keepdims, ddof, mean)
        if skip_nan and sample.mask is not None and ddof:
            enough = sample.mask.sum(axis, keepdims=keepdims) > ddof
            result = elementwise.where(enough, result, np.nan)
        result = ufuncs.sqrt(result) if self.__name__.endswith("std") else result
        real = np.zeros((), sample.dtype).real.dtype if dtype is None else sample.dtype
        return delivered(result.astype(real, copy=False), out, "unsafe")

    def __repr__(self) -> str:
        return f"<function {self.__name__}>"


var, std, nanvar, nanstd = map(_Spread, ("var", "std", "nanvar", "nanstd"))


def nanmean(
    a: ArrayLike,
    axis: Axes = None,
    dtype: DTypeLike | None = None,
    out: ndarray | None = None,
    keepdims: bool = False,
    *,
    where: ArrayLike = True,
) -> ndarray:
    sample = _Sample(a, axis, dtype, where, skip_nan=True)
    mean = sample.mean(sample.values, keepdims)
    return delivered(mean.astype(sample.dtype, copy=False), out, "unsafe")


def _without_nan(a: ArrayLike, value: float) -> ndarray:
    a = asarray(a)
    return elementwise.where(ufuncs.isnan(a), value, a) if a.dtype.kind in "fc" else a


def nansum(
    a: ArrayLike,
    axis: Axes = None,
    dtype: DTypeLike | None = None,
    out: ndarray | None = None,
    keepdims: bool = False,
    **options: Unpack[_Reducing],
) -> ndarray:
    return reductions.sum(_without_nan(a, 0), axis, dtype, out, keepdims, **options)


def nanprod(
    a: ArrayLike,
    axis: Axes = None,
    dtype: DTypeLike | None = None,
    out: ndarray | None = None,
    keepdims: bool = False,
    **options: Unpack[_Reducing],
) -> ndarray:
    return reductions.prod(_without_nan(a, 1), axis, dtype, out, keepdims, **options)


def nanmax(
    a: ArrayLike,
    axis: Axes = None,
    out: ndarray | None = None,
    keepdims: bool = False,
    **options: Unpack[_Reducing],
) -> ndarray:
    return ufuncs.fmax.reduce(asarray(a), axis=axis, out=out, keepdims=keepdims, **options)


def nanmin(
    a: ArrayLike,
    axis: Axes = None,
    out: ndarray | None = None,
    keepdims: bool = False,
    **options: Unpack[_Reducing],
) -> ndarray:
    return ufuncs.fmin.reduce(asarray(a), axis=axis, out=out, keepdims=keepdims, **options)


def _searchable(a: ArrayLike, axis: int | None, value: float) -> ndarray:
    a = asarray(a)
    if a.dtype.kind in "fc" and a.size and ufuncs.isnan(a).all(axis).any():
        raise ValueError("All-NaN slice encountered")
    return _without_nan(a, value)


def nanargmax(
    a: ArrayLike, axis: int | None = None, out: ndarray | None = None, *, keepdims: bool = False
) -> ndarray:
    return reductions.argmax(_searchable(a, axis, -np.inf), axis, out, keepdims=keepdims)


def nanargmin(
    a: ArrayLike, axis: int | None = None, out: ndarray | None = None, *, keepdims: bool = False
) -> ndarray:
    return reductions.argmin(_searchable(a, axis, np.inf), axis, out, keepdims=keepdims)


def _observed(weights: ArrayLike, name: str, x: ndarray) -> ndarray:
    w = asarray(weights, np.float64, device=x.device)
    if name == "fweights" and (w != ufuncs.rint(w)).any():
        raise TypeError("fweights must be integer")
    if w.shape != x.shape[1:]:
        raise RuntimeError(f"incompatible numbers of samples and {name}")
    if (w < 0).any():
        raise ValueError(f"{name} cannot be negative")
    return w


def cov(
    m: ArrayLike,
    y: ArrayLike | None = None,
    rowvar: bool = True,
    bias: bool = False,
    ddof: int | None = None,
    fweights: ArrayLike | None = None,
    aweights: ArrayLike | None = None,
    *,
    dtype: DTypeLike | None = None,
) -> ndarray:
    if ddof is not None and ddof != int(ddof):
        raise ValueError("ddof must be integer")
    parts = together(m) if y is None else together(m, y)
    if any(part.ndim > 2 for part in parts):
        raise ValueError("m and y may have at most 2 dimensions")
    dtype = np.result_type(np.float64, *(p.dtype for p in parts)) if dtype is None else dtype
    rows = [p.T if p.ndim == 2 and not rowvar else with_axes(p, 2) for p in parts]
    x = (rows[0] if y is None else concatenate(rows)).astype(dtype, copy=False)
    ddof = int(not bias) if ddof is None else ddof
    if fweights is None and aweights is None:
        x = x - reductions.mean(x, 1, keepdims=True)
        return (x @ x.T.conj() / max(x.shape[1] - ddof, 0)).squeeze()
    trust = 1 if aweights is None else _observed(aweights, "aweights", x)
    w = asarray(trust if fweights is None else _observed(fweights, "fweights", x) * trust)
    total = w.sum()
    x = x - (x * w).sum(1, keepdims=True) / total
    freedom = ufuncs.maximum(total - ddof * (w * trust).sum() / total, 0)
    return (x @ (x * w).T.conj() / freedom).astype(dtype, copy=False).squeeze()


def corrcoef(
    x: ArrayLike, y: ArrayLike | None = None, rowvar: bool = True, *, dtype: DTypeLike | None = None
) -> ndarray:
    c = cov(x, y, rowvar, dtype=dtype)
    if not c.ndim:
        return c / c
    spread = ufuncs.sqrt(c.diagonal().real)
    c = c / spread[:, None] / spread
    for part in (c.real, c.imag) if c.dtype.kind == "c" else (c,):
        part[...] = elementwise.clip(part, -1, 1)
    return c

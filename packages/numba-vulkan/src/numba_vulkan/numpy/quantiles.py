"""Medians and quantiles: each sorts, and then picks one or two elements of each line."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from numba_vulkan.base.bfloat import is_bfloat16
from numba_vulkan.numpy import ufuncs
from numba_vulkan.numpy.arguments import (
    Axes,
    as_axes,
    count_along,
    delivered,
    inexact,
    refuse_times,
    setting,
)
from numba_vulkan.numpy.array import asarray, ndarray
from numba_vulkan.numpy.creation import full
from numba_vulkan.numpy.elementwise import clip, where
from numba_vulkan.numpy.indexing import take_along_axis
from numba_vulkan.numpy.shapes import broadcast_to, moveaxis
from numba_vulkan.numpy.sorting import argsort, sort
from numba_vulkan.numpy.statistics import weights_for

__all__ = ["median", "nanmedian", "nanpercentile", "nanquantile", "percentile", "quantile"]

#: From a number of elements and a quantile, its place among them, counted from 0.
Place = Callable[[ndarray, ndarray], ndarray]


def _plotting(alpha: float, beta: float) -> Place:
    """The continuous methods of Hyndman and Fan (1996), by their two constants."""
    return lambda n, q: n * q + (alpha + q * (1 - alpha - beta)) - 1


def _between(place: ndarray) -> ndarray:
    return (ufuncs.floor(place) + ufuncs.ceil(place)) / 2


_PLACES: dict[str, Place] = {
    "inverted_cdf": lambda n, q: ufuncs.ceil(n * q - 1),
    "averaged_inverted_cdf": lambda n, q: (ufuncs.ceil(n * q - 1) + ufuncs.floor(n * q)) / 2,
    "closest_observation": lambda n, q: ufuncs.rint(n * q) - 1,
    "interpolated_inverted_cdf": _plotting(0, 1),
    "hazen": _plotting(1 / 2, 1 / 2),
    "weibull": _plotting(0, 0),
    "linear": lambda n, q: (n - 1) * q,
    "median_unbiased": _plotting(1 / 3, 1 / 3),
    "normal_unbiased": _plotting(3 / 8, 3 / 8),
    "lower": lambda n, q: ufuncs.floor((n - 1) * q),
    "higher": lambda n, q: ufuncs.ceil((n - 1) * q),
    "midpoint": lambda n, q: _between((n - 1) * q),
    "nearest": lambda n, q: ufuncs.rint((n - 1) * q),
}


class _Lines:
    """An array with the reduced axes merged into its last one."""

    def __init__(self, a: ndarray, axis: Axes, keepdims: bool, skip_nan: bool) -> None:
        self._axes = as_axes(axis, a.ndim)
        self._kept = tuple(n for k, n in enumerate(a.shape) if k not in self._axes)
        self._skip_nan = skip_nan
        whole = tuple(1 if k in self._axes else n for k, n in enumerate(a.shape))
        self.shape = whole if keepdims else self._kept
        self.values = self.merged(a)

    def merged(self, a: ndarray) -> ndarray:
        last = moveaxis(a, self._axes, range(-len(self._axes), 0))
        return last.reshape((math.prod(self._kept), count_along(a, self._axes)))

    def counts(self) -> ndarray:
        """How many elements of each line count. NaN sorts behind them."""
        a = self.values
        if self._skip_nan and a.dtype.kind in "fc":
            return (a == a).sum(1, keepdims=True)
        return full((len(a), 1), a.shape[1], device=a.device)

    def finished(self, picked: ndarray, ordered: ndarray, front: tuple[int, ...]) -> ndarray:
        """From a row of results for each line to NumPy's shape."""
        if not self._skip_nan and ordered.dtype.kind in "fc":
            picked = where(ufuncs.isnan(ordered[:, -1:]), np.nan, picked)
        return picked.T.reshape((*front, *self.shape))


def _numbers(given: ArrayLike) -> ndarray:
    """The array in one of NumPy's own dtypes, whose kind tells whether to interpolate."""
    a = asarray(given)
    refuse_times(a.dtype)
    return a.astype(np.float32) if is_bfloat16(a.dtype) else a


def _pick(ordered: ndarray, place: ndarray) -> ndarray:
    return take_along_axis(ordered, place.astype(np.int64, copy=False), 1)


def _median(a: ArrayLike, axis: Axes, keepdims: bool, skip_nan: bool) -> ndarray:
    a = _numbers(a)
    lines, dtype = _Lines(a, axis, keepdims, skip_nan), inexact(a.dtype)
    if not a.size:
        return full(lines.shape, np.nan, dtype, device=a.device)
    ordered, n = sort(lines.values), lines.counts()
    wide = np.result_type(dtype, np.float32)
    low, high = (_pick(ordered, k // 2).astype(wide) for k in (ufuncs.maximum(n - 1, 0), n))
    return lines.finished(where(low == high, low, (low + high) / 2).astype(dtype), ordered, ())


def median(
    a: ArrayLike,
    axis: Axes = None,
    out: ndarray | None = None,
    overwrite_input: bool = False,
    keepdims: bool = False,
) -> ndarray:
    return delivered(_median(a, axis, keepdims, skip_nan=False), out, "unsafe")


def nanmedian(
    a: ArrayLike,
    axis: Axes = None,
    out: ndarray | None = None,
    overwrite_input: bool = False,
    keepdims: bool = False,
) -> ndarray:
    return delivered(_median(a, axis, keepdims, skip_nan=True), out, "unsafe")


def _interpolated(ordered: ndarray, n: ndarray, place: ndarray, dtype: np.dtype) -> ndarray:
    place = clip(place, 0, ufuncs.maximum(n - 1, 0))
    below = ufuncs.floor(place)
    low, high = (_pick(ordered, at).astype(dtype) for at in (below, ufuncs.ceil(place)))
    if dtype.kind != "f":
        return low
    part = (place - below).astype(dtype)
    # Measured from the nearer element, so that the result never passes the farther one.
    between = where(part < 0.5, low + (high - low) * part, high - (high - low) * (1 - part))
    return where(low == high, low, between)


def _weighted(values: ndarray, weights: ndarray, q: ndarray) -> tuple[ndarray, ndarray]:
    """The sorted lines, and in each the first element at which the weights add up to `q`."""
    if (weights < 0).any():
        raise ValueError("Weights must be non-negative.")
    order = argsort(values)
    ordered = _pick(values, order)
    shares = where(ordered == ordered, _pick(weights, order), 0).cumsum(1, np.float64)
    shares = (shares / shares[:, -1:])[:, None]
    if (ufuncs.isnan(shares[:, 0, -1]) & (ordered[:, 0] == ordered[:, 0])).any():
        raise ValueError("Weights included NaN, inf or were all zero.")
    return ordered, _pick(ordered, ((shares < q[:, None]) | (shares == 0)).sum(-1))


class _Quantiles:
    """``quantile`` and ``percentile``, and their forms that pass over NaN."""

    def __init__(self, name: str) -> None:
        self.__name__ = name

    def __call__(
        self,
        a: ArrayLike,
        q: ArrayLike,
        axis: Axes = None,
        out: ndarray | None = None,
        overwrite_input: bool = False,
        method: str = "linear",
        keepdims: bool = False,
        *,
        weights: ArrayLike | None = None,
    ) -> ndarray:
        a, wanted = _numbers(a), setting(q)
        # On one element, NumPy checks the arguments and tells the type of the result.
        dtype = getattr(np, self.__name__.removeprefix("nan"))(
            np.zeros(1, a.dtype),
            q if np.isscalar(q) else wanted,
            method=method,
            weights=None if weights is None else [1],
        ).dtype
        lines = _Lines(a, axis, keepdims, self.__name__.startswith("nan"))
        if not count_along(a, axis) and not self.__name__.startswith("nan"):
            raise IndexError(f"cannot take a {self.__name__} of no elements")
        if not a.size:
            missing = full((*wanted.shape, *lines.shape), np.nan, inexact(dtype), device=a.device)
            return delivered(missing, out)
        scale = 100 if self.__name__.endswith("percentile") else 1
        shares = asarray(wanted.ravel() / scale, np.float64, device=a.device)
        if weights is None:
            ordered, n = sort(lines.values), lines.counts()
            picked = _interpolated(ordered, n, _PLACES[method](n, shares), dtype)
        else:
            w = lines.merged(broadcast_to(weights_for(a, weights, axis), a.shape))
            ordered, picked = _weighted(lines.values, w, shares)
        return delivered(lines.finished(picked, ordered, wanted.shape), out)

    def __repr__(self) -> str:
        return f"<function {self.__name__}>"


quantile, nanquantile = _Quantiles("quantile"), _Quantiles("nanquantile")
percentile, nanpercentile = _Quantiles("percentile"), _Quantiles("nanpercentile")

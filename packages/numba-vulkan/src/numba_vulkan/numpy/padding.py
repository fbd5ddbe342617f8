"""``pad``. Each mode is a rule that gives one margin of one axis from the values inside it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.lib.array_utils import normalize_axis_index
from numpy.typing import ArrayLike

from numba_vulkan.numpy import quantiles, reductions, ufuncs
from numba_vulkan.numpy.arguments import setting
from numba_vulkan.numpy.array import asarray, ndarray
from numba_vulkan.numpy.creation import empty, full, zeros
from numba_vulkan.numpy.elementwise import where
from numba_vulkan.numpy.ranges import arange, linspace
from numba_vulkan.numpy.shapes import moveaxis

__all__ = ["pad"]


@dataclass(frozen=True)
class _Margin:
    #: The values so far, with the padded axis last.
    inside: ndarray
    width: int
    after: bool
    #: This side's value of the mode's own argument.
    option: np.ndarray

    def nearest(self, count: int) -> ndarray:
        """The `count` values next to the margin."""
        return self.inside[..., -count:] if self.after else self.inside[..., :count]

    def folded(self, period: int) -> tuple[ndarray, ndarray]:
        """For each cell, in which repetition of the pattern it lies, and where in that."""
        start = self.inside.shape[-1] if self.after else -self.width
        return divmod(arange(start, start + self.width, device=self.inside.device), period)


def _ramp(margin: _Margin) -> ndarray:
    edge, end = margin.nearest(1)[..., 0], margin.option[()]
    ramp = linspace(end, edge, margin.width, endpoint=False, dtype=edge.dtype, axis=-1)
    assert isinstance(ramp, ndarray)
    return ramp[..., ::-1] if margin.after else ramp


def _statistic(measure: Callable[..., ndarray]) -> Callable[[_Margin], ndarray]:
    def rule(margin: _Margin) -> ndarray:
        length = margin.option.item()
        length = margin.inside.shape[-1] if length is None else round(length)
        if length < 1:
            raise ValueError("stat_length must be at least 1")
        value = measure(margin.nearest(length), axis=-1, keepdims=True)
        rounded = margin.inside.dtype.kind in "iu" and value.dtype.kind == "f"
        return ufuncs.rint(value) if rounded else value

    return rule


def _wrap(margin: _Margin) -> ndarray:
    if margin.width <= margin.inside.shape[-1]:
        width = margin.width
        return margin.inside[..., :width] if margin.after else margin.inside[..., -width:]
    return margin.inside.take(margin.folded(margin.inside.shape[-1])[1], -1)


def _mirror(skipped: int) -> Callable[[_Margin], ndarray]:
    """The rule that mirrors the values, leaving out that many at the edge."""

    def rule(margin: _Margin) -> ndarray:
        inside, n, odd = margin.inside, margin.inside.shape[-1], margin.option == "odd"
        if n == 1:
            return inside
        if margin.width + skipped <= n:
            near = margin.nearest(margin.width + skipped)[..., ::-1]
            image = near[..., skipped:] if margin.after else near[..., : margin.width]
            return 2 * margin.nearest(1) - image if odd else image
        period = 2 * (n - skipped)
        turns, place = margin.folded(period)
        image = inside.take(where(place < n, place, period - 1 + skipped - place), -1)
        if not odd:
            return image
        first, last = inside[..., :1], inside[..., -1:]
        rise = 2 * turns.astype(inside.dtype) * (last - first)
        return where(place < n, image, 2 * last - image) + rise

    return rule


class _Mode(NamedTuple):
    rule: Callable[[_Margin], ArrayLike] | None
    keyword: str | None = None
    default: object = None


_MODES = {
    "constant": _Mode(lambda margin: margin.option[()], "constant_values", 0),
    "edge": _Mode(lambda margin: margin.nearest(1)),
    "empty": _Mode(None),
    "linear_ramp": _Mode(_ramp, "end_values", 0),
    "maximum": _Mode(_statistic(reductions.max), "stat_length"),
    "mean": _Mode(_statistic(reductions.mean), "stat_length"),
    "median": _Mode(_statistic(quantiles.median), "stat_length"),
    "minimum": _Mode(_statistic(reductions.min), "stat_length"),
    "reflect": _Mode(_mirror(1), "reflect_type", "even"),
    "symmetric": _Mode(_mirror(0), "reflect_type", "even"),
    "wrap": _Mode(_wrap),
}


def _widths(pad_width: ArrayLike | dict[int, ArrayLike], ndim: int) -> list[tuple[int, int]]:
    if isinstance(pad_width, dict):
        given = {normalize_axis_index(axis, ndim): width for axis, width in pad_width.items()}
        pad_width = [np.broadcast_to(given.get(axis, 0), 2) for axis in range(ndim)]
    widths = setting(pad_width)
    if widths.dtype.kind not in "iu":
        raise TypeError("`pad_width` must be of integral type.")
    if (widths < 0).any():
        raise ValueError("index can't contain negative values")
    return [(before, after) for before, after in _pairs(widths, ndim).tolist()]


def _pairs(values: object, ndim: int) -> np.ndarray:
    values = setting(values)
    return np.broadcast_to(values, (max(ndim, 1), 2))[:ndim]


def pad(
    array: ArrayLike,
    pad_width: ArrayLike | dict[int, ArrayLike],
    mode: str | Callable[..., object] = "constant",
    **kwargs: object,
) -> ndarray:
    a = asarray(array)
    widths = _widths(pad_width, a.ndim)
    centre = [slice(before, before + n) for (before, _), n in zip(widths, a.shape, strict=True)]
    shape = [part.stop + after for part, (_, after) in zip(centre, widths, strict=True)]
    if callable(mode):
        result = zeros(shape, a.dtype, device=a.device)
        result[tuple(centre)] = a
        for axis, width in enumerate(widths):
            lines = moveaxis(result, axis, -1)
            for index in np.ndindex(lines.shape[:-1]):
                mode(lines[index], width, axis, kwargs)
        return result
    if mode not in _MODES:
        raise ValueError(f"mode {mode!r} is not supported")
    rule, keyword, default = _MODES[mode]
    if unknown := set(kwargs) - {keyword}:
        raise ValueError(f"unsupported keyword arguments for mode {mode!r}: {unknown}")
    options = _pairs(next(iter(kwargs.values()), default), a.ndim)
    for axis, width in enumerate(widths):
        if mode not in ("constant", "empty") and any(width) and not a.shape[axis]:
            raise ValueError(
                f"can't extend empty axis {axis} using modes other than 'constant' or 'empty'"
            )
    order = "F" if a.flags.fnc else "C"
    if mode == "constant" and len(constants := set(options.flat)) == 1:
        # One fill of the whole costs less than a launch for each margin.
        result, rule = full(shape, constants.pop(), a.dtype, order, device=a.device), None
    else:
        result = empty(shape, a.dtype, order, device=a.device)
    result[tuple(centre)] = a
    if rule is None or not result.size:
        return result
    for axis, (before, after) in enumerate(widths):
        # Earlier axes are padded by now, so their margins give the corners.
        lines = moveaxis(result[(..., *centre[axis + 1 :])], axis, -1)
        inside = lines[..., centre[axis]]
        if before:
            lines[..., :before] = rule(_Margin(inside, before, False, options[axis, 0, ...]))
        if after:
            lines[..., -after:] = rule(_Margin(inside, after, True, options[axis, 1, ...]))
    return result

"""Fourier, cosine and sine transforms, as in ``scipy.fft``.

The module is also a back end: ``scipy.fft.set_backend(numba_vulkan.scipy.fft)``.
"""

from __future__ import annotations

import itertools
import math
import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index
from numpy.typing import ArrayLike

from numba_vulkan import numpy as xp
from numba_vulkan.algorithms.fft.roots import primes_of
from numba_vulkan.numpy import ndarray
from numba_vulkan.numpy.fft import (
    fftfreq,
    fftshift,
    ifftshift,
    lengths_and_axes,
    many_axes,
    named,
    rfftfreq,
)

__all__ = [
    "dct", "dctn", "dst", "dstn", "fft", "fft2", "fftfreq", "fftn", "fftshift", "hfft", "hfft2",
    "hfftn", "idct", "idctn", "idst", "idstn", "ifft", "ifft2", "ifftn", "ifftshift", "ihfft",
    "ihfft2", "ihfftn", "irfft", "irfft2", "irfftn", "next_fast_len", "rfft", "rfft2", "rfftfreq",
    "rfftn",
]  # fmt: skip

_Transform = Callable[..., ndarray]
_Integers = int | Sequence[int] | None


def _scipys(transform: _Transform) -> _Transform:
    """SciPy's further arguments are hints for the host, and change no result."""

    def function(x: ArrayLike, *args: Any, **kwargs: Any) -> ndarray:
        for hint in ("overwrite_x", "workers", "plan"):
            kwargs.pop(hint, None)
        return transform(x, *args[:3], **kwargs)

    return named(function, transform.__name__, transform.__doc__ or "")


fft, fft2, fftn = map(_scipys, (xp.fft.fft, xp.fft.fft2, xp.fft.fftn))
ifft, ifft2, ifftn = map(_scipys, (xp.fft.ifft, xp.fft.ifft2, xp.fft.ifftn))
rfft, rfft2, rfftn = map(_scipys, (xp.fft.rfft, xp.fft.rfft2, xp.fft.rfftn))
irfft, irfft2, irfftn = map(_scipys, (xp.fft.irfft, xp.fft.irfft2, xp.fft.irfftn))
hfft, ihfft = map(_scipys, (xp.fft.hfft, xp.fft.ihfft))
hfft2 = _scipys(many_axes("hfft2", False, "source", (-2, -1), "`hfft` along two axes."))
ihfft2 = _scipys(many_axes("ihfft2", True, "result", (-2, -1), "The inverse of `hfft2`."))
hfftn = _scipys(many_axes("hfftn", False, "source", None, "`hfft` along several axes."))
ihfftn = _scipys(many_axes("ihfftn", True, "result", None, "The inverse of `hfftn`."))


def next_fast_len(target: int, real: bool = False) -> int:
    """The least length from `target` on that has no prime factor above 7."""
    if (target := operator.index(target)) < 0:
        raise ValueError("Target length must be positive")
    return next(n for n in itertools.count(target) if max(primes_of(n), default=1) <= 7)


#: Result k is the sum of ``2 * x[i] * cos(pi * (k + a) * (i + b) / (n + c))``, or that with sines.
#: By whether it is sines, and the type: a, b, c, the points and the results that lie on an axis of
#: the symmetry, and so count half.
_SYMMETRIES: dict[tuple[bool, int], tuple[float, float, int, list[int], list[int]]] = {
    (False, 1): (0, 0, -1, [0, -1], [0, -1]),
    (False, 2): (0, 0.5, 0, [], [0]),
    (False, 3): (0.5, 0, 0, [0], []),
    (False, 4): (0.5, 0.5, 0, [], []),
    (True, 1): (1, 1, 1, [], []),
    (True, 2): (1, 0.5, 0, [], [-1]),
    (True, 3): (0.5, 1, 0, [-1], []),
    (True, 4): (0.5, 0.5, 0, [], []),
}


def _symmetric(
    x: ndarray, sines: bool, inverse: bool, kind: int, n: int | None, axis: int, norm: str | None,
    orthogonalize: bool | None,
) -> ndarray:  # fmt: skip
    """A cosine or sine transform, as the Fourier transform of twice the length."""
    if (sines, kind) not in _SYMMETRIES:
        raise ValueError(f"invalid type {kind!r}; the types are 1, 2, 3 and 4")
    if x.dtype.kind == "c":
        options = sines, inverse, kind, n, axis, norm, orthogonalize
        return _symmetric(x.real, *options) + 1j * _symmetric(x.imag, *options)
    a, b, c, points, results = _SYMMETRIES[sines, 5 - kind if inverse and kind in (2, 3) else kind]
    x = xp.moveaxis(x, normalize_axis_index(axis, x.ndim), -1)
    n = x.shape[-1] if n is None else n
    if min(n, n + c) < 1:
        raise ValueError(f"invalid number of data points ({n}) specified")
    balanced = norm == "ortho" if orthogonalize is None else orthogonalize
    index = xp.arange(n, device=x.device)
    before = 2 * xp.exp(index * (1j * math.pi * a / (n + c)))
    after = xp.exp((index + a) * (1j * math.pi * b / (n + c)))
    for point in points:
        before[point] *= math.sqrt(0.5) if balanced else 0.5
    for result in results if balanced else ():
        after[result] *= math.sqrt(0.5)
    dtype = np.complex64 if x.dtype.char in "ef" else np.complex128
    weighed = x[..., :n] * before[: x.shape[-1]].astype(dtype)
    # Conjugated for the forward transform, whose roots turn the other way.
    if inverse:
        spectrum = xp.fft.ifft(weighed, 2 * (n + c), norm=norm)
    else:
        spectrum = xp.fft.fft(weighed.conj(), 2 * (n + c), norm=norm).conj()
    turned = spectrum[..., :n] * after.astype(dtype)
    return xp.moveaxis(turned.imag if sines else turned.real, -1, axis).copy("C")


def _symmetric_pair(
    name: str, sines: bool, inverse: bool, what: str
) -> tuple[_Transform, _Transform]:
    def along(
        x: ArrayLike,
        type: int = 2,
        n: int | None = None,
        axis: int = -1,
        norm: str | None = None,
        overwrite_x: bool = False,
        workers: int | None = None,
        orthogonalize: bool | None = None,
    ) -> ndarray:
        return _symmetric(xp.asarray(x), sines, inverse, type, n, axis, norm, orthogonalize)

    def over(
        x: ArrayLike,
        type: int = 2,
        s: _Integers = None,
        axes: _Integers = None,
        norm: str | None = None,
        overwrite_x: bool = False,
        workers: int | None = None,
        orthogonalize: bool | None = None,
    ) -> ndarray:
        array = xp.asarray(x)
        for n, axis in lengths_and_axes(array, s, axes):
            array = _symmetric(array, sines, inverse, type, n, axis, norm, orthogonalize)
        return array

    return named(along, name, f"{what} along an axis."), named(over, f"{name}n", f"{what}.")


dct, dctn = _symmetric_pair("dct", False, False, "The cosine transform")
idct, idctn = _symmetric_pair("idct", False, True, "The inverse cosine transform")
dst, dstn = _symmetric_pair("dst", True, False, "The sine transform")
idst, idstn = _symmetric_pair("idst", True, True, "The inverse sine transform")

__ua_domain__ = "numpy.scipy.fft"


def __ua_convert__(dispatchables: Iterable[Any], coerce: bool) -> Any:
    values = [each.value for each in dispatchables]
    if coerce:
        return [xp.asarray(value) for value in values]
    return values if all(isinstance(value, ndarray) for value in values) else NotImplemented


def __ua_function__(method: _Transform, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    name = method.__name__
    return globals()[name](*args, **kwargs) if name in __all__ else NotImplemented

"""NumPy's elementwise ufuncs, on arrays of the device."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from numba_vulkan.algorithms.elementwise import forms, promotion
from numba_vulkan.algorithms.reduce.requests import Axes
from numba_vulkan.numpy import deferral, reductions, results, services, views
from numba_vulkan.numpy.array import asarray, empty_array, ndarray


class ufunc:
    """A function that is applied to each element of broadcast arrays, by NumPy's rules."""

    __module__ = "numba_vulkan.numpy"

    def __init__(self, original: np.ufunc) -> None:
        #: NumPy's function of the same name.
        self.numpy = original
        self.__name__ = original.__name__
        self.__doc__ = f"As ``numpy.{self.__name__}``, on the device."
        self.nin, self.nout, self.nargs = original.nin, original.nout, original.nargs
        self.identity, self.signature = original.identity, None
        self.types = [loop for loop in original.types if not set(loop) & set("gGO")]
        self.ntypes = len(self.types)

    def __repr__(self) -> str:
        return f"<ufunc {self.__name__!r}>"

    def __reduce__(self) -> str:
        return self.__name__

    def __call__(self, *args: Any, **options: Any) -> Any:
        if not options and len(args) == self.nin and self.nout == 1:
            result = deferral.defer_again(ndarray, self.numpy, *args)
            return deferral.defer(ndarray, self.numpy, args) if result is None else result
        if not self.nin <= len(args) <= self.nargs:
            raise TypeError(
                f"{self.__name__}() takes from {self.nin} to {self.nargs} positional arguments but "
                f"{len(args)} were given"
            )
        if extra := args[self.nin :]:
            if "out" in options:
                raise TypeError("cannot specify 'out' as both a positional and keyword argument")
            options["out"] = extra + (None,) * (self.nout - len(extra))
        return self._call(args[: self.nin], **options)

    def _call(
        self,
        given: tuple[Any, ...],
        out: Any = None,
        where: Any = True,
        dtype: DTypeLike | None = None,
        casting: str = "same_kind",
        order: str = "K",
        subok: bool = True,
        signature: Any = None,
    ) -> Any:
        # An ellipsis asks NumPy for an array in place of a scalar, which ours always is.
        out = (None,) * self.nout if out is None or out is ... else out
        outs = out if isinstance(out, tuple) else (out,)
        if len(outs) != self.nout:
            raise ValueError("The 'out' tuple must have exactly one entry per ufunc output")
        targets = [None if each is None else results.output(each) for each in outs]
        known = [each for each in targets if each is not None]
        everything, stream = deferral.admitted(ndarray, (*given, *known))
        operands, mask = everything[: self.nin], results.mask_of(where, stream.device)
        dtypes = tuple(None if each is None else each.dtype for each in targets)
        rules = promotion.rules_for(self.numpy, dtype, signature, casting, dtypes)
        if self.nout > 1 and known:
            # The first output may be an input, which the second still needs.
            operands = [x.copy("K") if isinstance(x, ndarray) else x for x in operands]
        found = []
        for part, (target, mine) in enumerate(zip(targets, outs, strict=True)):
            rules = rules._replace(part=part)
            if target is None:
                mine = deferral.defer(ndarray, self.numpy, operands, rules)
                order = views.checked_order(order, "CFAK", "K")
                mine = mine.astype(mine.dtype, order, copy=False)
                if mask is not None or known:
                    others = known if mask is None else [mask, *known]
                    shape = forms.broadcast([each.shape for each in (mine, *others)])
                    target = mine = empty_array(shape, mine.dtype, device=mine.device)
            if target is not None:
                results.write(self.numpy, operands, rules, target, mask)
            found.append(mine)
        return found[0] if self.nout == 1 else tuple(found)

    def outer(self, a: ArrayLike, b: ArrayLike, /, **options: Any) -> Any:
        """The function of each element of `a` with each of `b`."""
        if self.nin != 2:
            raise ValueError("outer product only supported for binary functions")
        a, b = asarray(a), asarray(b)
        return self(a[(..., *[None] * b.ndim)], b, **options)

    def reduce(
        self,
        array: ArrayLike,
        axis: Axes = 0,
        dtype: DTypeLike | None = None,
        out: Any = None,
        keepdims: bool = False,
        initial: Any = reductions.IDENTITY,
        where: Any = True,
    ) -> ndarray:
        return reductions.reduce(self.numpy, array, axis, dtype, out, keepdims, initial, where)

    def accumulate(
        self, array: ArrayLike, axis: int = 0, dtype: DTypeLike | None = None, out: Any = None
    ) -> ndarray:
        return services.ufunc_methods.value.accumulate(self.numpy, array, axis, dtype, out)

    def reduceat(
        self,
        array: ArrayLike,
        indices: Any,
        axis: int = 0,
        dtype: DTypeLike | None = None,
        out: Any = None,
    ) -> ndarray:
        return services.ufunc_methods.value.reduceat(self.numpy, array, indices, axis, dtype, out)

    def at(self, a: ndarray, indices: Any, b: Any = None, /) -> None:
        services.ufunc_methods.value.at(self.numpy, a, indices, b)


absolute = abs = ufunc(np.absolute)
add = ufunc(np.add)
arccos = acos = ufunc(np.arccos)
arccosh = acosh = ufunc(np.arccosh)
arcsin = asin = ufunc(np.arcsin)
arcsinh = asinh = ufunc(np.arcsinh)
arctan = atan = ufunc(np.arctan)
arctan2 = atan2 = ufunc(np.arctan2)
arctanh = atanh = ufunc(np.arctanh)
bitwise_and = ufunc(np.bitwise_and)
bitwise_count = ufunc(np.bitwise_count)
bitwise_or = ufunc(np.bitwise_or)
bitwise_xor = ufunc(np.bitwise_xor)
cbrt = ufunc(np.cbrt)
ceil = ufunc(np.ceil)
conjugate = conj = ufunc(np.conjugate)
copysign = ufunc(np.copysign)
cos = ufunc(np.cos)
cosh = ufunc(np.cosh)
deg2rad = ufunc(np.deg2rad)
degrees = ufunc(np.degrees)
divide = true_divide = ufunc(np.divide)
divmod = ufunc(np.divmod)
equal = ufunc(np.equal)
exp = ufunc(np.exp)
exp2 = ufunc(np.exp2)
expm1 = ufunc(np.expm1)
fabs = ufunc(np.fabs)
float_power = ufunc(np.float_power)
floor = ufunc(np.floor)
floor_divide = ufunc(np.floor_divide)
fmax = ufunc(np.fmax)
fmin = ufunc(np.fmin)
fmod = ufunc(np.fmod)
frexp = ufunc(np.frexp)
gcd = ufunc(np.gcd)
greater = ufunc(np.greater)
greater_equal = ufunc(np.greater_equal)
heaviside = ufunc(np.heaviside)
hypot = ufunc(np.hypot)
invert = bitwise_invert = bitwise_not = ufunc(np.invert)
isfinite = ufunc(np.isfinite)
isinf = ufunc(np.isinf)
isnan = ufunc(np.isnan)
isnat = ufunc(np.isnat)
lcm = ufunc(np.lcm)
ldexp = ufunc(np.ldexp)
left_shift = bitwise_left_shift = ufunc(np.left_shift)
less = ufunc(np.less)
less_equal = ufunc(np.less_equal)
log = ufunc(np.log)
log10 = ufunc(np.log10)
log1p = ufunc(np.log1p)
log2 = ufunc(np.log2)
logaddexp = ufunc(np.logaddexp)
logaddexp2 = ufunc(np.logaddexp2)
logical_and = ufunc(np.logical_and)
logical_not = ufunc(np.logical_not)
logical_or = ufunc(np.logical_or)
logical_xor = ufunc(np.logical_xor)
maximum = ufunc(np.maximum)
minimum = ufunc(np.minimum)
modf = ufunc(np.modf)
multiply = ufunc(np.multiply)
negative = ufunc(np.negative)
nextafter = ufunc(np.nextafter)
not_equal = ufunc(np.not_equal)
positive = ufunc(np.positive)
power = pow = ufunc(np.power)
rad2deg = ufunc(np.rad2deg)
radians = ufunc(np.radians)
reciprocal = ufunc(np.reciprocal)
remainder = mod = ufunc(np.remainder)
right_shift = bitwise_right_shift = ufunc(np.right_shift)
rint = ufunc(np.rint)
sign = ufunc(np.sign)
signbit = ufunc(np.signbit)
sin = ufunc(np.sin)
sinh = ufunc(np.sinh)
spacing = ufunc(np.spacing)
sqrt = ufunc(np.sqrt)
square = ufunc(np.square)
subtract = ufunc(np.subtract)
tan = ufunc(np.tan)
tanh = ufunc(np.tanh)
trunc = ufunc(np.trunc)

__all__ = [name for name, value in list(globals().items()) if isinstance(value, ufunc)]

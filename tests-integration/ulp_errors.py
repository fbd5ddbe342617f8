"""Errors in units of the last place."""

import mpmath
import numpy as np
from mpmath import mp

from math_cases import CASES


def ulp_error(result, exact):
    """The distance from a float to the true value, in spacings of floats at the true value."""
    info = np.finfo(result.dtype)
    undefined = isinstance(exact, mp.mpc) or mpmath.isnan(exact)
    if undefined or np.isnan(result):
        return 0.0 if undefined and np.isnan(result) else np.inf
    # Infinity counts as the power of two after the largest float.
    beyond = mpmath.ldexp(1, info.maxexp)
    exact, found = (max(-beyond, min(x, beyond)) for x in (exact, mp.mpf(float(result))))
    exponent = max(mpmath.frexp(exact)[1] - 1, info.minexp) if exact else info.minexp
    return float(mpmath.ldexp(abs(found - exact), info.nmant - min(exponent, info.maxexp - 1)))


def _estimated_errors(screen, arrays, results):
    wider = np.float64 if results.dtype == np.float32 else np.longdouble
    with np.errstate(all="ignore"):
        close = screen(*(x.astype(wider) for x in arrays))
        nearest = close.astype(results.dtype)
        below = np.nextafter(abs(nearest), 0)
        errors = abs(results - close) / np.spacing(
            np.where(abs(close) < abs(nearest), below, abs(nearest))
        )
    agree = ~np.isfinite(nearest) & ((results == nearest) | np.isnan(results) & np.isnan(nearest))
    return np.where(agree, 0, np.nan_to_num(errors, nan=np.inf))


def worst_error(name, arrays, results, exact_looks, flushes=False):
    """The largest error against mpmath, and the operands that have it.

    mpmath sees `exact_looks` samples: those that a wider NumPy type finds worst, or else the first.
    If the device `flushes` subnormals, samples that take or give one are left out.
    """
    case, tiny = CASES[name], np.finfo(results.dtype).tiny
    if flushes:
        normal = np.logical_and.reduce([abs(x) >= tiny for x in arrays])
        arrays, results = [x[normal] for x in arrays], results[normal]
    chosen = range(min(exact_looks, len(results)))
    if case.screen is not None:
        errors = _estimated_errors(case.screen, arrays, results)
        if flushes:
            errors[(results == 0) & (errors <= 2 ** np.finfo(results.dtype).nmant)] = 0
        chosen = np.argsort(-errors)[:exact_looks]
    worst = (0.0, ())
    with mp.workprec(120):
        for i in chosen:
            at = tuple(float(x[i]) for x in arrays)
            exact = case.exact(*map(mp.mpf, at))
            if not (flushes and results[i] == 0 and abs(exact) < float(tiny)):
                worst = max(worst, (ulp_error(results[i], exact), at))
    return worst

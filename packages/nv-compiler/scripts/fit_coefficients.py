"""Write nv_compiler/mathlib/coefficients.py: minimax fits by Remez's exchange, in mpmath.

python packages/nv-compiler/scripts/fit_coefficients.py
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

import mpmath
from mpmath import mp, mpf

TARGET = Path(__file__).parents[1] / "src/nv_compiler/mathlib/coefficients.py"
PRECISION = {32: 24, 64: 53}
GRID_POINTS = 400
#: How many of the lowest coefficients are rounded one at a time, with the rest fitted again.
REFITS = 3

Curve = Callable[[mpf], mpf]


@dataclass(frozen=True)
class Fit:
    """`curve` on `interval`, with the error times `weight` made least."""

    name: str
    about: str
    curve: Curve
    weight: Curve
    interval: tuple[float, float]
    #: The number of coefficients, by the width of the float.
    terms: dict[int, int]


def fits() -> Iterator[Fit]:
    exp, log, sqrt = mpmath.exp, mpmath.log, mpmath.sqrt

    def odd(name: str, about: str, f: Curve, reach: float, terms: dict[int, int]) -> Fit:
        return Fit(
            name,
            f"{about} = x + x**3 * p(x**2)",
            lambda s: (f(sqrt(s)) / sqrt(s) - 1) / s,
            lambda s: s * sqrt(s) / f(sqrt(s)),
            (0, reach**2),
            terms,
        )

    def log_series(u: mpf) -> mpf:
        return 2 * mpmath.atanh(u / 2)

    octave, quadrant, u_reach = (-0.3467, 0.3467), 0.794, 0.3432
    yield Fit(
        "EXP",
        "exp(x) = 1 + x + x**2 * p(x)",
        lambda x: (exp(x) - 1 - x) / x**2,
        lambda x: x**2 / exp(x),
        octave,
        {32: 5, 64: 10},
    )
    yield Fit(
        "EXPM1",
        "exp(x) - 1 = x + x**2 / 2 + x**3 * p(x)",
        lambda x: (exp(x) - 1 - x - x**2 / 2) / x**3,
        lambda x: x**3 / (exp(x) - 1),
        octave,
        {32: 5, 64: 10},
    )
    yield Fit(
        "EXP2",
        "2**x = 1 + x * p(x)",
        lambda x: (2**x - 1) / x,
        lambda x: (abs(x) + 0.05) / 2**x,
        (-0.5, 0.5),
        {32: 6, 64: 11},
    )
    yield odd("TANH", "tanh(x)", mpmath.tanh, 1, {32: 7})
    yield odd("LOG", "2 * atanh(x / 2)", log_series, u_reach, {32: 3, 64: 7})
    yield Fit(
        "SHARP_LOG",
        "2 * atanh(x / 2) = x + x**3 / 12 + x**5 * p(x**2)",
        lambda s: (log_series(sqrt(s)) / sqrt(s) - 1 - s / 12) / s**2,
        lambda s: s**2,
        (0, u_reach**2),
        {32: 3, 64: 7},
    )
    yield odd("SIN", "sin(x)", mpmath.sin, quadrant, {32: 3, 64: 6})
    yield Fit(
        "COS",
        "cos(x) = 1 + x**2 * p(x**2)",
        lambda s: (mpmath.cos(sqrt(s)) - 1) / s,
        lambda s: s / mpmath.cos(sqrt(s)),
        (0, quadrant**2),
        {32: 4, 64: 7},
    )
    yield odd("ASIN", "asin(x)", mpmath.asin, 0.5, {32: 5, 64: 12})
    yield odd("ATAN", "atan(x)", mpmath.atan, 1, {32: 9, 64: 20})
    yield Fit(
        "ERF",
        "erf(x) = x + x * p(x**2)",
        lambda s: mpmath.erf(sqrt(s)) / sqrt(s) - 1,
        lambda s: sqrt(s) / mpmath.erf(sqrt(s)),
        (0, 1),
        {32: 7, 64: 13},
    )
    yield Fit(
        "LGAMMA",
        "log(gamma(2 + x)) = (1 - EULER) * x + x**2 * p(x)",
        lambda x: (mpmath.loggamma(2 + x) - (1 - mp.euler) * x) / x**2,
        lambda x: x**2 / abs(mpmath.loggamma(2 + x)),
        (-0.5, 0.5),
        {32: 8, 64: 18},
    )

    def stirling(s: mpf) -> mpf:
        x = 1 / sqrt(s)
        return (mpmath.loggamma(x) - (x - 0.5) * log(x) + x - log(2 * mp.pi) / 2) * x

    yield Fit(
        "STIRLING",
        "log(gamma(x)) = (x - 1/2) * log(x) - x + LN_SQRT_2PI + p(1 / x**2) / x",
        stirling,
        sqrt,
        (0, 1 / 64),
        {32: 3, 64: 7},
    )


def rounded(x: mpf, width: int) -> mpf:
    with mp.workprec(PRECISION[width]):
        return +x


def horner(coefficients: list[mpf], x: mpf) -> mpf:
    total = mpf(0)
    for coefficient in reversed(coefficients):
        total = total * x + coefficient
    return total


@dataclass(frozen=True)
class Sample:
    x: mpf
    y: mpf
    weight: mpf

    def error(self, above: list[mpf], below: list[mpf]) -> mpf:
        return (horner(above, self.x) / horner(below, self.x) - self.y) * self.weight


def chebyshev_points(low: float, high: float) -> list[mpf]:
    angles = (mp.pi * (i + 0.5) / GRID_POINTS for i in range(GRID_POINTS))
    return [low + (high - low) * (1 - mpmath.cos(angle)) / 2 for angle in angles]


def alternating_peaks(errors: list[mpf], count: int) -> list[int]:
    """Where `errors` is largest in each run of one sign, less the smallest at either end."""
    runs = groupby(range(len(errors)), key=lambda i: errors[i] > 0)
    peaks = [max(run, key=lambda i: abs(errors[i])) for _, run in runs]
    while len(peaks) > count:
        peaks.pop(0 if abs(errors[peaks[0]]) < abs(errors[peaks[-1]]) else -1)
    return peaks


def remez(
    samples: list[Sample], fixed: list[mpf], terms: int, terms_below: int = 1
) -> tuple[list[mpf], list[mpf]]:
    """The best ratio of polynomials. The upper starts with `fixed`, and the lower with 1."""
    free = range(len(fixed), terms)
    count = len(free) + terms_below
    reference = [int((i + 0.7) * len(samples) / (count + 0.5)) for i in range(count)]
    above, below = fixed, [mpf(1)]
    for _ in range(10):
        rows, sides = [], []
        for i, sample in enumerate(samples[index] for index in reference):
            x, y = sample.x, sample.y
            # An odd power of x changes sign at 0, and the pattern of the errors with it.
            sign = (-1) ** i * mpmath.sign(x) ** len(fixed)
            level = sign * horner(below, x) / sample.weight
            rows.append([x**k for k in free] + [-y * x**k for k in range(1, terms_below)] + [level])
            sides.append(y - horner(fixed, x))
        solution = list(mpmath.lu_solve(rows, sides))
        above, below = fixed + solution[: len(free)], [mpf(1), *solution[len(free) : -1]]
        errors = [s.error(above, below) * mpmath.sign(s.x) ** len(fixed) for s in samples]
        peaks = alternating_peaks(errors, count)
        if len(peaks) == count:
            reference = peaks
    return above, below


def fit_polynomial(fit: Fit, width: int) -> tuple[list[mpf], mpf]:
    samples = [Sample(x, fit.curve(x), fit.weight(x)) for x in chebyshev_points(*fit.interval)]
    terms, fixed = fit.terms[width], []
    for _ in range(min(REFITS, terms)):
        best = [rounded(c, width) for c in remez(samples, fixed, terms)[0]]
        fixed = best[: len(fixed) + 1]
    return best, max(abs(sample.error(best, [mpf(1)])) for sample in samples)


def fit_erfc(width: int) -> tuple[list[mpf], list[mpf], mpf]:
    """p and q with erfc(x) = exp(-x**2) / (x * sqrt(pi) + p(x) / q(x)), for sqrt(pi) as rounded."""
    reach, terms, terms_below = {32: (10.1, 5, 5), 64: (27.3, 10, 11)}[width]
    slope, samples = rounded(mpmath.sqrt(mp.pi), width), []
    # The curve is flat far out, so the points crowd toward 0.
    for t in chebyshev_points(0, reach / (reach + 3)):
        x = 3 * t / (1 - t)
        divisor = mpmath.exp(-x * x) / mpmath.erfc(x)
        samples.append(Sample(x, divisor - slope * x, 1 / divisor))
    # Just above 1, where both polynomials would start, rounding errors are at their worst.
    factor = {32: 0.875, 64: 0.75}[width]
    sides = remez(samples, [mpf(1)], terms, terms_below)
    above, below = ([rounded(c * factor, width) for c in side] for side in sides)
    return above, below, max(abs(sample.error(above, below)) for sample in samples)


def table(name: str, about: str, rows: dict[int, tuple[list[mpf], mpf]]) -> str:
    lines = [f"#: {about}", f"{name} = {{"]
    for width, (coefficients, error) in rows.items():
        texts = [f"{float(c):.9g}" if width == 32 else repr(float(c)) for c in coefficients]
        lines.append(f"    {width}: (  # error 2**{float(mpmath.log(error, 2)):.1f}")
        lines += [f"        {', '.join(texts[i : i + 3])}," for i in range(0, len(texts), 3)]
        lines.append("    ),")
    return "\n".join([*lines, "}"])


def constants() -> str:
    lines = ["#: Enough of pi and of log(2) to reduce the largest float64 angle."]
    for name, x in {"PI": mp.pi, "LN2": mp.ln2}.items():
        with mp.workdps(420):
            digits = mpmath.nstr(+x, 401)
        rows = (f'    "{digits[i : i + 81]}"' for i in range(0, len(digits), 81))
        lines += [f"{name} = Fraction(", *rows, ")"]
    values = {
        "LN10": mp.ln10,
        "EULER": mp.euler,
        "SQRT_PI": mpmath.sqrt(mp.pi),
        "LN_SQRT_2PI": mpmath.log(2 * mp.pi) / 2,
    }
    lines += [f'{name} = Fraction("{mpmath.nstr(+x, 45)}")' for name, x in values.items()]
    return "\n".join(lines)


def module_text() -> str:
    parts = [
        '"""Written by scripts/fit_coefficients.py. Change that, not this."""',
        "from fractions import Fraction",
        "# fmt: off",
        constants(),
    ]
    for fit in fits():
        parts.append(table(fit.name, fit.about, {w: fit_polynomial(fit, w) for w in fit.terms}))
    erfc = {width: fit_erfc(width) for width in PRECISION}
    for side, (name, letter) in enumerate([("ERFC_ABOVE", "p"), ("ERFC_BELOW", "q")]):
        about = f"{letter} in erfc(x) = exp(-x**2) / (x * SQRT_PI + p(x) / q(x))"
        parts.append(table(name, about, {w: (found[side], found[2]) for w, found in erfc.items()}))
    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    with mp.workdps(70):
        TARGET.write_text(module_text())

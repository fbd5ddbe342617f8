"""What the pipeline relies on in the math library. Its results are tested on a device."""

import runpy
from pathlib import Path

import mpmath
import pytest

from nv_compiler import Features, mathlib
from nv_compiler.ir.builder import Builder
from nv_compiler.ir.nodes import Function, Param, constant
from nv_compiler.ir.types import F32, F64, I32
from nv_compiler.mathlib import coefficients

BINARY = "div fmod remainder fmin fmax minimum maximum copysign nextafter atan2 pow hypot fdim"
SIGNATURES = {
    **dict.fromkeys(mathlib.NAMES - {"double_to_half"}, (F32, F32)),
    **dict.fromkeys(BINARY.split(), (F32, F32, F32)),
    **dict.fromkeys(["ldexp", "powi"], (F32, I32, F32)),
    **dict.fromkeys(["double_bits_to_float", "words_to_float"], (I32, I32, F32)),
    **{name: (F32,) * 3 for name in mathlib.NAMES if name.startswith("complex")},
    **{name: (F32,) * 5 for name in mathlib.NAMES if name[:11] in ("complex_div", "complex_pow")},
    "half_to_float": (I32, F32),
    "fma": (F32, F32, F32, F32),
}


def instructions(function):
    for instr in function:
        yield instr
        if instr.op == "call":
            yield from instructions(instr.attr)


def expanded(name, args, result):
    function = Function("caller", [], result)
    b = Builder(function)
    b.ret(mathlib.expand(b, name, args, result, Features(), False))
    return list(instructions(function))


@pytest.mark.parametrize("name", sorted(SIGNATURES))
def test_float32_routines_need_no_wide_type_and_no_further_expansion(name):
    *types, result = SIGNATURES[name]
    found = expanded(name, [Param(type, i) for i, type in enumerate(types)], result)
    assert max(instr.type.bits for instr in found) == 32
    assert "math" not in {instr.op for instr in found}


@pytest.mark.parametrize(("power", "products"), [(0, 0), (1, 0), (2, 1), (7, 4), (8, 3)])
def test_a_constant_power_is_a_chain_of_products(power, products):
    found = expanded("powi", [Param(F64, 0), constant(I32, power)], F64)
    assert [instr.op for instr in found] == ["fmul"] * products + ["ret"]


def test_the_script_gives_the_coefficients_that_are_kept():
    script = runpy.run_path(str(Path(__file__).parents[1] / "scripts" / "fit_coefficients.py"))
    with mpmath.workdps(70):
        for fit in script["fits"]():
            if fit.name in ("SIN", "LOG"):
                found, _ = script["fit_polynomial"](fit, 64)
                assert tuple(map(float, found)) == getattr(coefficients, fit.name)[64]

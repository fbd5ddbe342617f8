"""float64 in software gives the CPU's bits, and the math library keeps its accuracy on it."""

import numpy as np
import pytest

from math_cases import CASES as FUNCTIONS
from math_cases import operands
from math_device import SOFT, evaluate
from nv_compiler.passes.numbers import shared_calls
from soft_doubles import CASES, wrong_results
from ulp_errors import worst_error


@pytest.mark.parametrize("variant", SOFT)
@pytest.mark.parametrize("name", CASES)
def test_an_operation_gives_the_cpus_bits(name, variant):
    assert wrong_results(name, 30_000, variant) == 0


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("name", ["exp2", "cbrt"])
def test_a_function_is_within_its_bound(name):
    arrays = operands(name, 5000, np.float64)
    error, at = worst_error(name, arrays, evaluate(name, *arrays, variant="soft"), 20, False)
    assert error <= FUNCTIONS[name].bounds[1], f"{name}{at}"


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_a_long_kernel_shares_its_routines_and_keeps_its_results(monkeypatch):
    monkeypatch.setattr(shared_calls, "_LONG_KERNEL_ON_CPU", 0)
    monkeypatch.setitem(SOFT, "looping", {"float64": False, "caps_loops": False, "is_cpu": True})
    arrays = operands("erfc", 300, np.float64)
    error, at = worst_error(
        "erfc", arrays, evaluate("erfc", *arrays, variant="looping"), 300, False
    )
    assert error <= FUNCTIONS["erfc"].bounds[1], at

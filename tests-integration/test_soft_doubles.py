"""float64 in software gives the CPU's bits, and the math library keeps its accuracy on it."""

import numpy as np
import pytest

import numba_vulkan as nv
from differential_targets import SETTINGS, _Dispatcher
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
    monkeypatch.setattr(shared_calls, "_LONG_FOR_SLOW_DRIVERS", 0)
    monkeypatch.setitem(SOFT, "looping", {"float64": False, "caps_loops": False, "is_cpu": True})
    arrays = operands("erfc", 300, np.float64)
    error, at = worst_error(
        "erfc", arrays, evaluate("erfc", *arrays, variant="looping"), 300, False
    )
    assert error <= FUNCTIONS["erfc"].bounds[1], at


def _winding(x, turns):
    """Sums and products in arms, in loops and between them, with ways past each."""
    y = x * x + x
    if x > 0.5:
        y = y * x + 0.3 if x > 0.8 else (y + 0.7) * y * x + x
    elif x < 0.1:
        return x
    for turn in range(turns):
        if turn % 3:
            y = (y * 0.3 + x) * x + y * 0.1
            if y > 1.5:
                break
        y = y * y * 0.2 + x if turns % 2 else y
    if turns > 2:
        y = (y * x + y) * y + x * 0.7 + y * 0.9
    return y


@pytest.mark.parametrize(
    "faults",
    [{"slow_phis": False}, {"slow_phis": True}, {"slow_spills": True, "breaks_int64": True}],
    ids=["sound", "swiftshader", "mali"],
)
def test_routines_are_shared_across_branches(faults, monkeypatch):
    winding = nv.jit(_winding)

    def kernel(x):
        i = nv.global_id(0)
        x[i] = winding(x[i], i % 7)

    changes = {"float64": False, "caps_loops": False, "is_cpu": True, **faults}
    monkeypatch.setattr(shared_calls, "_LONG_FOR_SLOW_DRIVERS", 0)
    monkeypatch.setattr(shared_calls, "_LEAST_SAVING", 1)
    monkeypatch.setitem(SETTINGS, "looping", (changes, {}))
    x = np.random.default_rng(0).random(256)
    expected = [_winding(value, i % 7) for i, value in enumerate(x.tolist())]
    dispatcher = _Dispatcher(kernel, {"narrow": False, "soft_float64": True})
    dispatcher.use("looping")
    dispatcher[4, 64](x)
    assert x.tolist() == expected

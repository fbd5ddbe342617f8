"""Random kernels against CPU Numba. `differential.py` runs as many more as you like."""

import pytest

import differential
import differential_targets
from random_programs import generate

SEEDS = range(12)


@pytest.mark.parametrize("seed", SEEDS)
def test_kernel_agrees_with_the_cpu(seed):
    text = differential.report(seed)
    assert text is None, text


def test_the_seeds_reach_each_kind_of_statement():
    sources = "".join(generate(seed).source for seed in SEEDS)
    marks = "break continue return while else: enumerate @callee barrier local_array global_id(1)"
    assert [mark for mark in marks.split() if mark not in sources] == []


def test_a_wrong_result_is_found_and_cut_down(monkeypatch):
    program = generate(22)
    monkeypatch.setitem(differential_targets.ON_DEVICE, "max", min)
    difference = differential.compare(program, ["plain"])
    assert difference.kind == "result"
    smaller, _ = differential.reduce(program, difference, seconds=600)
    assert "max(" in smaller.source
    assert len(smaller.source) < len(program.source)

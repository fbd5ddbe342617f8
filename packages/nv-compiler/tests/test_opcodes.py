"""The generated numbers against the grammar that is installed, which may be older."""

import os
import runpy
from enum import Enum
from pathlib import Path

import pytest

from nv_compiler.back import opcodes

SCRIPT = runpy.run_path(str(Path(__file__).parents[1] / "scripts" / "generate_opcodes.py"))


def test_every_number_is_the_grammars():
    if not SCRIPT["GRAMMAR"].exists():
        assert not os.environ.get("CI"), "spirv-headers is not installed"
        pytest.skip("spirv-headers is not installed")
    compared = 0
    for name, numbers in SCRIPT["read"](SCRIPT["GRAMMAR"])[0].items():
        ours = getattr(opcodes, name)
        ours = ours.__members__ if isinstance(ours, type(Enum)) else ours
        common = numbers.keys() & ours.keys()
        assert {key: ours[key] for key in common} == {key: numbers[key] for key in common}
        compared += len(common)
    assert compared > 500

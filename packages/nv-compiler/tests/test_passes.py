"""Each pass alone, on a few lines of IR.

passes/NAME.ir holds the cases of the pass NAME, parted by lines of dashes. Comments say the rest:

    ; features: int64=False       how the device differs from a GPU; likewise options
    ; before: votes               passes to run first
    ; has: fadd %, f32 1.0        the result has this, after what the `has` above it found
    ; lacks: fmul                 the input has this, and the result does not
    ; then: c.in_rounds           what holds of the compilation afterwards
    ; unchanged                   the pass must leave the IR as it is

Values and blocks are compared without their numbers.
"""

import re
from dataclasses import replace
from pathlib import Path

import pytest

from llvm_samples import GPU
from nv_compiler import Options
from nv_compiler.ir.kernel import Kernel
from nv_compiler.ir.printing import to_text
from nv_compiler.ir.reading import from_text
from nv_compiler.passes.running import Compilation, run_passes
from nv_compiler.pipeline import PASSES

BY_NAME = {step.name: step for step in PASSES}
CASES = [
    pytest.param(path.stem, text, id=f"{path.stem}-{number}")
    for path in sorted(Path(__file__).with_name("passes").glob("*.ir"))
    for number, text in enumerate(re.split(r"^; ---+\n", path.read_text("utf-8"), flags=re.M))
]


def without_numbers(text):
    return re.sub(r"(%|\$|&|\bb)[ap]?\d+", r"\1", text)


@pytest.mark.parametrize(("name", "text"), CASES)
def test_a_pass(name, text):
    def said(key):
        return re.findall(rf"^; {key}: (.*)", text, flags=re.M)

    features, options = (eval(f"dict({''.join(said(key))})") for key in ("features", "options"))
    c = Compilation(Kernel(from_text(text)), replace(GPU, **features), Options(**options))
    run_passes([BY_NAME[earlier] for earlier in " ".join(said("before")).split()], c)
    given = to_text(c.function)
    run_passes([BY_NAME[name]], c)
    result = to_text(c.function)
    assert to_text(from_text(result)) == result

    assert (result == given) == ("\n; unchanged" in "\n" + text), result
    rest = without_numbers(result)
    for piece in said("has"):
        assert piece in rest, result
        rest = rest.partition(piece)[2]
    for piece in said("lacks"):
        assert piece in without_numbers(given) and piece not in without_numbers(result), result
    for claim in said("then"):
        assert eval(claim, {"c": c})


def test_every_pass_has_a_name_of_its_own_and_a_case():
    assert len(BY_NAME) == len(PASSES)
    assert BY_NAME.keys() - {"input"} == {case.values[0] for case in CASES}


def test_many_returns_become_one():
    tests = (f"cbr %c -> out{n}, on{n}\nout{n}:\nbarrier\nret\non{n}:" for n in range(200))
    function = from_text("\n".join(["function @main(%c: i1)", *tests, "ret"]))
    run_passes([BY_NAME["returns"]], Compilation(Kernel(function), GPU, Options()))
    assert sum(instr.op == "ret" for instr in function) == 1

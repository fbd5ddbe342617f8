"""Runs a list of passes, and checks or prints the IR after each if the settings ask for it."""

from __future__ import annotations

import sys
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field

from nv_compiler import settings
from nv_compiler.analysis.verifying import DOMINANCE, Invariant, verify
from nv_compiler.errors import InvalidIR
from nv_compiler.features import Features
from nv_compiler.ir.kernel import Kernel
from nv_compiler.ir.nodes import Function
from nv_compiler.ir.printing import to_text
from nv_compiler.options import Options
from nv_compiler.passes.threads.grid import Shape


@dataclass
class Compilation:
    """What the passes work on, and what earlier ones decide for later ones."""

    kernel: Kernel
    features: Features
    options: Options
    shape: Shape = field(init=False)
    spins_in_rounds: bool = False
    in_rounds: bool = False
    #: The bytes of shared memory to leave for the compiler's own arrays.
    reserved: int = 0
    #: The caller starts again if lanes meet in shared memory, so nothing need be done past that.
    tentative: bool = False

    def __post_init__(self) -> None:
        self.shape = Shape(self.options.local_size)

    @property
    def function(self) -> Function:
        return self.kernel.function


@dataclass(frozen=True)
class Pass:
    name: str
    run: Callable[[Compilation], object]
    when: Callable[[Compilation], bool] = lambda compilation: True
    #: What holds from here on, whether or not the pass had to run, and what no longer does.
    gives: tuple[Invariant, ...] = ()
    ends: tuple[Invariant, ...] = ()


def run_passes(
    passes: Sequence[Pass], compilation: Compilation, dumped: Collection[str] = ()
) -> None:
    """Run `passes` on IR in SSA form, and print it after those named in `dumped`."""
    verifies, holding = settings.verifies(), [DOMINANCE]
    body, verified = compilation.function, None
    for step in passes:
        if step.when(compilation):
            step.run(compilation)
        if step.name in dumped:
            print(f"; after {step.name}\n{to_text(compilation.function)}", file=sys.stderr)
        if not verifies:
            continue
        holding = [each for each in (*holding, *step.gives) if each not in step.ends]
        # Most passes find nothing to do in a given kernel.
        state = _state(compilation.function)
        if state != verified or step.gives:
            try:
                # A pass may wrap the kernel in a new entry point.
                for function in {body, compilation.function}:
                    verify(function, holding)
            except InvalidIR as error:
                raise InvalidIR(f"after the pass '{step.name}', {error}") from None
        verified = state


def _state(function: Function) -> list[object]:
    instrs = ((i, i.op, i.type, i.attr, *i.args, *i.targets) for i in function)
    return [*function.blocks, *instrs]

"""Checks a function against the table of operations, and against what its stage promises."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass

from nv_compiler.analysis.flow import Flow
from nv_compiler.errors import InvalidIR
from nv_compiler.ir.nodes import Function, Instr
from nv_compiler.ir.operations import ACCESSES, OPERATIONS, TERMINATORS
from nv_compiler.ir.printing import line_of
from nv_compiler.ir.signatures import fits
from nv_compiler.ir.types import I32, I64, VOID, Type


@dataclass(frozen=True)
class Invariant:
    """What holds of the IR from one pass on."""

    #: As it is said in the error.
    rule: str
    #: The operations and the types that are gone.
    ops: frozenset[str] = frozenset()
    types: Callable[[Type], bool] | None = None
    #: Finds any other instruction that breaks the rule.
    find: Callable[[Function], Iterator[Instr]] | None = None


def without(*ops: str) -> Invariant:
    return Invariant(f"no {' or '.join(ops)} is left", frozenset(ops))


def _not_defined(function: Function) -> Iterator[Instr]:
    defined = set(function)
    for instr in function:
        for arg in instr.args:
            if isinstance(arg, Instr) and arg not in defined:
                yield instr


def _not_dominated(function: Function) -> Iterator[Instr]:
    flow = Flow(function)
    home = {}
    for block in flow.order:
        home.update(dict.fromkeys(block.phis, block))
        for instr in block.instrs:
            for arg in instr.args:
                if isinstance(arg, Instr) and home.get(arg) is not block:  # noqa: SIM102
                    if arg not in home or not flow.dominates(home[arg], block):
                        yield instr
            home[instr] = block
    for phi in (phi for block in flow.order for phi in block.phis):
        for arg, source in zip(phi.args, phi.targets, strict=True):
            if isinstance(arg, Instr) and source in flow.rank:  # noqa: SIM102
                if arg not in home or not flow.dominates(home[arg], source):
                    yield phi


def _misfitted(function: Function) -> Iterator[Instr]:
    for instr in function:
        if instr.op in ACCESSES:
            array = instr.attr.object
            if instr.args[0].type is not (I32 if array else I64) or (array and not array.element):
                yield instr


def _second_entries(function: Function) -> Iterator[Instr]:
    if Flow(function).is_irreducible():
        yield function.blocks[0].terminator


DOMINANCE = Invariant("each value is computed on every way to its uses", find=_not_dominated)
DEFINED = Invariant("each value is computed somewhere in the function", find=_not_defined)
FITTED = Invariant("an access has an address, or an index into a typed array", find=_misfitted)
REDUCIBLE = Invariant("each cycle has one entry", find=_second_entries)
NO_POINTERS = Invariant(
    "no pointer is left",
    frozenset({"unaligned", "ptradd", "ptrtoint", "inttoptr"}),
    types=lambda type: type.kind == "ptr",
)
WHOLE_WORDS = Invariant(
    "integers have 1, 32, 64 or 128 bits",
    types=lambda type: type.is_int and type.bits not in (1, 32, 64, 128),
)


def verify(function: Function, invariants: Collection[Invariant] = ()) -> None:
    """Raise `InvalidIR` at the first instruction that breaks a rule."""
    for instr, rule in _breaches(function, invariants):
        raise InvalidIR(f"'{line_of(function, instr)}' breaks the rule that {rule}.")


def _breaches(function: Function, invariants: Collection[Invariant]) -> Iterator[tuple[Instr, str]]:
    yield from _in_blocks(function)
    # Most instructions are alike in all that the table asks about, so each kind is checked once.
    kinds: dict[tuple, Instr] = {}
    instrs = list(function)
    for instr in instrs:
        kinds[instr.op, type(instr.attr), instr.type, *[x.type for x in instr.args]] = instr
    if len(set(instrs)) < len(instrs):
        yield next(i for i in instrs if instrs.count(i) > 1), "an instruction has one place"
    for (op, _, *types), instr in kinds.items():
        row = OPERATIONS[op]
        if not fits(row.signature, tuple(types[1:]), instr.type):
            yield instr, f"{op} has the signature '{row.signature}'"
        if not isinstance(instr.attr, row.attr):
            yield instr, f"{op} has the attribute that the table of operations names"
        if op == "ret" and (types[1:] or [VOID]) != [function.result]:
            yield instr, f"the function returns {function.result}"
        for invariant in invariants:
            if op in invariant.ops or (invariant.types and any(map(invariant.types, types))):
                yield instr, invariant.rule
    for instr in instrs:
        if (requires := OPERATIONS[instr.op].requires) and not requires(instr):
            yield instr, f"{instr.op} meets what the table of operations requires"
    for invariant in invariants:
        if invariant.find:
            yield from ((instr, invariant.rule) for instr in invariant.find(function))


def _in_blocks(function: Function) -> Iterator[tuple[Instr, str]]:
    if not function.blocks or not all(block.instrs for block in function.blocks):
        raise InvalidIR(f"the function '{function.name}' has an empty block, or none.")
    sources: dict = {block: set() for block in function.blocks}
    for block in function.blocks:
        *body, last = block.instrs
        if last.op not in TERMINATORS:
            yield last, "a block ends with a branch or a return"
        for instr in body:
            if instr.op in TERMINATORS or instr.op == "phi":
                yield instr, "phis start a block, and a branch or a return ends it"
        for target in last.targets:
            if target not in sources or target is function.blocks[0]:
                yield last, "a branch leads to a block of the function, other than the first"
            sources[target].add(block)
    for block in function.blocks:
        for phi in block.phis:
            counted = phi.op == "phi" and len(phi.args) == len(phi.targets) == len(sources[block])
            if not counted or set(phi.targets) != sources[block]:
                yield phi, "a phi has one operand for each block that leads to it"

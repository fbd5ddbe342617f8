"""Brings in the math library."""

from __future__ import annotations

from functools import lru_cache, partial

from nv_compiler import mathlib
from nv_compiler.features import Features
from nv_compiler.ir.builder import Builder
from nv_compiler.ir.nodes import Function, Instr, Value
from nv_compiler.ir.rewriting import clone_blocks, contains, prune, rewrite
from nv_compiler.passes.control.phis import demote_phis
from nv_compiler.passes.drivers.hiding import hide_negations
from nv_compiler.passes.numbers.division import lower_divisions
from nv_compiler.passes.numbers.small_integers import promote_integers
from nv_compiler.passes.numbers.wide_integers import split_integers
from nv_compiler.passes.optimise.cleanup import clean_up


def legalise(function: Function, features: Features) -> None:
    """Leave only arithmetic that the device has."""

    def expand(b: Builder, instr: Instr, args: list[Value]) -> Value | None:
        if instr.op != "math":
            return None
        return mathlib.expand(b, instr.attr, args, instr.type, features, is_fast(instr))

    if contains(function, {"math"}):
        if not features.is_cpu:
            mathlib.speculate(function, features, is_fast)
        rewrite(function, expand)
    promote_integers(function)
    lower_divisions(function, features)
    split_integers(function, features)
    if not features.rounds_doubles and contains(function, {"floor", "ceil", "ftrunc", "rint"}):
        rewrite(function, partial(mathlib.round_double, features=features))
    if features.breaks_idioms:
        hide_negations(function)
    clean_up(function)
    for instr in function:
        if instr.op == "call":
            instr.attr = _prepared(instr.attr, features)


def is_fast(instr: Instr) -> bool:
    return ("arcp" if instr.attr == "div" else "afn") in instr.flags


@lru_cache(maxsize=512)
def _prepared(routine: Function, features: Features) -> Function:
    """A copy of `routine` that is ready to be written, and that no pass changes again."""
    prune(routine)
    blocks = list(clone_blocks(routine.blocks, {}).values())
    copy = Function(routine.name, routine.params, routine.result, blocks)
    legalise(copy, features)
    demote_phis(copy)
    return copy

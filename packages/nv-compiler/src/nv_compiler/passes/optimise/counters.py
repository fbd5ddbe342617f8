"""Counts in 32 bits where a loop's start, step and end are constants that fit."""

from __future__ import annotations

from nv_compiler.analysis.counting import Counting, find_counting
from nv_compiler.analysis.flow import Flow
from nv_compiler.ir.nodes import Const, Function, Instr
from nv_compiler.ir.types import I32, I64


def shorten_counters(function: Function) -> None:
    flow = Flow(function)
    for loop in flow.loops:
        counting = find_counting(flow, loop)
        if counting and len(counting.phis) == 1 and counting.phis[0].type is I64:
            _shorten(counting, counting.phis[0])


def _shorten(counting: Counting, phi: Instr) -> None:
    start, step, test = counting.initial()[phi], counting.step(phi), counting.test
    if not (counting.ends_at_bound and isinstance(start, Const) and step and step > 0):
        return
    assert isinstance(test, Instr)
    counter, bound = test.args
    if not isinstance(bound, Const):
        return
    last = bound.signed - (0 if counter is phi else step)
    if not 0 <= start.signed <= last < 2**31 - step or (last - start.signed) % step:
        return

    header = counting.loop.header
    short = Instr("phi", I32, [], targets=phi.targets, stack=phi.stack)
    following = Instr("add", I32, [short, Const(I32, step)], stack=phi.stack)
    short.args = [
        Const(I32, start.bits) if at is counting.before else following for at in phi.targets
    ]
    header.phis[header.phis.index(phi)] = short
    phi.op, phi.args, phi.targets = "zext", [short], []
    header.instrs[:0] = phi, following
    test.args = [short if counter is phi else following, Const(I32, bound.bits)]

"""Makes a block that calls the same long routines many times call each from one place.

Drivers inline every call. With float64 in software, one ``erfc`` then comes to 15,000 instructions,
and a kernel with a few of them takes minutes to build or crashes the driver. So the block becomes a
loop: each pass makes one call, and then runs the code that leads up to the next. Phis must be gone.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable
from functools import lru_cache

from nv_compiler.analysis.flow import Flow
from nv_compiler.features import Features
from nv_compiler.ir.builder import Builder
from nv_compiler.ir.nodes import Block, Const, Function, Instr, Value, Variable
from nv_compiler.ir.operations import ROLLED
from nv_compiler.ir.rewriting import clone_function, prune
from nv_compiler.ir.types import I32, VOID, Type

#: Passing the operands of a shorter routine would cost about as much as its copy.
_SHORTEST = 80
#: The instructions that a block must save.
_LEAST_SAVING = 500
#: A kernel of fewer instructions is left alone, since it runs several times as fast so. SwiftShader
#: builds the second figure in some seconds, and has crashed on twice as many.
_LONG_KERNEL, _LONG_KERNEL_ON_CPU = 60_000, 18_000


def share_calls(function: Function, features: Features) -> None:
    """Start with the code that is likely to run least, and stop once the kernel is short enough."""
    excess = _inlined_size(function) - (_LONG_KERNEL_ON_CPU if features.is_cpu else _LONG_KERNEL)
    if excess <= 0:
        return
    excess -= _share_in_routines(function)
    loop_of = Flow(function).loop_of
    for block in sorted(function.blocks, key=lambda b: loop_of[b].depth if b in loop_of else 0):
        if excess > 0:
            excess -= _share_in_block(function, block)
    prune(function)


def _inlined_size(function: Function) -> int:
    return sum(_size_of_routine(i.attr) if i.op == "call" else 1 for i in function)


_size_of_routine = lru_cache(maxsize=1024)(_inlined_size)


def _share_in_routines(function: Function) -> int:
    """These are mostly the rare cases of math functions. Gives the instructions saved."""
    before = _inlined_size(function)
    for instr in function:
        if instr.op == "call":
            instr.attr = _with_shared_calls(instr.attr)
    return before - _inlined_size(function)


@lru_cache(maxsize=512)
def _with_shared_calls(routine: Function) -> Function:
    copy = clone_function(routine)
    _share_in_routines(copy)
    for block in list(copy.blocks):
        _share_in_block(copy, block)
    prune(copy)
    return copy


def _share_in_block(function: Function, block: Block) -> int:
    counts = Counter(i.attr for i in block.instrs if i.op == "call" and i.type is not VOID)
    routines = [f for f in counts if counts[f] > 1 and _size_of_routine(f) >= _SHORTEST]
    saving = sum((counts[f] - 1) * _size_of_routine(f) for f in routines)
    if saving < _LEAST_SAVING:
        return 0
    _make_loop(Builder(function, block), routines)
    return saving


def _make_loop(b: Builder, routines: list[Function]) -> None:
    step, chosen = Variable(I32), Variable(I32)
    operands = {f: [Variable(param.type) for param in f.params] for f in routines}
    results = {f: Variable(f.result) for f in routines}

    instrs, b.block.instrs, parts = b.block.instrs, [], [b.block]
    for instr in instrs:
        if instr.op == "call" and instr.attr in results:
            b.stack = instr.stack
            for variable, value in zip(operands[instr.attr], instr.args, strict=True):
                b.set(variable, value)
            b.set(chosen, routines.index(instr.attr))
            b.set(step, len(parts) - 1)
            b.block = b.new_block()
            parts.append(b.block)
            instr.op, instr.attr, instr.args = "get", results[instr.attr], []
        b.block.instrs.append(instr)
    _pass_through_variables(parts[1:])

    head, called, latch = b.new_block(), b.new_block(), b.new_block()
    for b.block in parts[:-1]:
        b.branch(head if b.block is parts[0] else latch)
    b.block = latch
    b.branch(head)
    latch.terminator.flags |= {ROLLED}

    def call(number: int) -> None:
        routine = routines[number]
        args = map(b.get, operands[routine])
        b.set(results[routine], b.emit("call", routine.result, *args, attr=routine))
        b.branch(called)

    b.block = head
    _switch(b, b.get(chosen), range(len(routines)), call)
    b.block = called
    now, within = b.get(step), b.new_block()
    b.branch_if(b.icmp("eq", now, len(parts) - 2), parts[-1], within)
    b.block = within
    _switch(b, now, range(len(parts) - 2), lambda number: b.branch(parts[number + 1]))


def _switch(b: Builder, number: Value, cases: range, build: Callable[[int], None]) -> None:
    if len(cases) == 1:
        build(cases[0])
        return
    halves = cases[: len(cases) // 2], cases[len(cases) // 2 :]
    blocks = b.new_block(), b.new_block()
    b.branch_if(b.icmp("ult", number, Const(I32, halves[1][0])), *blocks)
    for b.block, half in zip(blocks, halves, strict=True):
        _switch(b, number, half, build)


def _pass_through_variables(parts: list[Block]) -> None:
    """Hand values on to later parts in few variables, since each holds a register all the while."""
    last_use = {arg: part for part in parts for instr in part.instrs for arg in instr.args}
    held: dict[Value, Variable] = {}
    free: dict[Type, list[Variable]] = defaultdict(list)
    for part in parts:
        made = list(part.instrs)
        used = dict.fromkeys(arg for instr in made for arg in instr.args if arg in held)
        reads: dict[Value, Instr] = {x: Instr("get", x.type, [], held[x]) for x in used}
        for instr in made:
            instr.args = [reads.get(arg, arg) for arg in instr.args]
        part.instrs[:0] = reads.values()
        for value in used:
            if last_use[value] is part:
                free[value.type].append(held.pop(value))
        for instr in made:
            if last_use.get(instr, part) is not part:
                held[instr] = free[instr.type].pop() if free[instr.type] else Variable(instr.type)
                part.instrs.append(Instr("set", VOID, [instr], held[instr]))

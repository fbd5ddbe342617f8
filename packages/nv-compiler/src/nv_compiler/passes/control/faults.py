"""Reports why a thread stopped, in the status block. Phis must be gone.

A failing thread only notes the fault and returns. The kernel becomes a function, after which one
piece of code reports it, however many places can fail.
"""

from __future__ import annotations

from nv_compiler.errors import CompileError
from nv_compiler.features import Features
from nv_compiler.ir.builder import Builder
from nv_compiler.ir.kernel import Kernel
from nv_compiler.ir.nodes import Const, Function, Value, Variable
from nv_compiler.ir.operations import Access
from nv_compiler.ir.rewriting import contains
from nv_compiler.ir.types import I32, I64, VOID
from nv_compiler.shader import Fault

_CLAIM, _CODE, _IDS, _VALUES = 0, 4, 8, 32
_MOST_VALUES = 4
_PLAIN = Access(4)
_ATOMIC = Access(4, ordering="monotonic")


def lower_faults(kernel: Kernel, features: Features) -> Function | None:
    """The new entry point, if one is needed. It has yet to be made legal."""
    body = kernel.function
    if not contains(body, {"fault"}):
        return None
    #: The fault's index plus one, so that 0 is none.
    noted = Variable(I32, is_global=True)
    count = max(len(instr.args) for instr in body if instr.op == "fault")
    if count > _MOST_VALUES:
        raise CompileError(f"a call of nv.raise has {count} values; the limit is {_MOST_VALUES}.")
    values = [Variable(I64, is_global=True) for _ in range(count)]

    b = Builder(body)
    for b.block in body.blocks:
        instrs, b.block.instrs = b.block.instrs, []
        for instr in instrs:
            if instr.op != "fault":
                b.block.instrs.append(instr)
            elif isinstance(instr.attr, Variable):
                b.set(noted, b.add(b.get(instr.attr), 1))
            else:
                kind, key = instr.attr
                b.set(noted, kernel.fault_index(Fault(kind, key, instr.stack)) + 1)
                for variable, value in zip(values, instr.args, strict=False):
                    b.set(variable, value)

    body.name = "kernel"
    b = Builder(Function("main", [], VOID))
    b.emit("call", VOID, attr=body)
    with b.when(b.icmp("ne", b.get(noted), 0)):
        code = b.add(b.sub(b.get(noted), 1), kernel.hidden("nv.fault_base", I32))
        status = kernel.hidden("nv.status", I64)
        _report(b, status, code, [b.get(value) for value in values], features)
    b.ret()
    return b.function


def _report(
    b: Builder, status: Value, code: Value, values: list[Value], features: Features
) -> None:
    free, taken = Const(I32, 0), Const(I32, 1)
    # The block is in host memory, where atomics are slow: most failing threads only look.
    with b.when(b.icmp("eq", b.emit("load", I32, status, attr=_ATOMIC), free)):
        claim = b.emit("cmpxchg", I32, b.add(status, _CLAIM), free, taken, attr=_ATOMIC)
        with b.when(b.icmp("eq", claim, free)):
            ids = [(name, axis) for name in ("group_id", "local_id") for axis in range(3)]
            for index, attr in enumerate(ids):
                place = b.add(status, _IDS + 4 * index)
                b.emit("store", VOID, place, b.emit("id", I32, attr=attr), attr=_PLAIN)
            for index, value in enumerate(values):
                b.emit("store", VOID, b.add(status, _VALUES + 8 * index), value, attr=Access(8))
            # The host reads the rest only after a wait, so nothing depends on this fence.
            if not features.lacks_fences:
                b.emit("fence", VOID, attr="device")
            b.emit("store", VOID, b.add(status, _CODE), code, attr=_ATOMIC)

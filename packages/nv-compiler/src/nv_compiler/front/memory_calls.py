"""memset, memcpy and memmove, as loads and stores."""

from __future__ import annotations

from nv_compiler.ir.builder import Builder
from nv_compiler.ir.nodes import Const, Value
from nv_compiler.ir.operations import Access
from nv_compiler.ir.types import I64, PTR, VOID, integer

_MOST_UNROLLED = 32


def fill_or_copy(b: Builder, name: str, args: list[Value], aligns: list[int]) -> None:
    destination, source, size = args[0], args[1], b.resize(args[2], I64)
    step = min(4, aligns[0], 4 if name == "memset" else aligns[-3])
    step = min(step, size.bits & -size.bits or 1) if isinstance(size, Const) else 1
    step &= -step
    type, access = integer(8 * step), Access(step)
    if name == "memset":
        source = b.mul(b.resize(source, type), type.mask // 255)

    def read(offset: Value) -> Value:
        if name == "memset":
            return source
        return b.emit("load", type, b.emit("ptradd", PTR, source, offset), attr=access)

    def write(offset: Value, value: Value) -> None:
        b.emit("store", VOID, b.emit("ptradd", PTR, destination, offset), value, attr=access)

    if isinstance(size, Const) and size.bits <= step * _MOST_UNROLLED:
        offsets = [Const(I64, offset) for offset in range(0, size.bits, step)]
        for offset, value in [(offset, read(offset)) for offset in offsets]:
            write(offset, value)
        return

    done = b.variable(Const(I64, 0))
    with b.loop() as leave_if:
        at = b.get(done)
        leave_if(b.icmp("uge", at, size))
        b.set(done, b.add(at, step))
        if name == "memmove":
            backwards = b.icmp("ugt", destination, source)
            at = b.select(backwards, b.sub(b.sub(size, step), at), at)
        write(at, read(at))

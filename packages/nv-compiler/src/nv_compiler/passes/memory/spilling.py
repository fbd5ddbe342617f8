"""Moves the shared arrays for which a device has no room into global memory.

Each workgroup of a dispatch gets its own part of one buffer, ``nv.scratch``. Pointers are not
lowered yet, so the later passes see ordinary global accesses, and make barriers order them.
"""

from __future__ import annotations

from nv_compiler.ir.builder import Builder
from nv_compiler.ir.kernel import Kernel
from nv_compiler.ir.nodes import Block, Const, Instr, Object, Param, Value
from nv_compiler.ir.rewriting import rewrite
from nv_compiler.ir.types import I32, I64, PTR
from nv_compiler.options import CUDA_SHARED_BYTES
from nv_compiler.shader import Note

SCRATCH = "nv.scratch"
_ALIGNMENT = 16


def spill_shared(kernel: Kernel, room: int, dynamic_bytes: int) -> None:
    """Leave at most `room` bytes of static arrays. Given its size, move the dynamic one too."""
    function = kernel.function
    users = {
        x: i for i in function for x in i.args if isinstance(x, Object) and x.space == "shared"
    }
    sizes = {array: dynamic_bytes if array.size is None else array.size for array in users}
    if sum(sizes.values()) > CUDA_SHARED_BYTES:
        return
    moved = [array for array in users if array.size is None and dynamic_bytes]
    kept = sorted((array for array in users if array.size), key=sizes.__getitem__)
    while sum(map(sizes.__getitem__, kept)) > room:
        moved.append(kept.pop())
    if not (moved or dynamic_bytes):
        return

    offsets = {}
    for array in moved:
        offsets[array] = kernel.scratch_bytes
        kernel.scratch_bytes += -(-sizes[array] // _ALIGNMENT) * _ALIGNMENT
    b = Builder(function, Block())
    start = b.mul(b.resize(_place_in_dispatch(b), I64), kernel.scratch_bytes)
    places: dict[Value, Value] = {
        array: b.emit("ptradd", PTR, Param(PTR, SCRATCH), b.add(start, offset))
        for array, offset in offsets.items()
    }
    for instr in function:
        instr.args = [places.get(x, x) for x in instr.args]
    function.blocks[0].instrs[:0] = b.block.instrs
    if moved:
        kernel.notes.append(Note("spilled_shared", moved[0].stack or users[moved[0]].stack))

    def rule(b: Builder, instr: Instr, args: list[Value]) -> Value | None:
        asks = instr.op == "id" and instr.attr[0] == "dynamic_shared_size"
        return Const(I32, dynamic_bytes) if asks and dynamic_bytes else None

    rewrite(function, rule)


def _place_in_dispatch(b: Builder) -> Value:
    place: Value = Const(I32, 0)
    for axis in range(3):
        count, index = (
            b.emit("builtin", I32, attr=(name, axis)) for name in ("NumWorkgroups", "WorkgroupId")
        )
        place = b.add(b.mul(place, count), index)
    return place

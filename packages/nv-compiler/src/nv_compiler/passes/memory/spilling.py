"""Moves the arrays for which a device has no room into global memory.

Each workgroup of a dispatch gets its own part of one buffer, ``nv.scratch``. Pointers are not
lowered yet, so the later passes see ordinary global accesses, and make barriers order them.
"""

from __future__ import annotations

from math import prod

from nv_compiler.ir.builder import Builder
from nv_compiler.ir.kernel import Kernel
from nv_compiler.ir.nodes import Block, Const, Instr, Object, Value
from nv_compiler.ir.rewriting import rewrite, substitute
from nv_compiler.ir.types import I32, I64, PTR
from nv_compiler.options import CUDA_SHARED_BYTES
from nv_compiler.shader import MAX_LOCAL_BYTES, Note

SCRATCH = "nv.scratch"
_ALIGNMENT = 16
#: lavapipe clears a local array with a store for each element, and compiles those in quadratic
#: time: 0.7 s for 1,024 elements, and 4.7 s for 4,096.
_LOCAL_BYTES_ON_CPU = 1024
#: NVIDIA's driver builds a pipeline with 12,288 bytes, and none with 16,000.
_LOCAL_BYTES_ON_GPU = 12288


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

    _move(kernel, {array: sizes[array] for array in moved}, owners=(1, 1, 1))
    if moved:
        kernel.notes.append(Note("spilled_shared", moved[0].stack or users[moved[0]].stack))

    def rule(b: Builder, instr: Instr, args: list[Value]) -> Value | None:
        asks = instr.op == "id" and instr.attr[0] == "dynamic_shared_size"
        return Const(I32, dynamic_bytes) if asks and dynamic_bytes else None

    rewrite(function, rule)


def spill_local(kernel: Kernel, local_size: tuple[int, int, int], is_cpu: bool) -> None:
    """Leave only as much of a thread's own memory as the driver takes without trouble."""
    room = _LOCAL_BYTES_ON_CPU if is_cpu else _LOCAL_BYTES_ON_GPU
    operands = (x for instr in kernel.function for x in instr.args)
    sizes = {x: x.size or 0 for x in operands if isinstance(x, Object) and x.space == "local"}
    if sum(sizes.values()) > MAX_LOCAL_BYTES:
        return
    moved, kept = {}, sorted(sizes, key=sizes.__getitem__)
    while sum(map(sizes.__getitem__, kept)) > room:
        array = kept.pop()
        moved[array] = sizes[array]
    _move(kernel, moved, owners=local_size)


def _move(kernel: Kernel, sizes: dict[Object, int], owners: tuple[int, int, int]) -> None:
    """Give each of a group's `owners` a copy of the arrays, after all that was moved before."""
    if not sizes:
        return
    offsets, stride = {}, 0
    for array, size in sizes.items():
        offsets[array] = stride
        stride += -(-size // _ALIGNMENT) * _ALIGNMENT
    b = Builder(kernel.function, Block())
    place: Value = Const(I32, 0)
    groups: Value = Const(I32, 1)
    for axis in range(3):
        count, index = (b.builtin(name, axis) for name in ("NumWorkgroups", "WorkgroupId"))
        place, groups = b.add(b.mul(place, count), index), b.mul(count, groups)
    for axis, size in enumerate(owners):
        if size > 1:
            place = b.add(b.mul(place, size), b.emit("id", I32, attr=("local_id", axis)))
    taken = b.mul(b.resize(groups, I64), kernel.scratch_bytes)
    start = b.add(b.mul(b.resize(place, I64), stride), taken)
    kernel.scratch_bytes += stride * prod(owners)
    scratch = kernel.hidden(SCRATCH, PTR)
    substitute(b, {x: b.emit("ptradd", PTR, scratch, b.add(start, n)) for x, n in offsets.items()})

"""Computes the ids that the kernel sees from those of the workgroup that is dispatched."""

from __future__ import annotations

from dataclasses import dataclass
from math import prod

from nv_compiler.ir.builder import Builder
from nv_compiler.ir.kernel import Kernel
from nv_compiler.ir.nodes import Block, Const, Function, Instr, Value, Variable
from nv_compiler.ir.rewriting import rewrite
from nv_compiler.ir.types import I32

Triple = tuple[int, int, int]
_BUILTINS = {
    "subgroup_size": "SubgroupSize",
    "subgroup_lane": "SubgroupLocalInvocationId",
    "dynamic_shared_size": "DynamicSharedSize",
}


@dataclass(frozen=True)
class Shape:
    """How the kernel's threads are laid on invocations."""

    #: The workgroup as the kernel sees it.
    local_size: Triple
    split_grid: bool = False
    #: As in `Options`.
    free_axes: int = 0
    #: It is dispatched as one row, which fixes the order of threads in subgroups.
    flat: bool = False
    #: If not 0, lanes do not follow that row, so threads are numbered by subgroups this wide.
    lanes: int = 0
    #: Each invocation runs `merged` threads that differ along `axis`...
    merged: int = 1
    axis: int = 0
    #: ...and belong to one group, which thereby shrinks, or else to consecutive groups.
    within_group: bool = False
    #: So many of the kernel's groups lie side by side along x in one workgroup.
    stacked: int = 1
    #: Where an invocation runs threads in turn, this tells the reporter of faults which one failed.
    failed: Variable | None = None

    @property
    def dispatched(self) -> Triple:
        if self.flat:
            return prod(self.local_size), 1, 1
        size = list(self.local_size)
        size[self.axis] //= self.merged if self.within_group else 1
        return size[0] * self.stacked, size[1], size[2]

    @property
    def width(self) -> int:
        """The invocations along x that run one of the kernel's groups."""
        return self.dispatched[0] // self.stacked

    @property
    def groups_per_workgroup(self) -> Triple:
        groups = [self.stacked, 1, 1]
        groups[self.axis] *= 1 if self.within_group else self.merged
        return groups[0], groups[1], groups[2]


def guard_extra_groups(function: Function, shape: Shape) -> None:
    """The last workgroup along an axis may hold groups that the kernel did not ask for."""
    axes = [axis for axis, count in enumerate(shape.groups_per_workgroup) if count > 1]
    if not axes:
        return
    start = function.blocks[0]
    function.blocks.insert(0, Block())
    b = Builder(function)
    ids = [[b.emit("id", I32, attr=(name, a)) for name in ("group_id", "num_groups")] for a in axes]
    asked = b.icmp("ult", *ids[0])
    for pair in ids[1:]:
        asked = b.and_(asked, b.icmp("ult", *pair))
    end = b.new_block()
    b.branch_if(asked, start, end)
    b.block = end
    b.ret()


def place_in_row(b: Builder, shape: Shape) -> Value:
    if not shape.lanes:
        return b.builtin("LocalInvocationId")
    first = b.mul(b.builtin("SubgroupId"), shape.lanes)
    return b.add(first, b.builtin("SubgroupLocalInvocationId"))


def free_size(kernel: Kernel, axis: int) -> Value:
    return kernel.hidden("nv.local_size." + "xyz"[axis], I32)


def lower_ids(kernel: Kernel, function: Function, shape: Shape) -> None:
    def copy(b: Builder, axis: int) -> Value:
        # Outside the kernel's own code, an invocation speaks for its first thread.
        differs = shape.merged > 1 and axis == shape.axis and function is kernel.function
        return b.emit("copy", I32) if differs else Const(I32, 0)

    def local_id(b: Builder, axis: int) -> Value:
        size = shape.local_size[axis]
        if shape.free_axes:
            index = place_in_row(b, shape) if axis < shape.free_axes else Const(I32, 0)
            for inner in range(min(axis, shape.free_axes)):
                index = b.udiv(index, free_size(kernel, inner))
            return b.urem(index, free_size(kernel, axis)) if axis + 1 < shape.free_axes else index
        if shape.flat:
            thread = b.get(shape.failed) if shape.failed else place_in_row(b, shape)
            index = b.udiv(thread, prod(shape.local_size[:axis]))
            return b.urem(index, size) if prod(shape.local_size[axis + 1 :]) > 1 else index
        index = b.builtin("LocalInvocationId", axis)
        if axis == 0 and shape.stacked > 1:
            index = b.urem(index, shape.width)
        step = size // shape.merged if shape.within_group else 0
        return b.add(index, b.mul(copy(b, axis), step))

    def group_id(b: Builder, axis: int) -> Value:
        index = b.builtin("WorkgroupId", axis)
        if shape.split_grid:
            index = b.add(index, kernel.hidden("nv.first_group." + "xyz"[axis], I32))
        index = b.mul(index, shape.groups_per_workgroup[axis])
        side_by_side = shape.stacked if axis == 0 else 1
        if side_by_side > 1:
            index = b.add(index, b.udiv(b.builtin("LocalInvocationId"), shape.width))
        return index if shape.within_group else b.add(index, b.mul(copy(b, axis), side_by_side))

    def rule(b: Builder, instr: Instr, args: list[Value]) -> Value | None:
        if instr.op != "id":
            return None
        name, axis = instr.attr
        if name == "local_size":
            return free_size(kernel, axis)
        if name == "dynamic_shared_size" and shape.free_axes:
            return kernel.hidden("nv.dynamic_shared_size", I32)
        if name in _BUILTINS:
            return b.builtin(_BUILTINS[name])
        if name != "num_groups":
            return (local_id if name == "local_id" else group_id)(b, axis)
        if shape.split_grid or shape.groups_per_workgroup[axis] > 1:
            return kernel.hidden("nv.groups." + "xyz"[axis], I32)
        return b.builtin("NumWorkgroups", axis)

    rewrite(function, rule)

"""Fits subgroup operations to what the device offers."""

from __future__ import annotations

from nv_compiler.errors import CompileError
from nv_compiler.features import Features
from nv_compiler.ir.builder import Builder
from nv_compiler.ir.nodes import TRUE, Const, Function, Instr, Value, constant
from nv_compiler.ir.rewriting import contains, rewrite
from nv_compiler.ir.types import F64, I32, I64, Type

_SCANS = ("reduce", "inclusive", "exclusive")
_METAL_SCANS = ("add", "mul", "fadd", "fmul")
_NEEDS = {"any": "vote", "all": "vote", "ballot": "ballot", "shuffle": "shuffle"}


def lower_subgroups(function: Function, features: Features) -> None:
    if features.misreports_subgroups:
        rewrite(function, _alone)
        return

    def require(group: str, instr: Instr) -> None:
        if group not in features.subgroup_operations:
            raise CompileError(
                f"the device has no subgroup {group} operations.",
                "Exchange the values through shared memory.",
                instr.stack,
                needs="subgroup_operations",
            )

    def rule(b: Builder, instr: Instr, args: list[Value]) -> Value | None:
        if instr.op != "subgroup":
            return None
        kind = instr.attr[0]
        if kind in _NEEDS:
            require(_NEEDS[kind], instr)
        if kind == "shuffle":
            return shuffle(b, args[0], args[1])
        if kind in _SCANS and not _is_native(kind, instr.attr[1], instr.type, features):
            require("ballot", instr)
            require("shuffle", instr)
            return _scan_by_lanes(b, kind, instr.attr[1], args[0], features.subgroup_size)
        return None

    if contains(function, {"subgroup"}):
        rewrite(function, rule)


def _alone(b: Builder, instr: Instr, args: list[Value]) -> Value | None:
    """What an operation gives in a subgroup of one thread."""
    if instr.op == "id" and instr.attr[0] in ("subgroup_size", "subgroup_lane"):
        return Const(I32, int(instr.attr[0] == "subgroup_size"))
    if instr.op != "subgroup":
        return None
    kind = instr.attr[0]
    if kind in ("elect", "barrier"):  # Nothing uses a barrier's value.
        return TRUE
    if kind == "ballot":
        return b.resize(b.and_(args[0], b.icmp("eq", args[1], 0)), I32)
    return _identity(instr.attr[1], instr.type) if kind == "exclusive" else args[0]


def _is_native(kind: str, op: str, type: Type, features: Features) -> bool:
    if type is F64 and not features.float64:
        return False
    if features.through_metal and (
        type.bits == 64 or (kind != "reduce" and op not in _METAL_SCANS)
    ):
        return False
    has_type = type is not I64 or (features.int64 and features.subgroup_extended_types)
    return has_type and "arithmetic" in features.subgroup_operations


def shuffle(b: Builder, x: Value, lane: Value) -> Value:
    if x.type.bits == 64:
        halves = (shuffle(b, b.emit(half, I32, x), lane) for half in ("low", "high"))
        return b.emit("join", x.type, *halves)
    return b.emit("subgroup", x.type, x, lane, attr=("shuffle",))


def ballot(b: Builder, condition: Value, word: Value) -> Value:
    return b.emit("subgroup", I32, condition, word, attr=("ballot",))


def _identity(op: str, type: Type) -> Const:
    highest = type.mask >> 1
    known = {"mul": 1, "fmul": 1, "and": -1, "umin": -1, "smin": highest, "smax": highest + 1}
    return constant(type, {**known, "fmin": float("inf"), "fmax": -float("inf")}.get(op, 0))


def _scan_by_lanes(b: Builder, kind: str, op: str, x: Value, width: int) -> Value:
    own = b.emit("id", I32, attr=("subgroup_lane", 0))
    total = b.variable(_identity(op, x.type))
    for word in range(-(-width // 32)):
        left = b.variable(ballot(b, TRUE, Const(I32, word)))
        with b.loop() as leave_if:
            lanes = b.get(left)
            leave_if(b.icmp("eq", lanes, 0))
            b.set(left, b.and_(lanes, b.sub(lanes, 1)))
            lane = b.add(b.emit("cttz", I32, lanes), 32 * word)
            so_far, other = b.get(total), shuffle(b, x, lane)
            if op in ("fmin", "fmax"):
                combined = b.emit("math", x.type, so_far, other, attr=op)
            else:
                combined = b.emit(op, x.type, so_far, other)
            counts = (
                TRUE
                if kind == "reduce"
                else b.icmp("ule" if kind == "inclusive" else "ult", lane, own)
            )
            b.set(total, b.select(counts, combined, so_far))
    return b.get(total)

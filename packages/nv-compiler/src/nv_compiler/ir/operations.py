"""Every operation of the IR. Those named as in LLVM mean what they mean there.

Arithmetic
    ``add sub mul udiv sdiv urem srem shl lshr ashr and or xor smin smax umin umax``
    ``umulh smulh`` (the product's upper half), ``ctpop ctlz cttz bitreverse`` (defined at 0)
    ``fadd fsub fmul fneg fabs floor ceil ftrunc rint``: exact, and never fused or reordered unless
    flagged ``contract`` or ``reassoc``
    ``icmp fcmp`` (attr: LLVM's predicate), ``select``
    ``trunc zext sext fptrunc fpext fptosi fptoui sitofp uitofp bitcast``
    ``low high`` (the i32 halves of an i64 or f64), ``join`` (low, high: the reverse)

The device's own functions, as accurate as Vulkan makes them (attr: a key of `NATIVE`)
    ``native``

Functions
    ``math`` (attr: a name in the math library; ``fdiv`` and ``frem`` arrive as these too)
    ``call`` (attr: a `Function`), ``get`` and ``set`` (attr: a `Variable`)
    ``table`` (attr: a tuple of `Const`; the one at the index given)

Memory, with pointers
    ``ptradd`` (pointer, i64), ``ptrtoint inttoptr``
    ``unaligned`` (pointer): no access to the memory it points into is as aligned as it claims
    ``load`` (pointer), ``store`` (pointer, value), ``atomic`` (pointer, value),
    ``cmpxchg`` (pointer, expected, value: gives the old value); attr: an `Access`
    Once pointers are lowered, the first operand is an i64 address in global memory, or else an
    i32 index into `Access.object`.

Threads
    ``id`` (attr: name and axis), ``barrier``, ``fence`` (attr: scope), ``subgroup`` and ``warp``
    (attr: the rest of the intrinsic's name, as a tuple), ``fault`` (attr: kind and key)
    ``builtin`` (attr: SPIR-V's name and an axis) and ``copy`` (which of an invocation's merged
    threads this is) are what ``id`` is lowered to.

Terminators
    ``br``, ``cbr`` (condition), ``ret``
"""

from __future__ import annotations

from dataclasses import dataclass

from nv_compiler.ir.nodes import Instr, Object
from nv_compiler.ir.types import VOID, Type

#: Instruction numbers in GLSL.std.450; "div" is OpFDiv. The transcendental ones are float32 only.
NATIVE = {
    "div": 0, "sin": 13, "cos": 14, "tan": 15, "asin": 16, "acos": 17, "atan": 18, "sinh": 19,
    "cosh": 20, "tanh": 21, "atan2": 25, "pow": 26, "exp": 27, "log": 28, "exp2": 29, "log2": 30,
    "sqrt": 31, "rsqrt": 32, "fma": 50, "ldexp": 53, "nmin": 79, "nmax": 80,
}  # fmt: skip

#: The flag of the branch back to the start of a loop that seldom runs, and is not worth unrolling.
ROLLED = "rolled"

ACCESSES = frozenset({"load", "store", "atomic", "cmpxchg"})
#: Operations that several threads perform together.
COLLECTIVE = frozenset({"barrier", "subgroup", "warp"})
EFFECTS = frozenset({"store", "atomic", "cmpxchg", "fence", "fault", "set"}) | COLLECTIVE


@dataclass(frozen=True)
class Access:
    align: int
    #: For ``atomic``: the operation, as in LLVM's ``atomicrmw``.
    operation: str = ""
    #: Empty for a plain access; otherwise LLVM's memory ordering.
    ordering: str = ""
    #: The shared or local array, once pointers are lowered. None is global memory.
    object: Object | None = None
    #: The arguments whose memory a global access may touch, as in `Param.source`. None is any.
    roots: frozenset[int | str] | None = None
    #: The bytes in memory, if they are fewer than the value's type has.
    narrow: int = 0
    #: The scope, if any, within which other threads must see this access.
    coherent: str = ""


def has_effect(instr: Instr) -> bool:
    """Whether `instr` must stay even if nothing uses its result."""
    op = instr.op
    if op == "load":
        return bool(instr.attr.ordering)
    return op in EFFECTS or instr.type is VOID


def is_pure(instr: Instr) -> bool:
    """Whether the result depends on the operands alone, so that `instr` may run anywhere."""
    op = instr.op
    return not (op in EFFECTS or instr.type is VOID or op in ("load", "get", "phi"))


def accessed_type(access: Instr) -> Type:
    return access.args[1].type if access.op == "store" else access.type


def in_space(instr: Instr, space: str) -> bool:
    """Whether `instr` accesses a "shared" or "local" array."""
    array = instr.attr.object if instr.op in ACCESSES else None
    return array is not None and array.space == space


#: The flag of a branch that needs a vote.
VOTE = "vote"

"""The table of the IR's operations. Those named as in LLVM mean what they mean there.

The verifier checks each instruction against its row, and analyses and passes ask the row what they
may do with it.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from enum import Flag, auto
from types import NoneType

from nv_compiler.errors import InvalidIR
from nv_compiler.ir.nodes import Function, Instr, Object, Variable
from nv_compiler.ir.types import F16, F32, I8, I16, I32, VOID, Type

#: The device's own functions, with their names in GLSL.std.450; "div" is an instruction of SPIR-V
#: itself. The transcendental ones are float32 only.
NATIVE = {
    "div": "", "sin": "Sin", "cos": "Cos", "tan": "Tan", "asin": "Asin", "acos": "Acos",
    "atan": "Atan", "sinh": "Sinh", "cosh": "Cosh", "tanh": "Tanh", "atan2": "Atan2", "pow": "Pow",
    "exp": "Exp", "log": "Log", "exp2": "Exp2", "log2": "Log2", "sqrt": "Sqrt",
    "rsqrt": "InverseSqrt", "fma": "Fma", "ldexp": "Ldexp", "nmin": "NMin", "nmax": "NMax",
}  # fmt: skip

#: The roundings of a float to a whole number.
TO_WHOLE = frozenset({"floor", "ceil", "ftrunc", "rint"})

#: The flag of the branch back to the start of a loop that seldom runs, and is not worth unrolling.
ROLLED = "rolled"
#: The same, for a loop that the driver is asked to unroll.
UNROLLED = "unrolled"
#: The flag of a branch that needs a vote.
VOTE = "vote"
#: The flag of a barrier that must order global memory as well as shared.
ORDERS_GLOBAL = "global"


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
    #: For the load of a matrix: its columns lie in one piece each, and not its rows.
    by_columns: bool = False


#: The threads of a warp, whatever the device's subgroups are.
WARP = 32
#: What tiles can be multiplied: how an element is loaded, and the type in which it is summed.
FACTORS = {"float16": (F16, F32), "bfloat16": (I16, F32), "int8": (I8, I32)}


@dataclass(frozen=True)
class Product:
    """Of a tile of `rows` by `depth` elements and one of `depth` by `columns`."""

    factors: str
    rows: int
    columns: int
    depth: int


class Effect(Flag):
    """What an operation does beside computing a result from its operands."""

    NONE = 0
    #: Its result depends on when it runs: on memory, a variable or the way that led to it.
    READS = auto()
    #: It changes something, and so stays even if nothing uses its result.
    WRITES = auto()
    #: No access to memory may be moved across it.
    ORDERS = auto()
    #: Several threads perform it together.
    COLLECTIVE = auto()
    #: It ends its block.
    ENDS = auto()


#: Whether an instruction's result may differ between a workgroup's threads, given whether any of
#: its operands does.
Uniformity = Callable[[Instr, bool], bool]


def _as_operands(instr: Instr, operands_vary: bool) -> bool:
    return operands_vary


def _always(instr: Instr, operands_vary: bool) -> bool:
    return True


def _never(instr: Instr, operands_vary: bool) -> bool:
    return False


def _by_memory(instr: Instr, operands_vary: bool) -> bool:
    # Other memory reads the same for all, since a plain load may not race with a store.
    racing = bool(instr.attr.ordering) or instr.attr.coherent == "device"
    return operands_vary or racing or in_space(instr, "local") or instr.type.kind == "matrix"


def _by_name(instr: Instr, operands_vary: bool) -> bool:
    return (
        instr.attr[0] in ("local_id", "subgroup_lane", "SubgroupId")
        or "LocalInvocation" in instr.attr[0]
    )


@dataclass(frozen=True)
class Operation:
    #: The operands and the result, as `nv_compiler.ir.signatures` writes them.
    signature: str
    #: The class, or classes, of `Instr.attr`.
    attr: type | tuple[type, ...] = NoneType
    effects: Effect = Effect.NONE
    varies: Uniformity = _as_operands
    #: What else must hold of an instruction, where the signature cannot say it.
    requires: Callable[[Instr], bool] | None = None


def _narrows(instr: Instr) -> bool:
    return instr.type.bits < instr.args[0].type.bits


def _widens(instr: Instr) -> bool:
    return instr.type.bits > instr.args[0].type.bits


def _scales(factor: float) -> Callable[[Instr], bool]:
    return lambda instr: instr.type.bits == factor * instr.args[0].type.bits


def _fits_callee(instr: Instr) -> bool:
    given, wanted = ([x.type for x in values] for values in (instr.args, instr.attr.params))
    return given == wanted and instr.type is instr.attr.result


def _fits_variable(instr: Instr) -> bool:
    return (instr.args[0] if instr.args else instr).type is instr.attr.type


def _has_targets(count: int) -> Callable[[Instr], bool]:
    return lambda instr: len(instr.targets) == count


class _Table(dict[str, Operation]):
    def __missing__(self, name: str) -> Operation:
        raise InvalidIR(f"there is no operation '{name}'.")


_READS, _WRITES, _ENDS = Effect.READS, Effect.WRITES, Effect.WRITES | Effect.ENDS
_UPDATES, _ORDERS = _READS | _WRITES, _WRITES | Effect.ORDERS
_MEETS = _ORDERS | Effect.COLLECTIVE
_NO_EFFECT = Effect.NONE

#: Operations that have the same row share it.
_ROWS = {
    "add sub mul udiv sdiv urem srem shl lshr ashr and or xor": Operation("I I -> I"),
    "smin smax umin umax": Operation("I I -> I"),
    # The upper half of the product.
    "umulh smulh": Operation("I I -> I"),
    # These are defined at 0.
    "ctpop ctlz cttz bitreverse": Operation("I -> I"),
    # Exact, and never fused or reordered unless flagged "contract" or "reassoc".
    "fadd fsub fmul": Operation("F F -> F"),
    "fneg fabs floor ceil ftrunc rint": Operation("F -> F"),
    # With LLVM's predicates.
    "icmp": Operation("I I -> i1 | ptr ptr -> i1", str),
    "fcmp": Operation("F F -> i1", str),
    "select": Operation("i1 T T -> T"),
    "trunc": Operation("I -> J", requires=_narrows),
    "zext sext": Operation("I -> J", requires=_widens),
    "fptrunc": Operation("F -> G", requires=_narrows),
    "fpext": Operation("F -> G", requires=_widens),
    "fptosi fptoui": Operation("F -> I"),
    "sitofp uitofp": Operation("I -> F"),
    "bitcast": Operation("T -> U", requires=_scales(1)),
    # The halves of a wide integer or a double, and the reverse, with the low half first.
    "low high": Operation("T -> I", requires=_scales(1 / 2)),
    "join": Operation("I I -> T", requires=_scales(2)),
    # A vector of words, or a thread's share of a matrix, from its elements; and one of those.
    "pack": Operation("T T* -> V"),
    "unpack": Operation("V -> T", int),
    # The float16 in the lower half of a word, and the reverse.
    "as_half": Operation("i32 -> f16"),
    "half_bits": Operation("f16 -> i32"),
    # One of `NATIVE`, as accurate as Vulkan makes it.
    "native": Operation("F F* -> F | F i32 -> F", str, requires=lambda i: i.attr in NATIVE),
    # A function of the math library, by name. LLVM's fdiv and frem arrive as these too.
    "math": Operation("value value* -> value", str),
    # A call that gives a result has no other effect.
    "call": Operation("value* -> any", Function, requires=_fits_callee),
    # The constant at an index in a tuple of them.
    "table": Operation("i32 -> T", tuple),
    "get": Operation("-> T", Variable, _READS, _always, _fits_variable),
    "set": Operation("T -> void", Variable, _WRITES, requires=_fits_variable),
    "phi": Operation("T T* -> T", effects=_READS),
    "ptradd": Operation("ptr i64 -> ptr"),
    "ptrtoint": Operation("ptr -> i64"),
    "inttoptr": Operation("i64 -> ptr"),
    # No access to the memory that the operand points into is as aligned as it claims.
    "unaligned": Operation("ptr -> void", effects=_WRITES),
    # In a checked kernel, what the source does here. `nv_compiler.front.watching` has the kinds.
    "watch": Operation("value* -> void", tuple, _WRITES),
    # A subgroup loads a matrix together. The second operand is its stride in bytes.
    "load": Operation("place -> S | place i32 -> M", Access, _READS, _by_memory),
    "store": Operation("place T -> void", Access, _WRITES),
    # Both give the old value. The operands of cmpxchg are what is expected, then what is stored.
    "atomic": Operation("place T -> T", Access, _UPDATES, _always),
    "cmpxchg": Operation("place T T -> T", Access, _UPDATES | _ORDERS, _always),
    # With its scope.
    "fence": Operation("-> void", str, _ORDERS),
    # An id that the kernel sees, by name and axis. It is lowered to SPIR-V's built-in variables,
    # and to `copy`, which tells the threads that are merged in one invocation apart.
    "id builtin": Operation("-> i32", tuple, varies=_by_name),
    "copy": Operation("-> i32", varies=_always),
    # The second form counts the threads that pass true.
    "barrier": Operation("-> void | i1 -> i32", (NoneType, str), _MEETS, _never),
    # With the rest of the intrinsic's name, as a tuple.
    "subgroup warp": Operation("value* -> any", tuple, _MEETS, _always),
    # Each factor's address and its strides in bytes, then this thread's share of the sums.
    "tile_product": Operation("ptr i64 i64 ptr i64 i64 T* -> M", Product, _READS, _always),
    # The "row" or "column" that an element has in a tile, with the tile's shape and its index.
    "tile_position": Operation("i32 -> i32", tuple, varies=_always),
    # With the fault's kind and key, or a variable that holds its index.
    "fault": Operation("i64* -> void", (tuple, Variable), _ORDERS),
    "br": Operation("-> void", effects=_ENDS, requires=_has_targets(1)),
    "cbr": Operation("i1 -> void", effects=_ENDS, requires=_has_targets(2)),
    "ret": Operation("-> void | T -> void", effects=_ENDS, requires=_has_targets(0)),
}
OPERATIONS = _Table({name: row for names, row in _ROWS.items() for name in names.split()})


def with_effect(effect: Effect) -> frozenset[str]:
    return frozenset(name for name, row in OPERATIONS.items() if effect in row.effects)


#: The operations whose first operand is a place in memory.
ACCESSES = frozenset(name for name, row in OPERATIONS.items() if row.attr is Access)
COLLECTIVE, ORDERING = with_effect(Effect.COLLECTIVE), with_effect(Effect.ORDERS)
WRITING, TERMINATORS = with_effect(Effect.WRITES), with_effect(Effect.ENDS)


def has_effect(instr: Instr) -> bool:
    """Whether `instr` must stay even if nothing uses its result."""
    if is_pure(instr):
        return False
    ordered = instr.op in ACCESSES and bool(instr.attr.ordering)
    return instr.op in WRITING or ordered or instr.type is VOID


def is_pure(instr: Instr) -> bool:
    """Whether the result depends on the operands alone, so that `instr` may run anywhere."""
    return OPERATIONS[instr.op].effects is _NO_EFFECT and instr.type is not VOID


def accessed_type(access: Instr) -> Type:
    return access.args[1].type if access.type is VOID else access.type


def in_space(instr: Instr, space: str) -> bool:
    """Whether `instr` accesses a "shared" or "local" array."""
    array = instr.attr.object if instr.op in ACCESSES else None
    return array is not None and array.space == space

"""Leaves only the atomics that the device has, and builds the rest by compare-and-swap or locks."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace

from nv_compiler.errors import CompileError
from nv_compiler.features import Features
from nv_compiler.ir.builder import Builder
from nv_compiler.ir.nodes import Const, Function, Instr, Object, Param, Value
from nv_compiler.ir.operations import ACCESSES, Access, accessed_type
from nv_compiler.ir.rewriting import rewrite
from nv_compiler.ir.types import I32, I64, VOID, Type, integer
from nv_compiler.shader import LOCK_BYTES

Update = Callable[[Builder, Value, Value], Value]


def _operation(op: str) -> Update:
    return lambda b, old, x: b.emit(op, old.type, old, x)


def _function(name: str) -> Update:
    return lambda b, old, x: b.emit("math", old.type, old, x, attr=name)


def _decrement(b: Builder, old: Value, x: Value) -> Value:
    return b.select(b.or_(b.icmp("eq", old, 0), b.icmp("ugt", old, x)), x, b.sub(old, 1))


_NATIVE: dict[str, Update] = {
    **{op: _operation(op) for op in ("add", "sub", "and", "or", "xor", "umin", "umax")},
    "min": _operation("smin"),
    "max": _operation("smax"),
    "xchg": lambda b, old, x: x,
}
_UPDATES: dict[str, Update] = {
    **_NATIVE,
    "fadd": _operation("fadd"),
    "fsub": _operation("fsub"),
    "fmin": _function("fmin"),
    "fmax": _function("fmax"),
    "fminimum": _function("minimum"),
    "fmaximum": _function("maximum"),
    "nand": lambda b, old, x: b.not_(b.and_(old, x)),
    "uinc_wrap": lambda b, old, x: b.select(b.icmp("ult", old, x), b.add(old, 1), 0),
    "udec_wrap": _decrement,
}
_COMMUTING = ("add", "sub", "and", "or", "xor")
_SPELLED = {"": "compare-and-swap", "xchg": "exchange", "uinc_wrap": "inc", "udec_wrap": "dec"}
_RELEASES = ("release", "acq_rel", "seq_cst")
_ACQUIRES = ("acquire", "acq_rel", "seq_cst")


def lower_atomics(function: Function, features: Features) -> None:
    if any(instr.op in ACCESSES and instr.attr.ordering for instr in function):
        rewrite(function, _Atomics(function, features).rule)


def lane_of(b: Builder, address: Value, align: int, word: Type) -> tuple[Value, Value]:
    """The address of the `word` that holds `address`, and the place within it, in bits."""
    if align >= word.bytes:
        return address, Const(word, 0)
    shift = b.shl(b.and_(b.resize(address, word), word.bytes - 1), 3)
    return b.and_(address, -word.bytes), shift


class _Atomics:
    def __init__(self, function: Function, features: Features) -> None:
        self.features = features
        self.used = {arg for instr in function for arg in instr.args}
        by_array: dict[Object | None, list[Instr]] = defaultdict(list)
        for instr in function:
            if instr.op in ACCESSES and instr.attr.object:
                by_array[instr.attr.object].append(instr)
        # An array has one element type in SPIR-V, and its atomics must have that type.
        self.of_floats = {array for array, all in by_array.items() if _only_adds_floats(all)}
        self.of_longs = {
            array
            for array, accesses in by_array.items()
            if any(i.attr.ordering and accessed_type(i).bits == 64 for i in accesses)
            and self._has_long_atomics(accesses[0].attr)
        }
        # An update in two steps heeds no lock, so if one update needs locks, all take them.
        self.locks = [
            instr
            for instr in function
            if instr.op in ("atomic", "cmpxchg")
            and instr.type.bits == 64
            and (instr in self.used or instr.attr.operation not in _COMMUTING)
        ]

    def _has_long_atomics(self, access: Access) -> bool:
        has = self.features.shared_int64_atomics if access.object else self.features.int64_atomics
        return has and self.features.int64

    def rule(self, b: Builder, instr: Instr, args: list[Value]) -> Value | None:
        if instr.op not in ACCESSES or not instr.attr.ordering:
            return None
        access: Access = instr.attr
        if instr.op == "atomic" and access.operation not in _UPDATES:
            raise CompileError(f"there is no atomic '{access.operation}'.", stack=instr.stack)
        scope = "workgroup" if access.object else "device"
        if access.ordering in _RELEASES and instr.op != "load":
            b.emit("fence", VOID, attr=scope)
        result = self._relaxed(b, instr, args, replace(access, ordering="monotonic"))
        if access.ordering in _ACQUIRES and instr.op != "store":
            b.emit("fence", VOID, attr=scope)
        return result

    def _relaxed(self, b: Builder, instr: Instr, args: list[Value], access: Access) -> Value:
        type, operation = accessed_type(instr), access.operation
        bits = integer(type.bits)
        is_local = access.object is not None and access.object.space == "local"
        word = I64 if type.bits == 64 or access.object in self.of_longs else I32
        possible = access.align >= type.bytes and (word is I32 or self._has_long_atomics(access))

        if instr.op in ("load", "store"):
            if is_local or not possible or bits is not word:
                plain = replace(access, ordering="" if is_local else "volatile")
                return b.emit(instr.op, instr.type, *args, attr=plain)
        elif is_local:
            plain = replace(access, ordering="", operation="")
            old = b.emit("load", type, args[0], attr=plain)
            b.emit("store", VOID, args[0], _updated(b, operation, old, args), attr=plain)
            return old
        elif operation in ("fadd", "fsub") and self._adds_floats(type, access):
            x = args[1] if operation == "fadd" else b.emit("fneg", type, args[1])
            return b.emit("atomic", type, args[0], x, attr=replace(access, operation="fadd"))
        elif access.align < type.bytes:
            raise CompileError(
                "an atomic operation works on memory that is not aligned.",
                "Use an aligned array, or an aligned record type.",
                instr.stack,
            )
        elif not possible:
            if self.locks and self.features.lacks_fences:
                raise _lock_refused(self.locks[0])
            return _under_lock(b, type, args, access) if self.locks else _in_halves(b, args, access)
        elif bits is not word or (operation and operation not in _NATIVE):
            return _by_swapping(b, type, word, args, access)
        operands = [b.bitcast(x, bits) for x in args[1:]]
        if instr.op == "store":
            return b.emit("store", VOID, args[0], *operands, attr=access)
        return b.bitcast(b.emit(instr.op, bits, args[0], *operands, attr=access), type)

    def _adds_floats(self, type: Type, access: Access) -> bool:
        if (
            type.bits == 16
            or access.align < type.bytes
            or (type.bits == 64 and not self.features.float64)
        ):
            return False
        if access.object is None:
            return type.bits in self.features.float_atomic_add
        return (
            access.object in self.of_floats and type.bits in self.features.shared_float_atomic_add
        )


def _lock_refused(instr: Instr) -> CompileError:
    name, kind = instr.attr.operation, "float64" if instr.type.is_float else "a 64-bit integer"
    name = _SPELLED.get(name, name.removeprefix("f").removeprefix("u"))
    return CompileError(
        f"the atomic {name} on {kind} needs a lock, since the device has no 64-bit atomics. Locks "
        "need MoltenVK 1.4 and macOS 15.",
        "Update both, or use an array of float32 or int32. On 64-bit integers, add, sub and the "
        "bitwise atomics need no lock if the old value is not used.",
        instr.stack,
    )


def _in_halves(b: Builder, args: list[Value], access: Access) -> Value:
    """Updates that commute give the right total in two steps, if nobody reads the old value."""
    operation = access.operation
    x = b.neg(args[1]) if operation == "sub" else args[1]
    half = replace(access, align=4, operation="add" if operation == "sub" else operation)
    low, high = b.emit("low", I32, x), b.emit("high", I32, x)
    old = b.emit("atomic", I32, args[0], low, attr=half)
    if half.operation == "add":
        high = b.add(high, b.resize(b.icmp("ult", b.add(old, low), low), I32))
    with b.when(b.icmp("ne", high, -(operation == "and"))):
        b.emit("atomic", I32, b.add(args[0], 4), high, attr=half)
    return Const(I64, 0)


def _under_lock(b: Builder, type: Type, args: list[Value], access: Access) -> Value:
    """Update 64 bits while holding the lock that their address picks.

    Lanes that leave a loop wait for the rest, so the lock is taken and released in one pass. The
    loop ends on what the release returns, or a driver could move the update out behind it.
    """
    number = b.lshr(b.resize(args[0], I32), 3)
    # Shared arrays have the same addresses in every workgroup.
    for axis in range(3) if access.object else ():
        group = b.builtin("WorkgroupId", axis)
        number = b.add(number, b.mul(group, 617 ** (axis + 1)))
    offset = b.and_(b.shl(number, 2), LOCK_BYTES - 1)
    lock = b.add(Param(I64, "nv.locks"), b.resize(offset, I64))
    free, held = Const(I32, 0), Const(I32, 1)
    on_lock = Access(4, ordering="monotonic", roots=frozenset({"nv.locks"}))
    places, half = (args[0], b.add(args[0], 4)), replace(access, align=4, operation="")

    seen, done = b.variable(Const(type, 0)), b.variable(free)
    with b.loop() as leave_if:
        # A subgroup's looks at one lock are one access, where its tries would queue up.
        taken = b.choose(
            b.icmp("eq", b.emit("load", I32, lock, attr=on_lock), free),
            lambda: b.emit("cmpxchg", I32, lock, free, held, attr=on_lock),
            lambda: held,
        )
        with b.when(b.icmp("eq", taken, free)):
            b.emit("fence", VOID, attr="device")
            words = [b.emit("load", I32, place, attr=half) for place in places]
            b.set(seen, old := b.bitcast(b.emit("join", I64, *words), type))
            new = b.bitcast(_updated(b, access.operation, old, args), I64)
            for place, name in zip(places, ("low", "high"), strict=True):
                word = b.emit(name, I32, new)
                if access.operation in ("", "xchg"):
                    # The kernel may be taking a lock of its own, which it is known by.
                    b.emit("atomic", I32, place, word, attr=replace(half, operation="xchg"))
                else:
                    b.emit("store", VOID, place, word, attr=half)
            b.emit("fence", VOID, attr="device")
            b.set(done, b.emit("atomic", I32, lock, free, attr=replace(on_lock, operation="xchg")))
        leave_if(b.icmp("ne", b.get(done), free))
    return b.get(seen)


def _only_adds_floats(accesses: list[Instr]) -> bool:
    type = accessed_type(accesses[0])
    return all(
        accessed_type(instr) is type
        and instr.attr.align >= type.bytes
        and (not instr.attr.ordering or instr.attr.operation in ("fadd", "fsub"))
        for instr in accesses
    )


def _updated(b: Builder, operation: str, old: Value, args: list[Value]) -> Value:
    if operation:
        return _UPDATES[operation](b, old, args[1])
    return b.select(b.icmp("eq", old, args[1]), args[2], old)


def _by_swapping(b: Builder, type: Type, word: Type, args: list[Value], access: Access) -> Value:
    bits = integer(type.bits)
    address, shift = lane_of(b, args[0], access.align, word)

    def part(value: Value) -> Value:
        return b.bitcast(b.resize(b.lshr(value, shift), bits), type)

    def changed(old: Value) -> Value:
        new = b.resize(b.bitcast(_updated(b, access.operation, part(old), args), bits), word)
        others = b.and_(old, b.not_(b.shl(Const(word, bits.mask), shift)))
        return b.or_(others, b.shl(new, shift))

    return part(swap_in(b, word, address, changed, replace(access, align=word.bytes, operation="")))


def swap_in(
    b: Builder, word: Type, place: Value, changed: Callable[[Value], Value], access: Access
) -> Value:
    """Replace a word by a function of it in one step, and give the old word."""
    seen = b.variable(b.emit("load", word, place, attr=access))
    with b.loop() as leave_if:
        expected = b.get(seen)
        wanted = changed(expected)
        leave_if(b.icmp("eq", wanted, expected))
        found = b.emit("cmpxchg", word, place, expected, wanted, attr=access)
        b.set(seen, found)
        leave_if(b.icmp("eq", found, expected))
    return b.get(seen)

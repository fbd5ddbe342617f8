"""Operators over the IR builder, so that the library's routines read as formulas.

Running a routine builds its code. A `Term` is a value of that code; plain Python numbers and
``if`` statements act while it is built.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from typing import Any

from nv_compiler.ir.builder import Builder
from nv_compiler.ir.nodes import Const, Function, Param, Value, constant
from nv_compiler.ir.types import BOOL, F32, F64, I32, VOID, Type
from nv_compiler.mathlib.formats import FORMATS, Format


@dataclass(frozen=True)
class Traits:
    """The features on which the library's code depends."""

    fused_multiply_add: frozenset[int]
    exact_division: frozenset[int]
    exact_sqrt: frozenset[int]
    accurate_exp2: bool


def _operator(on_ints: str, on_floats: str = "", swap: bool = False) -> Callable[..., Term]:
    def apply(x: Term, other: Operand) -> Term:
        op, y = on_floats if x.type.is_float else on_ints, x.like(other)
        return y.apply(op, x) if swap else x.apply(op, y)

    return apply


def _comparison(on_ints: str, on_floats: str = "") -> Callable[..., Term]:
    def apply(x: Term, y: Operand) -> Term:
        op, predicate = ("fcmp", on_floats) if x.type.is_float else ("icmp", on_ints)
        return x.apply(op, x.like(y), type=BOOL, attr=predicate)

    return apply


class Term:
    """A value, with the place where code that uses it goes.

    Integers compare as signed, and ``>>`` shifts zeros in.
    """

    __slots__ = ("builder", "traits", "value")

    def __init__(self, builder: Builder, traits: Traits, value: Value) -> None:
        self.builder, self.traits, self.value = builder, traits, value

    @property
    def type(self) -> Type:
        return self.value.type

    @property
    def format(self) -> Format:
        return FORMATS[self.type]

    def wrap(self, value: Value) -> Term:
        return Term(self.builder, self.traits, value)

    def like(self, x: Operand, type: Type | None = None) -> Term:
        """Make a number a constant, by default of this term's type."""
        return x if isinstance(x, Term) else self.wrap(constant(type or self.type, x))

    def apply(self, op: str, *others: Term, type: Type | None = None, attr: Any = None) -> Term:
        args = (other.value for other in others)
        return self.wrap(self.builder.emit(op, type or self.type, self.value, *args, attr=attr))

    def native(self, name: str, *others: Operand) -> Term:
        return self.apply("native", *map(self.like, others), attr=name)

    __add__ = __radd__ = _operator("add", "fadd")
    __mul__ = __rmul__ = _operator("mul", "fmul")
    __sub__, __rsub__ = _operator("sub", "fsub"), _operator("sub", "fsub", swap=True)
    __and__, __or__, __xor__ = _operator("and"), _operator("or"), _operator("xor")
    __floordiv__, __mod__ = _operator("udiv"), _operator("urem")
    upper_product = _operator("umulh")
    min, max = _operator("smin"), _operator("smax")
    __lt__, __le__ = _comparison("slt", "olt"), _comparison("sle", "ole")
    __gt__, __ge__ = _comparison("sgt", "ogt"), _comparison("sge", "oge")
    __eq__, __ne__ = _comparison("eq", "oeq"), _comparison("ne", "une")  # type: ignore[assignment]
    #: Unsigned comparisons.
    below, above = _comparison("ult"), _comparison("ugt")

    def __lshift__(self, count: Operand) -> Term:
        return self.apply("shl", self.like(count).to(self.type))

    def __rshift__(self, count: Operand) -> Term:
        return self.apply("lshr", self.like(count).to(self.type))

    def signed_shift(self, count: int) -> Term:
        return self.apply("ashr", self.like(count))

    def __invert__(self) -> Term:
        return self ^ -1

    def __neg__(self) -> Term:
        if not self.type.is_float:
            return 0 - self
        return self.like(-self.value.real) if isinstance(self.value, Const) else self.apply("fneg")

    def __abs__(self) -> Term:
        return self.apply("fabs")

    def __bool__(self) -> bool:
        raise TypeError("a term has no value until the kernel runs: use where() or when()")

    def to(self, type: Type) -> Term:
        """Convert. Integers are unsigned among themselves, and signed to and from floats."""
        if type is self.type:
            return self
        if type.is_int and self.type.is_int:
            return self.wrap(self.builder.resize(self.value, type))
        if type.is_float and self.type.is_float:
            return self.apply("fpext" if type is F64 else "fptrunc", type=type)
        return self.apply("sitofp" if type.is_float else "fptosi", type=type)

    def view(self, type: Type) -> Term:
        return self.wrap(self.builder.bitcast(self.value, type))

    @property
    def leading_zeros(self) -> Term:
        return self.apply("ctlz").to(I32)

    @property
    def bits(self) -> Term:
        return self.view(self.format.word)

    @property
    def top(self) -> Term:
        """The 32 bits of a float that hold its sign and exponent."""
        return self.bits if self.type is F32 else self.apply("high", type=I32)

    @property
    def bottom(self) -> Term:
        """The lowest 32 bits of a float."""
        return self.bits if self.type is F32 else self.apply("low", type=I32)

    def with_top(self, top: Term) -> Term:
        return top.view(F32) if self.type is F32 else self.bottom.apply("join", top, type=F64)

    def top_of(self, number: float) -> int:
        """What `top` is for a number of this term's type."""
        return constant(self.type, number).bits >> (self.type.bits - 32)

    def by_width(self, single: Any, double: Any) -> Any:
        return single if self.type is F32 else double


Operand = Term | float


def where(condition: Term, yes: Operand, no: Operand, type: Type | None = None) -> Term:
    """Select without a branch. Two plain numbers need a `type`."""
    type = type or next(x.type for x in (yes, no) if isinstance(x, Term))
    arms = condition.like(yes, type), condition.like(no, type)
    return condition.apply("select", *arms, type=type)


def lookup(table: Sequence[int], index: Term, type: Type) -> Term:
    return index.apply("table", type=type, attr=tuple(Const(type, entry) for entry in table))


def when(condition: Term) -> AbstractContextManager[None]:
    return condition.builder.when(condition.value)


def give(result: Term) -> None:
    """Return early from a `subroutine`."""
    result.builder.ret(result.value)


class Cell:
    """A variable, for values that change in a loop or under `when`."""

    def __init__(self, initial: Term) -> None:
        self._initial, self._variable = initial, initial.builder.variable(initial.value)

    def get(self) -> Term:
        return self._initial.wrap(self._initial.builder.get(self._variable))

    def set(self, x: Term) -> None:
        x.builder.set(self._variable, x.value)


@contextmanager
def while_positive(counter: Cell) -> Iterator[Term]:
    """Loop, with the counter's value at hand. The body must lower it."""
    with counter.get().builder.loop() as leave_if:
        count = counter.get()
        leave_if((count <= 0).value)
        yield count


def subroutine(body: Callable[..., Term]) -> Callable[..., Term]:
    """Build `body` once, as a function of the IR, and call that.

    Its terms come first. Keyword arguments are constants, each value of which gets a function.
    """

    @functools.cache
    def build(traits: Traits, *types: Type, **options: Any) -> Function:
        name = ".".join([body.__name__.strip("_"), *map(str, types)])
        function = Function(name, [Param(type, i) for i, type in enumerate(types)], VOID)
        builder = Builder(function)
        result = body(*(Term(builder, traits, param) for param in function.params), **options)
        function.result = result.type
        give(result)
        return function

    @functools.wraps(body)
    def call(x: Term, *others: Term, **options: Any) -> Term:
        function = build(x.traits, x.type, *(other.type for other in others), **options)
        return x.apply("call", *others, type=function.result, attr=function)

    return call


@dataclass(frozen=True)
class Guarded:
    """A routine in two parts.

    `common` has no branch. It gives a result, and whether that is right; where it is not, the
    subroutine `rare` starts again from the same arguments.
    """

    common: Callable[..., tuple[Term, Term]]
    rare: Callable[..., Term]

    @property
    def __name__(self) -> str:
        """So that it can be made a `subroutine`."""
        return self.common.__name__

    def __call__(self, x: Term, *others: Term) -> Term:
        result, right = self.common(x, *others)
        choice = x.builder.choose(
            right.value, lambda: result.value, lambda: self.rare(x, *others).value
        )
        return x.wrap(choice)


def guarded(
    rare: Callable[..., Term], **options: Any
) -> Callable[[Callable[..., tuple[Term, Term]]], Guarded]:
    """Decorate the common part of a `Guarded` routine."""
    return lambda common: Guarded(common, functools.partial(rare, **options))

"""Random kernels that are free of races, with their arguments.

Thread or iteration `i` alone touches row `i` of each matrix and element `i` of each vector.
Shared memory is written before one barrier and read before the next.
"""

import random
from dataclasses import dataclass, replace

import numpy as np

from random_expressions import (
    FLOATS,
    LONG_INTEGERS,
    ROW,
    SHORT_INTEGERS,
    Expressions,
    Scope,
    Sequence,
    is_float,
)

PARAMETERS = "a0, a1, a2, b, x, y, table, counts, m"


@dataclass(frozen=True)
class Statement:
    """Lines that stand or fall together, and the statements under the last of them."""

    lines: tuple[str, ...]
    body: tuple["Statement", ...] | None = None
    otherwise: tuple["Statement", ...] = ()
    #: Whether the program stays valid without it.
    optional: bool = True

    def text(self):
        lines = list(self.lines)
        if self.body is not None:
            lines += ["    " + line for line in text_of(self.body) or ["pass"]]
        if self.otherwise:
            lines += ["else:", *("    " + line for line in text_of(self.otherwise))]
        return lines


def text_of(statements):
    return [line for statement in statements for line in statement.text()]


def simple(*lines):
    return Statement(lines)


def required(*lines, body=None):
    return Statement(lines, body, optional=False)


def without_one(statements):
    """Each way to leave out one optional statement, the outer ones first."""
    for i, statement in enumerate(statements):
        if statement.optional:
            yield statements[:i] + statements[i + 1 :]
    for i, statement in enumerate(statements):
        for part in ("body", "otherwise"):
            for fewer in without_one(getattr(statement, part) or ()):
                yield (*statements[:i], replace(statement, **{part: fewer}), *statements[i + 1 :])


@dataclass(frozen=True)
class Program:
    seed: int
    functions: tuple[Statement, ...]
    #: Of the three matrices, and of the vectors.
    types: tuple[str, ...]
    #: It has no 64-bit integer, so that narrowing must not change its results.
    narrowable: bool
    #: Each on two axes.
    groups: tuple[int, int]
    group_size: tuple[int, int]
    rows: int
    #: How far `y` lies beyond `x` in the same memory, or None if they are apart.
    shift: int | None

    @property
    def source(self):
        return "\n".join(text_of(self.functions)) + "\n"

    def arguments(self):
        """Fresh arguments, the same on each call. `b` may overlap `a0`, and `y` may overlap `x`."""
        rng = np.random.default_rng(self.seed)
        first, second, third, streamed = self.types
        a0, apart = (_values(rng, first, (self.rows, ROW)) for _ in range(2))
        b = [apart, apart, a0, a0[:, ::-1]][rng.integers(4)]
        a1 = np.asarray(_values(rng, second, (self.rows, ROW)), order=rng.choice(["C", "F"]))
        a2 = _values(rng, third, (self.rows, 2 * ROW))[:, ::2]
        line = _values(rng, streamed, self.rows + (self.shift or 0))
        y = _values(rng, streamed, self.rows) if self.shift is None else line[self.shift :]
        table, counts = _values(rng, second, 11), np.zeros(4, np.int32)
        return a0, a1, a2, b, line[: self.rows], y, table, counts, np.int32(rng.integers(2, 9))


def _values(rng, type, shape):
    if is_float(type):
        usual = rng.normal(0, 10, shape)
        edges = np.array([0, -0.0, 1, -1, 2.5, 1e10, np.inf, np.nan], type)
    else:
        info = np.iinfo(type)
        usual = rng.integers(info.min, info.max, shape, type)
        edges = np.array(
            [0, 1, 2, 5, info.min, info.max, max(info.min, -1), max(info.min, -7)], type
        )
    return np.where(rng.random(shape) < 0.3, rng.choice(edges, shape), usual).astype(type)


@dataclass(frozen=True)
class Place:
    """What a statement may do where it stands."""

    depth: int
    #: The type that `return` gives, or None in the kernel.
    result: str | None = None
    in_loop: bool = False
    barriers: bool = False


class Generator:
    def __init__(self, seed):
        self.seed, self.rng = seed, random.Random(seed)
        self.narrowable = self.rng.random() < 0.35
        available = SHORT_INTEGERS + FLOATS * 2 + ([] if self.narrowable else LONG_INTEGERS * 2)
        self.types = self.rng.choices(available, k=4)
        self.expressions = Expressions(self.rng, [*self.types, "int32", self.rng.choice(available)])
        self.group_size = self.rng.choice([8, 32, 48, 64, 128])
        self.names = 0
        #: Functions that write to the row which they are given: name and type.
        self.procedures = []

    def fresh(self, prefix):
        self.names += 1
        return f"{prefix}{self.names}"

    def block(self, scope, place, size):
        statements = []
        while size > 0:
            share = self.rng.randint(1, size)
            if share > 1 and place.depth:
                compound = self.rng.choice(
                    [
                        self.branch,
                        self.branch,
                        self.count,
                        self.count,
                        self.repeat,
                        self.search,
                        self.iterate,
                        self.view,
                    ]
                )
                statements.append(compound(scope, replace(place, depth=place.depth - 1), share - 1))
            else:
                statements.append(self.effect(scope, place))
                share = 1
            size -= share
        return tuple(statements)

    def effect(self, scope, place):
        form, of = self.rng.random(), self.expressions.of
        name, type = self.rng.choice(scope.variables)
        writable = [sequence for sequence in scope.sequences if sequence.writable]
        if place.barriers and form < 0.3:
            return self.exchange(scope)
        form = self.rng.random()
        if form < 0.18:
            return self.jump(scope, place)
        if form < 0.22 and place.result is None:
            return simple(f"add(counts, {self.rng.randrange(4)}, {of('int32', scope, 1)})")
        if form < 0.55 and writable:
            return self.store(self.rng.choice(writable), scope, place)
        if form > 0.9:
            other, other_type = self.rng.choice(scope.variables)
            swapped = self.expressions.cast(name, type, other_type)
            return simple(f"{name}, {other} = {of(type, scope, 1)}, {swapped}")
        return simple(f"{name} = {of(type, scope)}")

    def store(self, sequence, scope, place):
        value = self.expressions.of(sequence.type, scope)
        procedures = [name for name, type in self.procedures if type == sequence.type]
        form = self.rng.random()
        if form < 0.5 and procedures and sequence.length == ROW and place.result is None:
            return simple(f"{self.rng.choice(procedures)}({sequence.view()}, {value})")
        if 0.8 < form <= 0.9:
            # Sides that overlap with different steps would need a temporary, which is an error.
            apart = [s for s in scope.sequences if s.type == sequence.type and not s.writable]
            source = self.rng.choice([sequence, *apart])
            parts = self.rng.choices([":2", "1:3", "-2:"], k=2)
            return simple(
                f"{sequence.element.format(parts[0])} = {source.element.format(parts[1])}"
            )
        if form > 0.9:
            return simple(
                f"{sequence.element.format(self.rng.choice(['1:', '::2', ':-1']))} = {value}"
            )
        return simple(f"{self.expressions.element(sequence, scope)} = {value}")

    def jump(self, scope, place):
        result = f" {self.expressions.of(place.result, scope, 1)}" if place.result else ""
        choices = [f"return{result}"] + ["break", "continue"] * 2 * place.in_loop
        condition = self.expressions.condition(scope)
        return simple(f"if {condition}:", f"    {self.rng.choice(choices)}")

    def exchange(self, scope):
        name, type = self.rng.choice(scope.variables)
        other = f"shared[{self.expressions.of('int32', scope, 1)} % {self.group_size}]"
        return simple(
            f"shared[lane] = {self.expressions.of(self.types[0], scope, 1)}",
            "barrier()",
            f"{name} = {self.expressions.cast(other, self.types[0], type)}",
            "barrier()",
        )

    def branch(self, scope, place, size):
        other = self.rng.randrange(size)
        condition = (
            "m > 4"
            if place.barriers and self.rng.random() < 0.6
            else self.expressions.condition(scope)
        )
        arms = self.block(scope, place, size - other), self.block(scope, place, other)
        return Statement((f"if {condition}:",), *arms)

    def loop(self, lines, scope, inner, place, size, first=()):
        other = int(size > 1 and self.rng.random() < 0.25)
        body = self.block(inner, replace(place, in_loop=True), size - other)
        return Statement(lines, (*first, *body), self.block(scope, place, other))

    def count(self, scope, place, size):
        k, varying = self.fresh("k"), f"{self.expressions.of('int32', scope, 0)} & 7"
        uniform = ["3", "4", "9", "1, 6, 2", "5, 0, -1"] + ["m", "1, m"] * (place.result is None)
        bounds = self.rng.choice([*uniform, varying, f"{varying}, 9, 3", f"{varying}, -2, -2"])
        inner = scope.plus(constants=[(f"int32({k})", "int32")])
        return self.loop((f"for {k} in range({bounds}):",), scope, inner, place, size)

    def repeat(self, scope, place, size):
        w = self.fresh("w")
        lines = f"{w} = 0", f"while {w} < 5 and {self.expressions.condition(scope, 0)}:"
        return self.loop(lines, scope, scope, place, size, [required(f"{w} += 1")])

    def search(self, scope, place, size):
        """A loop whose one exit is at its end, so that what it loaded last lives on."""
        w, (name, type) = self.fresh("w"), self.rng.choice(scope.variables)
        body = self.block(scope, replace(place, in_loop=False), size - 1)
        found = self.expressions.of(type, scope, 1)
        if scope.sequences:
            sequence = self.rng.choice(scope.sequences)
            element = sequence.element.format(f"{w} % {sequence.length}")
            found = self.expressions.cast(element, sequence.type, type)
        done = f"({w} > 5) | ({name} < {self.expressions.of(type, scope, 0)})"
        end = simple(f"{name} = {found}"), required(f"{w} += 1", f"if {done}:", "    break")
        return Statement((f"{w} = 0", "while True:"), (*body, *end))

    def iterate(self, scope, place, size):
        if not scope.sequences:
            return self.count(scope, place, size)
        sequence, k, item = self.rng.choice(scope.sequences), self.fresh("k"), self.fresh("e")
        inner = scope.plus(constants=[(f"int32({k})", "int32"), (item, sequence.type)])
        part = sequence.element.format(self.rng.choice([":4", "::-2", "1:5"]))
        return self.loop((f"for {k}, {item} in enumerate({part}):",), scope, inner, place, size)

    def view(self, scope, place, size):
        """A view of one of two arrays, chosen as the kernel runs."""
        whole = [sequence for sequence in scope.sequences if sequence.length == ROW]
        if not whole:
            return self.branch(scope, place, size)
        one = self.rng.choice(whole)
        other = self.rng.choice([sequence for sequence in whole if sequence.type == one.type])
        name, condition = self.fresh("r"), self.expressions.condition(scope, 0)
        first, second = (
            s.element.format(self.rng.choice(["::2", "3:", "::-2", "-4:-1"])) for s in (one, other)
        )
        inner = scope.plus(sequences=[Sequence(f"{name}[{{}}]", one.type, 3)] * 3)
        lines = f"{name} = {first} if {condition} else {second}", f"if len({name}) == 3:"
        return Statement(lines, self.block(inner, place, size))

    def callee(self, functions, with_row):
        name, type, other = (
            self.fresh("f"),
            self.rng.choice(self.types[:3]),
            self.rng.choice(self.types),
        )
        scope = Scope(variables=(("q", type),), functions=tuple(functions))
        if with_row:
            scope = scope.plus(sequences=[Sequence("p[{}]", type, ROW)])
        else:
            scope = scope.plus(variables=[("p", other)])
        body = self.block(scope, Place(2, type), self.rng.randint(1, 4))
        last = [simple("p[0] = q")] * with_row + [
            required(f"return {self.expressions.of(type, scope, 1)}")
        ]
        if with_row:
            self.procedures.append((name, type))
        else:
            functions.append((name, (other, type), type))
        return required("@callee", f"def {name}(p, q):", body=(*body, *last))

    def body(self, functions, barriers):
        """What is done for row `i`. A short body without matrices suits merging and unrolling."""
        rng, (first, _, _, streamed) = self.rng, self.types
        short = rng.random() < 0.3
        matrices = (
            []
            if short
            else list(zip(("a0", "a1", "a2", "b"), (*self.types[:3], first), strict=True))
        )
        sequences = [Sequence(f"{name}[i, {{}}]", type, ROW) for name, type in matrices]
        sequences.append(Sequence("table[{}]", self.types[1], 11, writable=False))
        scope = Scope(
            variables=(("v", streamed), ("y[i]", streamed)),
            constants=(("x[i]", streamed), ("int32(i)", "int32"), ("m", "int32")),
            sequences=tuple(sequences),
            functions=tuple(functions),
        )
        start, end = [required("v = x[i]")], [simple(f"{'x' if self.seed % 3 else 'y'}[i] = v")]
        for k, (matrix, type) in enumerate(matrices[:3]):
            start.append(required(f"v{k} = {matrix}[i, {rng.randrange(ROW)}]"))
            end.append(simple(f"{matrix}[i, {rng.randrange(ROW)}] = v{k}"))
            scope = scope.plus(variables=[(f"v{k}", type)])
        if not short and rng.random() < 0.4:
            start.append(
                required(
                    f"own = local_array({ROW}, {first})",
                    f"for j in range({ROW}):",
                    "    own[j] = b[i, j]",
                )
            )
            end.append(simple(f"b[i, 2] = own[{self.expressions.index(scope, ROW)}]"))
            scope = scope.plus(sequences=[Sequence("own[{}]", first, ROW)] * 2)
        size = rng.randint(1, 4) if short else rng.randint(5, 12)
        return (*start, *self.block(scope, Place(3, barriers=barriers), size), *end)

    def program(self):
        rng, functions = self.rng, []
        callees = [
            self.callee(functions, rng.random() < 0.4) for _ in range(rng.choice([0, 0, 1, 1, 2]))
        ]
        barriers, strided, groups = (
            rng.random() < 0.25,
            rng.random() < 0.4,
            rng.choice([1, 3, 5, 8]),
        )
        grid, group = (groups, 1), (self.group_size, 1)
        lane, first, step = "local_id(0)", "global_id(0)", "global_size(0)"
        if rng.random() < 0.3:
            height = rng.choice([2, 4, 8])
            grid, group = (groups // 2 + 1, rng.choice([1, 3])), (self.group_size // height, height)
            lane += f" + {group[0]} * local_id(1)"
            first += " + global_size(0) * global_id(1)"
            step += " * global_size(1)"
        threads, kernel = grid[0] * grid[1] * self.group_size, []
        if barriers:
            declaration = f"shared = shared_array({self.group_size}, {self.types[0]})"
            kernel.append(required(declaration, f"lane = {lane}", "shared[lane] = 1", "barrier()"))
        body = self.body(functions, barriers)
        if strided:
            rows = rng.randint(threads // 2, threads * (3 if barriers else 10))
            kernel.append(required(f"for i in range({first}, len(x), {step}):", body=body))
        else:
            rows = threads - rng.choice([0, 1, 5])
            kernel.append(required(f"i = {first}", "if i < len(x):", body=body))
        # Shifted by the grid's size, each iteration writes what its thread's next one reads.
        shift = rng.choice([None, None, 0, threads if strided else 0])
        definition = required(f"def kernel({PARAMETERS}):", body=tuple(kernel))
        return Program(
            self.seed,
            (*callees, definition),
            tuple(self.types),
            self.narrowable,
            grid,
            group,
            rows,
            shift,
        )


def generate(seed):
    return Generator(seed).program()

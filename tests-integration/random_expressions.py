"""Random expressions whose value Numba defines, so that any two right targets give the same bits.

Each is cast to its type, shift counts are masked, signed 64-bit arithmetic goes through uint64
because Numba tells LLVM that it never overflows, and floats keep clear of the subnormals.
"""

from dataclasses import dataclass, replace

import numpy as np

SHORT_INTEGERS = ["int8", "uint8", "int16", "uint16", "int32", "uint32"]
LONG_INTEGERS = ["int64", "uint64"]
FLOATS = ["float32", "float64"]
#: The length of every row, and of local arrays.
ROW = 6


@dataclass(frozen=True)
class Sequence:
    """A one-dimensional array, or a row of a matrix, that only this thread writes."""

    #: The text of an element, with {} for its index.
    element: str
    type: str
    length: int
    writable: bool = True

    def view(self):
        return self.element.format(":")


@dataclass(frozen=True)
class Scope:
    """What an expression may name. Scalars are pairs of text and type."""

    variables: tuple = ()
    constants: tuple = ()
    sequences: tuple = ()
    #: Name, parameter types and result type of the functions without effects.
    functions: tuple = ()

    def plus(self, **more):
        return replace(self, **{name: (*getattr(self, name), *x) for name, x in more.items()})


def is_float(type):
    return type in FLOATS


class Expressions:
    def __init__(self, rng, types):
        self.rng, self.types = rng, types
        self.integers = [type for type in types if not is_float(type)]

    def literal(self, type):
        if is_float(type):
            return f"{type}({self.rng.choice([0.0, 1.0, -1.0, 0.5, 3.0, -7.25, 0.1, 1e6])})"
        info = np.iinfo(type)
        sizes = [
            0,
            1,
            2,
            3,
            7,
            8,
            10,
            -1,
            -5,
            info.min,
            info.max,
            self.rng.randint(info.min, info.max),
        ]
        value = self.rng.choice([size for size in sizes if info.min <= size <= info.max])
        # A narrowed kernel refuses a literal that does not fit in int32.
        if value >= 2 ** (info.bits - 1):
            value -= 2**info.bits
        return f"{type}({value})"

    def cast(self, text, source, type):
        if source == type:
            return text
        if is_float(source) and not is_float(type):
            return f"{type}(truncated({text}))"
        return f"snap(float32({text}))" if source == "float64" else f"{type}({text})"

    def index(self, scope, length):
        form = self.rng.random()
        if form < 0.4:
            return str(self.rng.randrange(-length, length))
        inside = f"{self.of('int32', scope, 0)} % {length}"
        return inside if form < 0.85 else f"-1 - {inside}"

    def element(self, sequence, scope):
        return sequence.element.format(self.index(scope, sequence.length))

    def leaf(self, type, scope):
        form = self.rng.random()
        if form < 0.15:
            return self.literal(type)
        if form < 0.35 and scope.sequences:
            sequence = self.rng.choice(scope.sequences)
            return self.cast(self.element(sequence, scope), sequence.type, type)
        scalars = scope.variables + scope.constants
        alike = [scalar for scalar in scalars if scalar[1] == type]
        return self.cast(*self.rng.choice(alike if alike and form < 0.7 else scalars), type)

    def of(self, type, scope, depth=2):
        if depth == 0:
            return self.leaf(type, scope)

        def operand(type=type):
            return self.of(type, scope, self.rng.randrange(depth))

        form = self.rng.random()
        if form < 0.1:
            other = self.rng.choice(self.types)
            return self.cast(self.of(other, scope, depth), other, type)
        if form < 0.18:
            return f"({operand()} if {self.condition(scope, 0)} else {operand()})"
        if form < 0.3 and scope.functions:
            name, parameters, result = self.rng.choice(scope.functions)
            return self.cast(f"{name}({', '.join(map(operand, parameters))})", result, type)
        if form > 0.94 and not is_float(type) and (summary := self.summary(type, scope)):
            return summary
        pattern = self.rng.choice(
            self._float_forms(type) if is_float(type) else self._integer_forms(type)
        )
        return pattern.format(operand(), operand(), T=type, n=operand("int32"))

    def summary(self, type, scope):
        """A reduction over a view of 8- or 16-bit integers, whose sum fits a narrowed kernel."""
        sequences = [s for s in scope.sequences if s.type in SHORT_INTEGERS[:4]]
        if not sequences:
            return None
        part = self.rng.choice(sequences).element.format(self.rng.choice([":", "1:", "::-2"]))
        return f"{type}({part}.{self.rng.choice(['sum', 'min', 'max'])}())"

    def _integer_forms(self, type):
        count = f"({{n}} & {63 if type in LONG_INTEGERS else 31})"
        wrapping = "{T}(uint64({0}) OP uint64({1}))" if type == "int64" else "{T}({0} OP {1})"
        forms = [wrapping.replace("OP", op) for op in "+++--**"]
        forms += [f"{{T}}({{0}} {op} {{1}})" for op in ("//", "%", "&", "|", "^", "^")]
        forms += [f"{{T}}({{0}} {op} {count})" for op in ("<<", ">>")]
        forms += ["{T}(min({0}, {1}))", "{T}(max({0}, {1}))", "{T}(~{0})", "{T}({0} < {1})"]
        return forms + (["{T}(abs({0}))", "{T}(-{0})"] if type.startswith("int") else [])

    def _float_forms(self, type):
        forms = ["({0} + {1})", "({0} - {1})", "snap({0} * {1})", "snap({0} / {1})"] * 3
        forms += ["{T}({0} % {1})", "{T}({0} // {1})", "math.sqrt(abs({0}))", "(-{0})"]
        forms += ["np.floor({0})", "np.rint({0})", "np.trunc({0})"]
        # Adding 0 hides which of two zeros was chosen.
        forms += ["(min({0}, {1}) + {T}(0))", "(max({0}, {1}) + {T}(0))"]
        return forms + (
            ["half_sum({0}, {1})", "half_product({0}, {1})"] if type == "float32" else []
        )

    def condition(self, scope, depth=1):
        form = self.rng.random()
        if depth and form < 0.3:
            joint = self.rng.choice(["and", "or", "and not"])
            return f"({self.condition(scope, 0)} {joint} {self.condition(scope, 0)})"
        if form < 0.6:
            return f"({self.of('int32', scope, depth)} & {self.rng.choice([1, 2, 3])} == 0)"
        type, relation = self.rng.choice(self.types), self.rng.choice(["<", "<=", ">", ">=", "!="])
        return f"({self.of(type, scope, depth)} {relation} {self.of(type, scope, 0)})"

"""Reads operands: names, globals, literals and constant expressions."""

from __future__ import annotations

from nv_compiler.errors import CompileError
from nv_compiler.front import literals
from nv_compiler.front.layout import (
    Array,
    Layout,
    Struct,
    TypeReader,
    scalars,
    size_of,
)
from nv_compiler.front.outline import Outline
from nv_compiler.front.tokens import Tokens, name_of, unquote
from nv_compiler.ir.builder import Builder
from nv_compiler.ir.kernel import Kernel
from nv_compiler.ir.nodes import Const, Object, Value
from nv_compiler.ir.types import I8, I64, PTR, Type

#: A value of any LLVM type, as its scalars in order.
Scalars = list[Value]

FLAGS = frozenset({
    "nuw", "nsw", "nusw", "exact", "disjoint", "nneg", "inbounds", "samesign", "volatile",
    "weak", "fast", "nnan", "ninf", "nsz", "arcp", "contract", "afn", "reassoc",
})  # fmt: skip
CASTS = frozenset({
    "trunc", "zext", "sext", "fptrunc", "fpext", "fptosi", "fptoui", "sitofp", "uitofp",
    "bitcast", "addrspacecast", "ptrtoint", "ptrtoaddr", "inttoptr",
})  # fmt: skip
_EXPRESSIONS = CASTS | {"getelementptr", "add", "sub", "xor"}
_STARTS_LITERAL = literals.ZEROS | _EXPRESSIONS | {"true", "{", "[", "<"}
MAX_SCALARS = 1 << 14
MAX_CONSTANT_BYTES = 1 << 28
#: Constant expressions are read by recursion, so none may start further into its line than this.
_MOST_TOKENS = 400


def starts_value(token: str) -> bool:
    return token in _STARTS_LITERAL or token[:1] in "%@!-0123456789" or token.startswith('c"')


def parts(layout: Layout) -> list[tuple[int, Type]]:
    """The scalars of a type that a value has."""
    if size_of(layout) > MAX_SCALARS * 8:
        raise CompileError(
            f"a value of {size_of(layout):,} bytes is too large to hold in registers.",
            "Keep it in an array.",
        )
    return list(scalars(layout))


class OperandReader:
    def __init__(self, outline: Outline, kernel: Kernel) -> None:
        self.outline, self.kernel = outline, kernel
        self.types = TypeReader(outline.types)
        self.named: dict[str, Scalars] = {}
        #: Constant expressions are built in the entry block, where they dominate every use.
        self.prologue = Builder(kernel.function)
        self._dynamic = Object("shared", None)

    def typed(self, tokens: Tokens) -> tuple[Layout, Scalars]:
        layout = self.types.read(tokens)
        return layout, self.value(tokens, layout)

    def scalar_type(self, tokens: Tokens) -> Type:
        layout = self.types.read(tokens)
        if not isinstance(layout, Type) or not layout.bits:
            raise tokens.error("expected a scalar type")
        return layout

    def scalar(self, tokens: Tokens, type: Type | None = None) -> Value:
        """One scalar, which follows its type unless that is given."""
        return self.value(tokens, type or self.scalar_type(tokens))[0]

    def value(self, tokens: Tokens, layout: Layout) -> Scalars:
        token = tokens.next()
        if token[0] == "@" and token not in self.named:
            self.named[token] = [self._global(tokens, token)]
        if token[0] in "%@":
            found = self.named.get(token)
            if found is None:
                raise tokens.error(f"{token} is not defined")
        elif isinstance(layout, Type):
            found = [literals.scalar(layout, token) or self._expression(tokens, token)]
        else:
            found = self._aggregate(tokens, token, layout)
        wanted = [layout] if isinstance(layout, Type) else [type for _, type in parts(layout)]
        if [value.type for value in found] != wanted:
            raise tokens.error(f"{token} has another type")
        return found

    def _aggregate(self, tokens: Tokens, token: str, layout: Array | Struct) -> Scalars:
        if token in literals.ZEROS:
            return [Const(type, 0) for _, type in parts(layout)]
        if token.startswith('c"'):
            return [Const(I8, byte) for byte in unquote(token)]
        packed = token == "<" and tokens.accept("{")
        found: Scalars = []
        for index in range(layout.count):
            self.types.read(tokens)
            found += self.value(tokens, layout.member(index)[1])
            tokens.accept(",")
        tokens.at += 1 + packed
        return found

    def _expression(self, tokens: Tokens, op: str) -> Value:
        if op not in _EXPRESSIONS or tokens.at > _MOST_TOKENS:
            raise tokens.error(f"unknown constant {op}")
        tokens.take(FLAGS)
        tokens.expect("(")
        if op == "getelementptr":
            value = self.element_pointer(self.prologue, tokens)
        elif op in CASTS:
            value = self.cast(self.prologue, tokens, op)
        else:
            x = self.scalar(tokens)
            tokens.expect(",")
            value = self.prologue.emit(op, x.type, x, self.scalar(tokens))
        tokens.expect(")")
        return value

    def cast(self, b: Builder, tokens: Tokens, op: str) -> Value:
        x = self.scalar(tokens)
        tokens.expect("to")
        type = self.scalar_type(tokens)
        if op in ("ptrtoint", "ptrtoaddr"):
            return b.resize(b.emit("ptrtoint", I64, x), type)
        if op == "inttoptr":
            return b.emit(op, PTR, b.resize(x, I64))
        return x if x.type is type else b.emit(op, type, x)

    def element_pointer(self, b: Builder, tokens: Tokens) -> Value:
        layout: Layout = Array(0, self.types.read(tokens))
        tokens.expect(",")
        pointer, fixed = self.scalar(tokens), 0
        while tokens.accept(",") and not tokens.peek().startswith("!"):
            index = self.scalar(tokens)
            if isinstance(index, Const) and not isinstance(layout, Type):
                offset, layout = layout.member(index.signed)
                fixed += offset
            elif isinstance(layout, Array):
                layout = layout.element
                step = b.mul(b.resize(index, I64, signed=True), size_of(layout))
                pointer = b.emit("ptradd", PTR, pointer, step)
            else:
                raise tokens.error("an index that fits no type")
        return b.emit("ptradd", PTR, pointer, Const(I64, fixed))

    def _global(self, user: Tokens, token: str) -> Value:
        name = name_of(token)
        if token not in self.outline.globals:
            raise CompileError(
                f"the address of '{name}' is taken, but a device has no function pointers.",
                "Call the function directly.",
                symbol=name,
            )
        tokens = Tokens(self.outline.globals[token])
        while tokens.peek() not in ("global", "constant"):
            tokens.next()
        before = tokens.items[: tokens.at]
        external = "external" in before or "extern_weak" in before
        is_constant = tokens.next() == "constant"
        layout = self.types.read(tokens)
        if "addrspace ( 3 )" in " ".join(before):
            return self._dynamic if external else Object("shared", size_of(layout), name)
        if external:
            return self.kernel.hidden(name, PTR)
        if not is_constant:
            raise CompileError(
                f"the global variable '{name}' is written, but has no memory on the device.",
                "Pass an array instead, or declare the variable external.",
                symbol=name,
            )
        if size_of(layout) > MAX_CONSTANT_BYTES:
            raise user.error(f"a constant of more than {MAX_CONSTANT_BYTES:,} bytes")
        start = self.kernel.add_constant(literals.image(self.types, tokens, layout))
        base = self.kernel.hidden("nv.constants", PTR)
        return self.prologue.emit("ptradd", PTR, base, Const(I64, start))

"""Turns the text of an optimised LLVM function into our IR."""

from __future__ import annotations

from collections.abc import Callable

from nv_compiler.errors import CompileError
from nv_compiler.front.calls import lower_call
from nv_compiler.front.layout import Layout, align_of, size_of, starts_type
from nv_compiler.front.locations import Locations
from nv_compiler.front.operands import CASTS, FLAGS, OperandReader, Scalars, parts, starts_value
from nv_compiler.front.outline import outline
from nv_compiler.front.tokens import Tokens, is_integer, name_of
from nv_compiler.ir.builder import Builder
from nv_compiler.ir.graph import reverse_postorder
from nv_compiler.ir.kernel import Kernel
from nv_compiler.ir.nodes import NO_FLAGS, Block, Const, Function, Instr, Object, Param
from nv_compiler.ir.operations import Access
from nv_compiler.ir.types import BOOL, I64, PTR, VOID, Type

_BINARY = frozenset({
    "add", "sub", "mul", "udiv", "sdiv", "urem", "srem", "shl", "lshr", "ashr", "and", "or",
    "xor", "fadd", "fsub", "fmul",
})  # fmt: skip
_DIVISIONS = {"fdiv": "div", "frem": "fmod"}
_ORDERINGS = frozenset({"unordered", "monotonic", "acquire", "release", "acq_rel", "seq_cst"})
_PREDICATES = frozenset({
    "eq", "ne", "ugt", "uge", "ult", "ule", "sgt", "sge", "slt", "sle", "oeq", "ogt", "oge",
    "olt", "ole", "one", "ord", "ueq", "une", "uno",
})  # fmt: skip
_FAST = frozenset({"arcp", "contract", "afn", "reassoc"})
_PREFIXES = frozenset({"tail", "musttail", "notail"})
_ENDS = frozenset({"br", "ret", "unreachable"})


def parse(text: str, entry: str) -> Kernel:
    """Read the function `entry`, which must call no function that the module defines."""
    return _Parser(text, entry).parse()


class _Parser:
    def __init__(self, text: str, entry: str) -> None:
        self.outline = outline(text)
        self.body = self.outline.body(entry)
        self.locations = Locations(self.outline.metadata)
        self.kernel = Kernel(Function("main", [], VOID))
        self.read = OperandReader(self.outline, self.kernel)
        self.b = Builder(self.kernel.function)
        self.blocks: dict[str, Block] = {}
        self.pending_phis: list[tuple[Tokens, Layout, list[Instr]]] = []
        self.flags = NO_FLAGS

    def parse(self) -> Kernel:
        self._parameters(self.body.header)
        # In this order, only a phi can name a value that has not been read yet.
        labels = reverse_postorder(next(iter(self.body.blocks)), self.body.successors)
        self.blocks = {label: self.b.new_block() for label in labels}
        ends = {}
        for label in labels:
            self.b.block = self.blocks[label]
            lines = self.body.blocks[label]
            for line in lines:
                if (line.items[0] in _ENDS) != (line is lines[-1]):
                    raise line.error("a block must end with a branch or return, and only there")
                self._instruction(line)
            ends[label] = self.b.block
        for tokens, layout, phis in self.pending_phis:
            self._incoming(tokens, layout, phis, ends)
        self.read.prologue.branch(self.blocks[labels[0]])
        return self.kernel

    def _parameters(self, tokens: Tokens) -> None:
        while tokens.next()[0] != "@":
            pass
        tokens.expect("(")
        params = self.kernel.function.params
        while not tokens.accept(")"):
            type = self.read.types.read(tokens)
            if not isinstance(type, Type) or type.bits not in (8, 16, 32, 64):
                raise CompileError(
                    f"parameter {len(params)} of the entry point has a type that cannot be passed.",
                    "Pass integers of 8, 16, 32 or 64 bits, floats and pointers, one by one.",
                )
            while tokens.peek()[:1] != "%":
                tokens.skip()
            params.append(Param(type, len(params)))
            self.read.named[tokens.next()] = [params[-1]]
            tokens.accept(",")

    def _instruction(self, tokens: Tokens) -> None:
        name = None
        if tokens.peek()[0] == "%":
            name = tokens.next()
            tokens.expect("=")
        tokens.take(_PREFIXES)
        op = tokens.next()
        if op == "#dbg_value" or op == "#dbg_declare":
            return
        if op not in _READERS:
            raise tokens.error(f"the instruction '{op}' is not supported")
        self.b.stack = self.locations.stack(tokens.after("!dbg")) or self.b.stack
        flags = tokens.take(FLAGS)
        self.flags = flags | _FAST if "fast" in flags else flags
        self.kernel.operations += op != "phi"
        try:
            result = _READERS[op](self, tokens, op)
        except CompileError as error:
            error.stack = error.stack or self.b.stack
            raise
        if name:
            self.read.named[name] = result

    def _operands(self, tokens: Tokens) -> Scalars:
        x = self.read.scalar(tokens)
        tokens.expect(",")
        return [x, self.read.scalar(tokens, x.type)]

    def _binary(self, tokens: Tokens, op: str) -> Scalars:
        x, y = self._operands(tokens)
        if op in _DIVISIONS:
            return [self.b.emit("math", x.type, x, y, attr=_DIVISIONS[op], flags=self.flags)]
        return [
            self.b.emit("add" if "disjoint" in self.flags else op, x.type, x, y, flags=self.flags)
        ]

    def _negate(self, tokens: Tokens, op: str) -> Scalars:
        x = self.read.scalar(tokens)
        return [self.b.emit(op, x.type, x)]

    def _compare(self, tokens: Tokens, op: str) -> Scalars:
        predicate = tokens.next()
        if predicate not in _PREDICATES:
            raise tokens.error("unknown predicate")
        x, y = self._operands(tokens)
        if x.type.is_float != (op == "fcmp") or (op == "icmp" and predicate[0] == "o"):
            raise tokens.error("a comparison that does not fit its type")
        return [self.b.emit(op, BOOL, x, y, attr=predicate)]

    def _cast(self, tokens: Tokens, op: str) -> Scalars:
        return [self.read.cast(self.b, tokens, op)]

    def _element_pointer(self, tokens: Tokens, op: str) -> Scalars:
        return [self.read.element_pointer(self.b, tokens)]

    def _freeze(self, tokens: Tokens, op: str) -> Scalars:
        return self.read.typed(tokens)[1]

    def _select(self, tokens: Tokens, op: str) -> Scalars:
        condition = self.read.scalar(tokens)
        tokens.expect(",")
        layout, yes = self.read.typed(tokens)
        tokens.expect(",")
        self.read.types.read(tokens)
        no = self.read.value(tokens, layout)
        return [self.b.select(condition, x, y) for x, y in zip(yes, no, strict=True)]

    def _member(self, tokens: Tokens, op: str) -> Scalars:
        layout, whole = self.read.typed(tokens)
        part = None
        if op == "insertvalue":
            tokens.expect(",")
            part = self.read.typed(tokens)[1]
        start = 0
        while tokens.accept(",") and is_integer(tokens.peek()):
            index = tokens.integer()
            if isinstance(layout, Type) or not 0 <= index < min(layout.count, len(whole) + 4096):
                raise tokens.error("an index that fits no type")
            start += sum(len(parts(layout.member(earlier)[1])) for earlier in range(index))
            layout = layout.member(index)[1]
        end = start + len(parts(layout))
        return whole[start:end] if part is None else whole[:start] + part + whole[end:]

    def _phi(self, tokens: Tokens, op: str) -> Scalars:
        layout = self.read.types.read(tokens)
        phis = [Instr("phi", type, [], stack=self.b.stack) for _, type in parts(layout)]
        self.b.block.phis += phis
        self.pending_phis.append((tokens, layout, phis))
        return list(phis)

    def _incoming(
        self, tokens: Tokens, layout: Layout, phis: list[Instr], ends: dict[str, Block]
    ) -> None:
        while tokens.accept("["):
            start = tokens.at
            while tokens.peek() != ",":
                tokens.skip()
            tokens.next()
            label = tokens.next()
            end = tokens.at + 1
            # An entry block without a label is known by a number that it does not state.
            source = ends.get(label if label in self.body.blocks else "")
            if source is not None:
                tokens.at = start
                for phi, value in zip(phis, self.read.value(tokens, layout), strict=True):
                    if source not in phi.targets:
                        phi.args.append(value)
                        phi.targets.append(source)
            tokens.at = end
            tokens.accept(",")

    def _alloca(self, tokens: Tokens, op: str) -> Scalars:
        size = size_of(self.read.types.read(tokens))
        if tokens.accept(",") and starts_type(tokens.peek()):
            count = self.read.scalar(tokens)
            if not isinstance(count, Const):
                raise CompileError(
                    "a local array has a size that is not known when compiling.",
                    "Give it a constant size.",
                )
            size *= count.bits
        return [Object("local", size, stack=self.b.stack)]

    def _ordering(self, tokens: Tokens) -> str:
        ordering = next((item for item in tokens.items if item in _ORDERINGS), "")
        return ordering or ("monotonic" if "volatile" in tokens.items else "")

    def _alignment(self, tokens: Tokens, layout: Layout) -> int:
        stated = tokens.after("align")
        return max(int(stated), 1) if stated and is_integer(stated) else align_of(layout)

    def _load_or_store(self, tokens: Tokens, op: str) -> Scalars:
        tokens.accept("atomic")
        tokens.take(FLAGS)
        layout = self.read.types.read(tokens)
        values = self.read.value(tokens, layout) if op == "store" else []
        tokens.expect(",")
        base = self.read.scalar(tokens)
        align, ordering = self._alignment(tokens, layout), self._ordering(tokens)
        results = []
        for index, (offset, type) in enumerate(parts(layout)):
            pointer = self.b.emit("ptradd", PTR, base, Const(I64, offset))
            access = Access(min(align, offset & -offset or align), ordering=ordering)
            if op == "load":
                results.append(self.b.emit(op, type, pointer, attr=access))
            else:
                self.b.emit(op, VOID, pointer, values[index], attr=access)
        return results

    def _atomic(self, tokens: Tokens, op: str) -> Scalars:
        operation = tokens.next() if op == "atomicrmw" else ""
        args = [self.read.scalar(tokens)]
        for _ in range(1 if operation else 2):
            tokens.expect(",")
            args.append(self.read.scalar(tokens))
        type = args[1].type
        access = Access(self._alignment(tokens, type), operation, self._ordering(tokens))
        old = self.b.emit("atomic" if operation else op, type, *args, attr=access)
        return [old] if operation else [old, self.b.icmp("eq", old, args[1])]

    def _fence(self, tokens: Tokens, op: str) -> Scalars:
        local = '"workgroup"' in tokens.items or '"block"' in tokens.items
        self.b.emit("fence", VOID, attr="workgroup" if local else "device")
        return []

    def _call(self, tokens: Tokens, op: str) -> Scalars:
        while not starts_type(tokens.peek()):
            tokens.skip()
        result = self.read.types.read(tokens)
        if tokens.peek() == "(":
            tokens.skip()
        callee = tokens.next()
        name = name_of(callee)
        if callee[0] != "@":
            raise CompileError(
                "a function is called through a pointer or as assembly, which a device cannot do.",
                "Call a function that is known when compiling.",
            )
        if name in self.outline.functions:
            raise CompileError(
                f"'{name}' cannot be inlined: it is recursive, and a device has no call stack.",
                "Write the recursion as a loop.",
                symbol=name,
            )
        tokens.expect("(")
        args, aligns = [], []
        while not tokens.accept(")"):
            layout = self.read.types.read(tokens)
            if layout is VOID:
                return []  # Only hints for LLVM itself take metadata.
            aligns.append(1)
            while not starts_value(tokens.peek()):
                if tokens.accept("align"):
                    aligns[-1] = max(tokens.integer(), 1)
                else:
                    tokens.skip()
            args += self.read.value(tokens, layout)
            tokens.accept(",")
        types = [type for _, type in parts(result) if type is not VOID]
        return lower_call(self.b, name, args, types, self.flags, aligns)

    def _branch(self, tokens: Tokens, op: str) -> Scalars:
        condition = None if tokens.peek() == "label" else self.read.scalar(tokens)
        pairs = zip(tokens.items, tokens.items[1:], strict=False)
        targets = [self.blocks[label] for word, label in pairs if word == "label"]
        if len(targets) != (1 if condition is None else 2):
            raise tokens.error("a branch with the wrong number of targets")
        if condition is None or targets[0] is targets[1]:
            self.b.branch(targets[0])
        else:
            self.b.branch_if(condition, *targets)
        return []

    def _return(self, tokens: Tokens, op: str) -> Scalars:
        self.b.ret()
        return []


_READERS: dict[str, Callable[[_Parser, Tokens, str], Scalars]] = {
    **dict.fromkeys([*_BINARY, *_DIVISIONS], _Parser._binary),
    **dict.fromkeys(CASTS, _Parser._cast),
    "fneg": _Parser._negate,
    "icmp": _Parser._compare,
    "fcmp": _Parser._compare,
    "getelementptr": _Parser._element_pointer,
    "freeze": _Parser._freeze,
    "select": _Parser._select,
    "extractvalue": _Parser._member,
    "insertvalue": _Parser._member,
    "phi": _Parser._phi,
    "alloca": _Parser._alloca,
    "load": _Parser._load_or_store,
    "store": _Parser._load_or_store,
    "atomicrmw": _Parser._atomic,
    "cmpxchg": _Parser._atomic,
    "fence": _Parser._fence,
    "call": _Parser._call,
    "br": _Parser._branch,
    "ret": _Parser._return,
    "unreachable": _Parser._return,
}

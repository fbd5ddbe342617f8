"""Joins a block's accesses to neighbouring bytes into one of up to 16 bytes.

A driver does this by itself in shared memory, but it does not know how global addresses are
aligned. Nothing is read or written that the kernel did not ask for.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass, replace

from nv_compiler.analysis.aliasing import may_alias
from nv_compiler.analysis.alignment import Multiples, Places
from nv_compiler.ir.builder import Builder
from nv_compiler.ir.graph import reachable
from nv_compiler.ir.kernel import Kernel
from nv_compiler.ir.nodes import Block, Const, Function, Instr, Param, Value
from nv_compiler.ir.operations import ACCESSES, ORDERING, WRITING, accessed_type
from nv_compiler.ir.types import I32, VOID, Matrix, Type, integer, words
from nv_compiler.options import Options

_WIDEST = 16
#: No access is moved past more than this many others, which bounds the time that checking takes.
_MOST_PASSED = 256


@dataclass
class _Run:
    """Accesses that fill `width` aligned bytes, with the offset of each, in the block's order."""

    width: int
    offsets: dict[Instr, int]


def join_accesses(kernel: Kernel, options: Options) -> None:
    function = kernel.function
    blocks = [block for block in function.blocks if _has_pairs(block)]
    if not blocks:
        return
    params = {arg.source for instr in function for arg in instr.args if isinstance(arg, Param)}
    best = _Joiner(function, dict.fromkeys(params, _WIDEST), options.distinct)
    runs = [run for block in blocks for op in ("load", "store") for run in best.runs(block, op)]
    if not runs:
        return
    kernel.alignment_matters = _parameters_of([i.args[0] for run in runs for i in run.offsets])
    joiner = _Joiner(function, dict(options.multiples), options.distinct)
    for block in blocks:
        # One after the other, or a load on its way up could pass a store on its way down.
        for op in ("load", "store"):
            joiner.join(block, op)


def _is_plain(instr: Instr) -> bool:
    if instr.op not in ("load", "store") or isinstance(instr.type, Matrix):
        return False
    return instr.attr.object is None and not instr.attr.ordering


def _kind(instr: Instr) -> Hashable:
    return instr.op, replace(instr.attr, align=0, narrow=0)


def _has_pairs(block: Block) -> bool:
    kinds = Counter((i.op, i.attr.roots) for i in block.instrs if _is_plain(i))
    return max(kinds.values(), default=0) > 1


def _parameters_of(addresses: list[Value]) -> frozenset[int]:
    def operands(value: Value) -> list[Value]:
        return value.args if isinstance(value, Instr) and value.op not in ACCESSES else []

    found = (x.source for x in reachable(addresses, operands) if isinstance(x, Param))
    return frozenset(source for source in found if isinstance(source, int))


class _Joiner:
    def __init__(
        self, function: Function, given: Mapping[int | str, int], distinct: frozenset[int]
    ) -> None:
        self.function, self.distinct = function, distinct
        self.places = Places(function, Multiples(function, given))

    def _bytes(self, instr: Instr) -> tuple[Hashable, range]:
        """The base of an access, and the bytes that it covers from there."""
        base, _, start = self.places[instr.args[0]]
        return base, range(start, start + accessed_type(instr).bytes)

    def runs(self, block: Block, op: str) -> Iterator[_Run]:
        order = [i for i in block.instrs if i.op in ACCESSES or i.op in ORDERING]
        rank = {instr: index for index, instr in enumerate(order)}
        groups: dict[Hashable, list[dict[int, Instr]]] = defaultdict(lambda: [{}])
        for instr in order:
            if instr.op == op and _is_plain(instr):
                base, covered = self._bytes(instr)
                found = groups[_kind(instr), base]
                # A place that comes again belongs to the next pass of an unrolled loop.
                if covered.start in found[-1]:
                    found.append({})
                found[-1][covered.start] = instr
        for group in (group for found in groups.values() for group in found if len(group) > 1):
            for width in (16, 8, 4):
                for start in sorted(group):
                    members = self._filling(group, start, width)
                    ranks = sorted(rank[member] for member in members)
                    stretch = order[ranks[0] : ranks[-1] + 1] if ranks else []
                    if len(members) > 1 and self._may_gather(stretch, members):
                        yield _Run(width, {order[at]: members[order[at]] for at in ranks})
                        for offset in members.values():
                            del group[start + offset]

    def _filling(self, group: dict[int, Instr], start: int, width: int) -> dict[Instr, int]:
        """The accesses that exactly fill `width` bytes, if those are aligned."""
        if (first := group.get(start)) is None:
            return {}
        aligned = start % width == 0 and 1 << self.places[first.args[0]].zeros >= width
        if not aligned and first.attr.align < width:
            return {}
        members, offset = {}, 0
        while offset < width:
            instr = group.get(start + offset)
            if instr is None or offset % (size := accessed_type(instr).bytes):
                return {}
            members[instr], offset = offset, offset + size
        return members if offset == width else {}

    def _may_gather(self, stretch: list[Instr], members: dict[Instr, int]) -> bool:
        """Whether loads may all move up to the first of them, or stores down to the last."""
        if len(stretch) > _MOST_PASSED or any(instr.op in ORDERING for instr in stretch):
            return False
        passed: list[Instr] = []
        for instr in stretch if stretch[0].op == "load" else reversed(stretch):
            if instr not in members:
                if instr.attr.ordering:
                    return False
                if instr.op in WRITING or stretch[0].op == "store":
                    passed.append(instr)
            elif any(self._may_overlap(instr, other) for other in passed):
                return False
        return True

    def _may_overlap(self, first: Instr, second: Instr) -> bool:
        if not may_alias(first.attr, second.attr, self.distinct):
            return False
        (base, mine), (other_base, its) = self._bytes(first), self._bytes(second)
        if base != other_base or isinstance(second.type, Matrix):
            return True
        return mine.start < its.stop and its.start < mine.stop

    def join(self, block: Block, op: str) -> None:
        runs = list(self.runs(block, op))
        members = {instr for run in runs for instr in run.offsets}
        at = {list(run.offsets)[0 if op == "load" else -1]: run for run in runs}
        b = Builder(self.function, block)
        instrs, block.instrs = block.instrs, []
        for instr in instrs:
            if instr in at:
                b.stack = instr.stack
                self._emit(b, instr, at[instr])
            elif instr not in members:
                block.instrs.append(instr)

    def _emit(self, b: Builder, anchor: Instr, run: _Run) -> None:
        count = run.width // 4
        access = replace(anchor.attr, align=run.width, narrow=0)
        start = b.sub(anchor.args[0], run.offsets[anchor])
        type = words(count) if count > 1 else I32
        if anchor.op == "store":
            parts = _to_words(b, run)
            b.emit(
                "store", VOID, start, b.pack(type, parts) if count > 1 else parts[0], attr=access
            )
            return
        whole = b.emit("load", type, start, attr=access)
        parts = [b.unpack(whole, I32, index) for index in range(count)] if count > 1 else [whole]
        for instr, offset in run.offsets.items():
            # The load itself becomes a copy of its part, so that its users need no change.
            instr.args = [_from_words(b, parts, offset, instr.type)]
            instr.op, instr.attr = "bitcast", None
            b.block.instrs.append(instr)


def _from_words(b: Builder, parts: list[Value], offset: int, type: Type) -> Value:
    word = parts[offset // 4]
    if type.bits == 64:
        return b.emit("join", type, word, parts[offset // 4 + 1])
    return b.resize(b.lshr(word, offset % 4 * 8), integer(type.bits))


def _to_words(b: Builder, run: _Run) -> list[Value]:
    parts: list[Value] = [Const(I32, 0)] * (run.width // 4)
    for instr, offset in run.offsets.items():
        value, index = instr.args[1], offset // 4
        if value.type.bits == 64:
            parts[index : index + 2] = (b.emit(half, I32, value) for half in ("low", "high"))
        else:
            bits = b.resize(b.bitcast(value, integer(value.type.bits)), I32)
            parts[index] = b.or_(parts[index], b.shl(bits, offset % 4 * 8))
    return parts

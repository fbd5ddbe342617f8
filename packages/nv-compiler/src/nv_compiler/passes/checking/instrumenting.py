"""Replaces each ``watch`` with the checks of its access, and sends exceptions to the ledger.

It runs before any array is moved or any pointer lowered, so it sees memory as the source does.
"""

from __future__ import annotations

import contextlib
from functools import reduce

from nv_compiler.features import Features
from nv_compiler.ir.builder import Builder
from nv_compiler.ir.kernel import Kernel
from nv_compiler.ir.nodes import Block, Const, Function, Instr, Object, Param, Value
from nv_compiler.ir.operations import ORDERS_GLOBAL, Access
from nv_compiler.ir.rewriting import rewrite
from nv_compiler.ir.types import I32, I64, PTR, VOID, integer
from nv_compiler.ledger import FLAGS, OUTSIDE, PAGE_BYTES, PAGES, AccessSite, region_field
from nv_compiler.options import Options
from nv_compiler.passes.checking import notes, races, shadows
from nv_compiler.passes.checking.clocks import Clocks
from nv_compiler.passes.checking.planning import (
    READING,
    LedgerPlan,
    Root,
    kind_of,
    thread_index,
    watch_tiles,
)
from nv_compiler.passes.memory.ordering import is_barrier
from nv_compiler.shader import Fault

_NOTHING = Const(VOID, 0)


def add_checks(kernel: Kernel, features: Features, options: Options) -> None:
    function = kernel.function
    watch_tiles(function, options.local_size)
    plan = LedgerPlan(function, features, options)
    for block in function.blocks:
        if block.terminator.op == "ret" and not any(i.op == "fault" for i in block.instrs):
            block.instrs.insert(-1, Instr("watch", VOID, [], ("end",)))
    checks = _Checks(kernel, features, options, plan)
    rewrite(function, checks.rule)
    function.blocks[0].instrs[:0] = checks.prologue.block.instrs
    for barrier in filter(is_barrier, function):
        barrier.flags |= {ORDERS_GLOBAL}  # The ledger and the shadows are in global memory.
    kernel.ledger = plan.ledger(tuple(checks.sites))


def _call(b: Builder, routine: Function, *args: Value) -> None:
    b.emit("call", VOID, *args, attr=routine)


class _Checks:
    def __init__(
        self, kernel: Kernel, features: Features, options: Options, plan: LedgerPlan
    ) -> None:
        self.kernel, self.plan = kernel, plan
        self.sites: dict[AccessSite, int] = {}
        self.prologue = b = Builder(kernel.function, Block())
        group: Value = Const(I32, 0)
        for axis in (2, 1, 0):
            count, index = (b.builtin(name, axis) for name in ("NumWorkgroups", "WorkgroupId"))
            group = b.add(b.mul(group, count), index)
        group = b.resize(group, I64)
        self.thread = thread_index(b, options.local_size)
        page = b.add(kernel.hidden(PAGES, I64), b.mul(group, kernel.hidden(PAGE_BYTES, I64)))
        self.record = b.add(page, b.mul(b.resize(self.thread, I64), plan.thread_bytes))
        self.cells = b.add(page, plan.threads * plan.thread_bytes)
        self.flag = b.add(kernel.hidden(FLAGS, I64), b.shl(b.add(group, 1), 2))
        self.clocks = Clocks(b, features, plan.format, plan.threads, self.thread)
        #: One more than how often each local array has been declared.
        self.generations = {array: b.variable(Const(I32, 1)) for array in plan.shadows}
        #: Where all accesses are whole words, a shadow holds the generation that wrote each.
        self.marked = {
            array
            for array in plan.shadows
            if all(plan.extents[watch].in_words for watch in plan.accesses[array])
        }

    def rule(self, b: Builder, instr: Instr, args: list[Value]) -> Value | None:
        plan = self.plan
        if instr.op == "fault" and instr.attr[0] == "raise":
            index = self.kernel.fault_index(Fault("raise", instr.attr[1], instr.stack))
            self._stop(b, index + 1, args)
            return _NOTHING
        kind = instr.attr[0] if instr.op == "watch" else None
        if kind == "array":
            for array in (root for root in plan.roots[instr] if root in plan.shadows):
                self._declare(b, array)
        elif kind == "arrive" and plan.compares_barriers:
            zero, now = Const(I32, 0), self.clocks.now(b, exempts=False)
            _call(b, races.arriving(plan.format), *self._at_cell(b, instr, zero), zero, *now)
        elif kind == "end" and plan.fixed_cells:
            with b.when(b.get(self.clocks.ran_out)):
                _call(b, notes.flagging(), self.kernel.hidden(FLAGS, I64))
        elif instr in plan.extents:
            self._access(b, instr, args)
        if plan.fixed_cells:
            self.clocks.follow(b, instr, args)
        return _NOTHING if kind else None

    def _declare(self, b: Builder, array: Root) -> None:
        """What was written to a local array before its line ran again does not count."""
        assert isinstance(array, Object)
        earlier = b.get(self.generations[array])
        b.set(self.generations[array], b.add(earlier, 1))
        if array not in self.marked:
            size = -(-(array.size or 0) // 4) * 4
            shadow, zero = b.add(self.record, self.plan.shadows[array]), Const(I32, 0)
            clearing = shadows.writing(shadows.Extent(size, 4))
            with b.when(b.icmp("ne", earlier, 1)):
                _call(b, clearing, shadow, Const(I64, 0), Const(I64, size), zero)

    def _stop(self, b: Builder, reason: int, values: list[Value]) -> None:
        _call(b, notes.stop(len(values)), self.record, self.flag, Const(I32, reason), *values)

    def _site(self, watch: Instr, root: Root) -> int:
        site = AccessSite(kind_of(watch), watch.stack, self.plan.memory(root))
        return self.sites.setdefault(site, len(self.sites))

    def _of_region(self, part: str, root: Param) -> Value:
        return self.kernel.hidden(region_field(part, root.source), I64)

    def _access(self, b: Builder, watch: Instr, args: list[Value]) -> None:
        roots, size = self.plan.roots[watch], b.resize(args[1], I64)
        places = [self._locate(b, root, args[0], size) for root in roots]
        certain = bool(roots) and watch not in self.plan.open_ended
        if certain:
            with b.when(b.not_(reduce(b.or_, (inside for _, inside in places)))):
                self._stop(b, OUTSIDE + self._site(watch, roots[0]), [places[0][0]])
                b.ret()
        for root, (offset, inside) in zip(roots, places, strict=True):
            # Some drivers load for threads that have stopped, so each address must be a real one.
            offset = b.select(inside, offset, 0)
            with contextlib.nullcontext() if certain and len(roots) == 1 else b.when(inside):
                if root in self.plan.cells:
                    self._shared(b, watch, root, offset, size, args[3:])
                else:
                    self._shadowed(b, watch, root, offset, size)

    def _locate(self, b: Builder, root: Root, pointer: Value, size: Value) -> tuple[Value, Value]:
        """The offset of an access within `root`, and whether it lies inside."""
        if isinstance(root, Object):
            start = b.emit("ptrtoint", I64, root)
            dynamic = ("dynamic_shared_size", 0)
            room = b.emit("id", I32, attr=dynamic) if root.size is None else Const(I32, root.size)
        else:
            start, room = self._of_region("start", root), self._of_region("size", root)
        offset, room = b.sub(b.emit("ptrtoint", I64, pointer), start), b.resize(room, I64)
        return offset, b.and_(b.icmp("ule", size, room), b.icmp("ule", offset, b.sub(room, size)))

    def _shadowed(self, b: Builder, watch: Instr, root: Root, offset: Value, size: Value) -> None:
        extent, by_mark = self.plan.extents[watch], root in self.marked
        mark = b.get(self.generations[root]) if by_mark else Const(I32, -1)
        guard: contextlib.AbstractContextManager[None] = contextlib.nullcontext()
        if isinstance(root, Param):
            exists = b.icmp("ne", shadow := self._of_region("shadow", root), 0)
            shadow, offset = b.select(exists, shadow, self.record), b.select(exists, offset, 0)
            guard = b.when(exists)
        else:
            shadow = b.add(self.record, self.plan.shadows[root])
        with guard:
            # An update leaves the shadow alone, or only the first thread to come would be found.
            if kind_of(watch) in READING:
                note, site = b.add(self.record, self.plan.notes[root]), self._site(watch, root)
                where = note, self.flag, Const(I32, site)
                _call(b, shadows.reading(extent, by_mark), shadow, offset, size, mark, *where)
            else:
                _call(b, shadows.writing(extent), shadow, offset, size, mark)

    def _at_cell(self, b: Builder, watch: Instr, number: Value) -> list[Value]:
        """The arguments that the routines of `races` start with."""
        format, sites = self.plan.format, self.plan.shared_sites
        site = AccessSite(kind_of(watch), watch.stack)
        index = Const(I32, sites.index(site) if site in sites else 0)
        cell = b.add(
            self.cells, b.resize(b.mul(number, format.cell_words * format.word.bytes), I64)
        )
        return [cell, self.flag, b.add(self.record, self.plan.recent), number, self.thread, index]

    def _shared(
        self, b: Builder, watch: Instr, root: Root, offset: Value, size: Value, written: list[Value]
    ) -> None:
        format, cells, kind = self.plan.format, self.plan.cells[root], kind_of(watch)
        first = b.add(b.udiv(b.resize(offset, I32), cells.granule), cells.first)
        count, now = b.udiv(b.resize(size, I32), cells.granule), self.clocks.now(b)
        several = count != Const(I32, 1)
        if kind in READING:
            routine = races.requiring_written(format, several)
            _call(b, routine, *self._at_cell(b, watch, first), count, *now)

        def visit(n: Value) -> None:
            value = written
            if watch.attr[0] == "copy":
                at = b.emit("ptradd", PTR, written[0], b.resize(b.mul(n, cells.granule), I64))
                value = [b.emit("load", integer(8 * cells.granule), at, attr=Access(1))]
            place = self._at_cell(b, watch, b.add(first, n))
            _call(b, races.accessing(format, kind), *place, _digest(b, value), *now)

        if not several:
            visit(Const(I32, 0))
            return
        done = b.variable(Const(I32, 0))
        with b.loop() as leave_if:
            leave_if(b.icmp("uge", n := b.get(done), count))
            b.set(done, b.add(n, 1))
            visit(n)


def _digest(b: Builder, values: list[Value]) -> Value:
    """One word that depends on all the bits of `values`."""
    digest: Value = Const(I32, 0)
    for value in (value for value in values if value.type is not PTR):
        bits = b.bitcast(value, integer(value.type.bits))
        for shift in range(0, value.type.bits, 32):
            digest = b.add(b.mul(digest, 0x01000193), b.resize(b.lshr(bits, shift), I32))
    return b.xor(digest, b.lshr(digest, 16))

"""Writes a function's statements as structured SPIR-V."""

from __future__ import annotations

from nv_compiler.back import arithmetic, memory, threads
from nv_compiler.back.arguments import Arguments
from nv_compiler.back.cells import Cells
from nv_compiler.back.emitter import Emitter
from nv_compiler.back.module import Module, encode
from nv_compiler.back.opcodes import LoopControl, Storage
from nv_compiler.back.structure import If, Repeat, Statement, count_breaks, structure
from nv_compiler.ir.nodes import Const, Function, Instr, Param, Value, Variable
from nv_compiler.ir.operations import ROLLED, UNROLLED
from nv_compiler.ir.types import BOOL, VOID

_LOOP_HINTS = {ROLLED: LoopControl.DONT_UNROLL, UNROLLED: LoopControl.UNROLL}

_WRITERS = {**arithmetic.WRITERS, **memory.WRITERS, **threads.WRITERS}


class FunctionWriter:
    def __init__(
        self, module: Module, function: Function, ids: dict[Function, int], arguments: Arguments
    ) -> None:
        self.module, self.function = module, function
        self.function_ids, self.arguments = ids, arguments
        self.e = Emitter(module)
        self.ids: dict[Value, int] = {}
        self.slots: dict[Variable | Value, int] = {}
        self.read: set[Variable] = set()
        #: The values that are used where their definition does not dominate.
        self.spilled: set[Value] = set()
        self.in_scope: set[Value] = set()
        self.loop_ends: list[int] = []
        self.has_loops = False
        #: Variables in memory, for a slow driver. What leaves a loop is then never forgotten.
        self.cells: Cells | None = None

    def write(self) -> None:
        module, function, e = self.module, self.function, self.e
        statements = structure(function)
        self._survey(statements)

        result, types = module.type(function.result), [module.type(p.type) for p in function.params]
        signature = module.declare_type("TypeFunction", result, *types)
        if not module.features.through_metal:  # There, "kernel" and "sin" are taken.
            module.name(self.function_ids[function], function.name)
        encode(module.code, "Function", result, self.function_ids[function], 0, signature)
        for param, type in zip(function.params, types, strict=True):
            self.ids[param] = module.new_id()
            encode(module.code, "FunctionParameter", type, self.ids[param])
        encode(module.code, "Label", module.new_id())
        for param in arguments_of(function):
            self.ids[param] = self.arguments.load(e, param)
        if self.has_loops and module.features.slow_phis:
            own = [v.type for v in self.read if not v.is_global] + [v.type for v in self.spilled]
            # In an order that is the same in each process, since new types are given ids.
            self.cells = Cells(e, map(module.type, sorted(own, key=str)))
        if self._statements(statements):
            e.do("Unreachable")
        module.code += e.variables + e.words
        encode(module.code, "FunctionEnd")

    def _survey(self, statements: list[Statement]) -> None:
        for statement in statements:
            if isinstance(statement, Instr):
                self._note_uses(statement.args)
                self.in_scope.add(statement)
                if statement.op == "get":
                    self.read.add(statement.attr)
            elif isinstance(statement, If):
                self._note_uses([statement.condition])
                self._survey(statement.yes)
                self._survey(statement.no)
            elif isinstance(statement, Repeat):
                self.has_loops = True
                self._survey(statement.body)
        self._close_scope(statements)

    def _note_uses(self, values: list[Value]) -> None:
        self.spilled.update(v for v in values if isinstance(v, Instr) and v not in self.in_scope)

    def _close_scope(self, statements: list[Statement]) -> None:
        self.in_scope.difference_update(s for s in statements if isinstance(s, Instr))

    def _slot(self, holder: Variable | Value) -> int:
        module, type = self.module, self.module.type(holder.type)
        if isinstance(holder, Variable) and holder.is_global:
            return module.variable(
                holder, Storage.PRIVATE, type, module.constant(Const(holder.type, 0))
            )
        if self.cells:
            return self.cells.pointer(holder, type)
        if holder not in self.slots:
            self.slots[holder] = self.e.variable(type)
        return self.slots[holder]

    def _id(self, value: Value) -> int:
        if isinstance(value, Const):
            return self.module.constant(value)
        if isinstance(value, Instr) and value not in self.in_scope:
            return self.e.value("Load", self.module.type(value.type), self._slot(value))
        return self.ids[value]

    def _statements(self, statements: list[Statement]) -> bool:
        """Tells whether the last block is still open."""
        is_open = True
        for statement in statements:
            if isinstance(statement, Instr):
                is_open = self._instruction(statement)
            elif isinstance(statement, If) and self.cells:
                # With both arms open at once, SwiftShader holds a register for each arm of a tree.
                self._if(If(statement.condition, statement.yes, []))
                self._if(If(statement.condition, [], statement.no))
            elif isinstance(statement, If):
                self._if(statement)
            elif isinstance(statement, Repeat):
                self._repeat(statement)
            else:
                self.e.do("Branch", self.loop_ends[-1])
                is_open = False
        self._close_scope(statements)
        return is_open

    def _is_dead(self, statement: Statement) -> bool:
        if not isinstance(statement, Instr) or statement.op != "set":
            return False
        return statement.attr not in self.read and not statement.attr.is_global

    def _instruction(self, instr: Instr) -> bool:
        if self._is_dead(instr):
            return True
        e, op = self.e, instr.op
        type, args = self.module.type(instr.type), [self._id(arg) for arg in instr.args]
        if op == "ret":
            e.do("ReturnValue" if args else "Return", *args)
            return False
        if op == "get":
            result = e.value("Load", type, self._slot(instr.attr))
        elif op == "set":
            result = e.do("Store", self._slot(instr.attr), *args)
        elif op == "call":
            result = e.value("FunctionCall", type, self.function_ids[instr.attr], *args)
            if self.module.features.through_metal and instr.type is not VOID:
                # SPIRV-Cross would write the call where its result is used, and forgets by then
                # which loads went into its arguments.
                result = e.pinned(type, result)
        else:
            result = _WRITERS[op](e, instr, type, args)
        self.ids[instr] = result
        self.in_scope.add(instr)
        if instr in self.spilled:
            e.do("Store", self._slot(instr), result)
        return True

    def _if(self, statement: If) -> None:
        e, end = self.e, self.module.new_id()
        arms = (statement.yes, statement.no)
        labels = [end if all(map(self._is_dead, arm)) else self.module.new_id() for arm in arms]
        if labels == [end, end]:
            return
        condition = self._id(statement.condition)
        e.do("SelectionMerge", end, 0)
        e.do("BranchConditional", condition, *labels)
        for label, arm in zip(labels, arms, strict=True):
            if label != end:
                e.do("Label", label)
                if self._statements(arm):
                    e.do("Branch", end)
        e.do("Label", end)

    def _repeat(self, statement: Repeat) -> None:
        e = self.e
        header, body, again, end = (self.module.new_id() for _ in range(4))
        e.do("Branch", header)
        e.do("Label", header)
        hints = (control for flag, control in _LOOP_HINTS.items() if flag in statement.flags)
        e.do("LoopMerge", end, again, next(hints, LoopControl.NONE))
        e.do("Branch", body)
        e.do("Label", body)
        # LLVM leaves endless loops in dead branches, and Mali's compiler can fail after one.
        is_endless = not count_breaks(statement.body)
        if is_endless or (self.module.features.forgets_loads and not self.cells):
            self._idle_exit(end)
        self.loop_ends.append(end)
        is_open = self._statements(statement.body)
        if statement.is_once:
            # If Mesa saw that, it would nest what follows each break, too deep for lavapipe.
            e.do("BranchConditional", self._never(again), again, end)
        elif is_open:
            e.do("Branch", again)
        self.loop_ends.pop()
        e.do("Label", again)
        e.do("Branch", header)
        e.do("Label", end)

    def _idle_exit(self, end: int) -> None:
        """An exit that is never taken, so that nothing leaves the loop but through a phi."""
        never, rest = self._never(end), self.module.new_id()
        self.e.do("BranchConditional", never, end, rest)
        self.e.do("Label", rest)

    def _never(self, label: int) -> int:
        """A false condition that a driver cannot settle, not even by one for another `label`."""
        groups, module = threads.group_count(self.e), self.module
        return self.e.value("IEqual", module.type(BOOL), groups, module.word(2**31 + label))


def arguments_of(function: Function) -> list[Param]:
    """The kernel's arguments that `function` reads."""
    used = dict.fromkeys(a for instr in function for a in instr.args if isinstance(a, Param))
    return [param for param in used if param not in function.params]

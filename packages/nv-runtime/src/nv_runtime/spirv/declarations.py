"""The tables that a module's declarations fill: names, decorations, types and constants."""

from __future__ import annotations

import enum
import operator
import struct
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from nv_runtime.errors import ArgumentError, ModuleError
from nv_runtime.spirv import layout
from nv_runtime.spirv.layout import Member, Scalar, Type
from nv_runtime.spirv.values import convert
from nv_runtime.spirv.words import Instruction, Op, string

Operands = Sequence[int]


class Decoration(enum.IntEnum):
    SpecId = 1
    Block = 2
    BufferBlock = 3
    RowMajor = 4
    ArrayStride = 6
    MatrixStride = 7
    BuiltIn = 11
    NonWritable = 24
    Binding = 33
    DescriptorSet = 34
    Offset = 35


@dataclass(frozen=True)
class Constant:
    """A specialization constant."""

    id: int
    #: Its name in the source, or ``_`` and its id.
    name: str
    dtype: np.dtype
    value: bool | int | float
    #: Whether `value` was given, and is not the module's default.
    specialized: bool = False


_FLOAT_MODES = {4459: "DenormPreserve", 4461: "SignedZeroInfNanPreserve", 4462: "RoundingModeRTE"}
_ADDRESS = Scalar(8, np.dtype(np.uint64))

#: What ``OpSpecConstantOp`` does to the operands that sizes are made of, which are not negative.
_FOLDS: dict[int, Callable[..., Any]] = {
    81: operator.getitem,
    113: int,
    114: int,
    128: operator.add,
    130: operator.sub,
    132: operator.mul,
    134: operator.floordiv,
    135: operator.floordiv,
    137: operator.mod,
    139: operator.mod,
    169: lambda condition, a, b: a if condition else b,
    170: operator.eq,
    171: operator.ne,
    **dict.fromkeys((172, 173), operator.gt),
    **dict.fromkeys((174, 175), operator.ge),
    **dict.fromkeys((176, 177), operator.lt),
    **dict.fromkeys((178, 179), operator.le),
    **dict.fromkeys((194, 195), operator.rshift),
    196: lambda value, count: value << min(count, 64),
    197: operator.or_,
    198: operator.xor,
    199: operator.and_,
}
_COMPOSITE_EXTRACT = 81


class Declarations:
    """One pass over the declarations, with the specialization constants that were `chosen`."""

    def __init__(self, instructions: list[Instruction], chosen: Mapping[Any, Any]) -> None:
        self.capabilities: set[int] = set()
        self.extensions: set[str] = set()
        self.has_memory_model = False
        #: (execution model, function, name, interface)
        self.entry_points: list[tuple[int, int, str, Operands]] = []
        #: (function, mode) -> operands
        self.modes: dict[tuple[int, int], Operands] = {}
        #: (mode, width) for the modes that are set for each width of float.
        self.float_modes: set[tuple[str, int]] = set()
        #: Keyed by an id, or by a structure's id and a member's position.
        self.names: dict[Any, str] = {}
        self.decorations: dict[Any, dict[int, int]] = defaultdict(dict)
        self.types: dict[int, Type] = defaultdict(Type)
        self.values: dict[int, Any] = {}
        self.constants: dict[int, Constant] = {}
        #: id -> (storage class, type)
        self.variables: dict[int, tuple[int, Type]] = {}
        self._pointees: dict[int, Type] = defaultdict(Type)
        self._chosen = chosen
        self._constant_names: dict[int, str] = {}
        for opcode, operands in instructions:
            if reader := _READERS.get(opcode):
                least, read = reader
                if len(operands) < least:
                    raise ModuleError(
                        f"the module is damaged: an Op{Op(opcode).name} is too short."
                    )
                read(self, operands)
        self._refuse_unknown_choices()

    def _refuse_unknown_choices(self) -> None:
        known = {key for item in self.constants.values() for key in (item.id, item.name)}
        for key in self._chosen:
            if key not in known:
                listed = ", ".join(f"{c.id}: {c.name}" for c in self.constants.values()) or "none"
                raise ArgumentError(
                    f"the module has no specialization constant {key!r}; it has {listed}."
                )

    def _capability(self, operands: Operands) -> None:
        self.capabilities.add(operands[0])

    def _extension(self, operands: Operands) -> None:
        self.extensions.add(string(operands)[0])

    def _memory_model(self, operands: Operands) -> None:
        self.has_memory_model = True

    def _entry_point(self, operands: Operands) -> None:
        self.entry_points.append((operands[0], operands[1], *string(operands[2:])))

    def _mode(self, operands: Operands) -> None:
        self.modes[operands[0], operands[1]] = operands[2:]
        if operands[1] in _FLOAT_MODES:
            self.float_modes.add((_FLOAT_MODES[operands[1]], operands[-1]))

    def _name(self, operands: Operands) -> None:
        self.names[operands[0]] = string(operands[1:])[0]

    def _member_name(self, operands: Operands) -> None:
        self.names[operands[0], operands[1]] = string(operands[2:])[0]

    def _decorate(self, operands: Operands) -> None:
        self.decorations[operands[0]][operands[1]] = operands[-1]
        # Several constants may share an id, as a workgroup size's does, and only one be named.
        if operands[1] == Decoration.SpecId and self.names.get(operands[0]):
            self._constant_names[operands[-1]] = self.names[operands[0]]

    def _member_decorate(self, operands: Operands) -> None:
        self.decorations[operands[0], operands[1]][operands[2]] = operands[-1]

    def _bool(self, operands: Operands) -> None:
        self.types[operands[0]] = Scalar(4, np.dtype(bool))

    def _number(self, id: int, kind: str, width: int) -> None:
        if width not in (16, 32, 64) and (width != 8 or kind == "f"):
            raise ModuleError(f"the module declares a number of {width} bits.")
        self.types[id] = Scalar(width // 8, np.dtype(f"<{kind}{width // 8}"))

    def _int(self, operands: Operands) -> None:
        self._number(operands[0], "i" if operands[2] else "u", operands[1])

    def _float(self, operands: Operands) -> None:
        self._number(operands[0], "f", operands[1])

    def _vector(self, operands: Operands) -> None:
        self.types[operands[0]] = layout.array(self.types[operands[1]], operands[2])

    def _matrix(self, operands: Operands) -> None:
        self.types[operands[0]] = layout.array(self.types[operands[1]], operands[2], is_matrix=True)

    def _array(self, operands: Operands) -> None:
        length = self.count(operands[2], "an array's length") if len(operands) > 2 else 0
        stride = self.decorations[operands[0]].get(Decoration.ArrayStride, 0)
        self.types[operands[0]] = layout.array(self.types[operands[1]], length, stride)

    def _struct(self, operands: Operands) -> None:
        members: list[Member] = []
        end = 0
        for position, id in enumerate(operands[1:]):
            marks, type = self.decorations[operands[0], position], self.types[id]
            if stride := marks.get(Decoration.MatrixStride):
                type = layout.with_matrix_layout(type, stride, Decoration.RowMajor in marks)
            name = self.names.get((operands[0], position)) or f"_{position}"
            offset = marks.get(Decoration.Offset, end)
            members.append(Member(name, offset, type, Decoration.NonWritable in marks))
            end = offset + type.nbytes
        self.types[operands[0]] = layout.structure(operands[0], members)

    def _pointer(self, operands: Operands) -> None:
        self.types[operands[0]] = _ADDRESS
        if len(operands) > 2:
            self._pointees[operands[0]] = self.types[operands[2]]

    def _variable(self, operands: Operands) -> None:
        self.variables[operands[1]] = (operands[2], self._pointees[operands[0]])

    def _true(self, operands: Operands) -> None:
        self._define(operands[1], np.dtype(bool), True)

    def _false(self, operands: Operands) -> None:
        self._define(operands[1], np.dtype(bool), False)

    def _constant(self, operands: Operands) -> None:
        type = self.types[operands[0]]
        data = struct.pack(f"<{len(operands) - 2}I", *operands[2:])
        if not isinstance(type, Scalar) or type.dtype is None or len(data) < type.nbytes:
            raise ModuleError("the module is damaged: a constant does not match its type.")
        self._define(operands[1], type.dtype, np.frombuffer(data, type.dtype, 1).item())

    def _define(self, id: int, dtype: np.dtype, value: Any) -> None:
        number = self.decorations[id].get(Decoration.SpecId)
        if number is not None:
            name = self._constant_names.get(number, f"_{number}")
            given = [self._chosen[key] for key in (number, name) if key in self._chosen]
            if given:
                value = convert(name, dtype, given[0]).item()
            self.constants[number] = Constant(number, name, dtype, value, bool(given))
        self.values[id] = value

    def _composite(self, operands: Operands) -> None:
        self.values[operands[1]] = tuple(self.values.get(id) for id in operands[2:])

    def _fold(self, operands: Operands) -> None:
        inputs = [self.values.get(id) for id in operands[3:]]
        if operands[2] == _COMPOSITE_EXTRACT:
            inputs[1:] = operands[4:]
        elif not all(isinstance(value, int) and 0 <= value < 2**64 for value in inputs):
            return
        # What cannot be worked out stays unknown, which matters only if a size rests on it.
        try:
            self.values[operands[1]] = _FOLDS[operands[2]](*inputs)
        except (LookupError, TypeError, ZeroDivisionError):
            return

    def count(self, id: int, what: str) -> int | None:
        """The value of a constant that must be positive, or None if it is not known."""
        value = self.values.get(id)
        if not isinstance(value, int):
            return None
        if value < 1:
            kind = ArgumentError if self._chosen else ModuleError
            raise kind(f"{what} comes to {value} in the module, and must be at least 1.")
        return value


#: For each instruction, the fewest operands that it can have and its reader.
_READERS: dict[int, tuple[int, Callable[[Declarations, Operands], None]]] = {
    Op.Capability: (1, Declarations._capability),
    Op.Extension: (1, Declarations._extension),
    Op.MemoryModel: (2, Declarations._memory_model),
    Op.EntryPoint: (3, Declarations._entry_point),
    Op.ExecutionMode: (2, Declarations._mode),
    Op.ExecutionModeId: (2, Declarations._mode),
    Op.Name: (2, Declarations._name),
    Op.MemberName: (3, Declarations._member_name),
    Op.Decorate: (2, Declarations._decorate),
    Op.MemberDecorate: (3, Declarations._member_decorate),
    Op.TypeBool: (1, Declarations._bool),
    Op.TypeInt: (3, Declarations._int),
    Op.TypeFloat: (2, Declarations._float),
    Op.TypeVector: (3, Declarations._vector),
    Op.TypeMatrix: (3, Declarations._matrix),
    Op.TypeArray: (3, Declarations._array),
    Op.TypeRuntimeArray: (2, Declarations._array),
    Op.TypeStruct: (1, Declarations._struct),
    Op.TypePointer: (3, Declarations._pointer),
    Op.TypeForwardPointer: (2, Declarations._pointer),
    Op.Variable: (3, Declarations._variable),
    Op.ConstantTrue: (2, Declarations._true),
    Op.SpecConstantTrue: (2, Declarations._true),
    Op.ConstantFalse: (2, Declarations._false),
    Op.SpecConstantFalse: (2, Declarations._false),
    Op.Constant: (3, Declarations._constant),
    Op.SpecConstant: (3, Declarations._constant),
    Op.ConstantComposite: (2, Declarations._composite),
    Op.SpecConstantComposite: (2, Declarations._composite),
    Op.SpecConstantOp: (4, Declarations._fold),
}

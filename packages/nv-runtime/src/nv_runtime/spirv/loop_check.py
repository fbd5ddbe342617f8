"""Making a module tell when the driver has ended its loops early.

Older lavapipe gives a shader 65,535 iterations in all, after which every loop ends after one pass.
So a new entry point calls the old one, and then sees whether a loop can still run twice.
"""

from __future__ import annotations

import itertools
import struct

from nv_runtime.spirv.words import GL_COMPUTE, HEADER_WORDS, Instruction, Op, split, string

_ADDRESSES_CAPABILITY, _ADDRESSING_MODEL, _BY_ADDRESS = 5347, 5348, 5349
_EXTENSION = struct.unpack("<8I", b"SPV_KHR_physical_storage_buffer\0")
_ALIGNED = (2, 4)


class _Writer:
    def __init__(self, declarations: list[Instruction], bound: int) -> None:
        self.declarations = declarations
        self.ids = itertools.count(bound)

    def type(self, opcode: Op, *operands: int) -> int:
        """The id of a type. SPIR-V forbids declaring a plain one twice."""
        for item in self.declarations:
            if item.opcode == opcode and item.operands and tuple(item.operands[1:]) == operands:
                return item.operands[0]
        self.declarations.append(Instruction(opcode, (id := next(self.ids), *operands)))
        return id

    def constant(self, opcode: Op, type: int, *operands: int) -> int:
        self.declarations.append(Instruction(opcode, (type, id := next(self.ids), *operands)))
        return id


def with_loop_check(spirv: bytes, entry: str, address: int) -> bytes:
    """The module, made to store 1 at `address` if loops were cut. The next word must hold 0."""
    declarations = split(spirv).declarations
    code = spirv[4 * (HEADER_WORDS + sum(1 + len(item.operands) for item in declarations)) :]
    header = list(struct.unpack_from(f"<{HEADER_WORDS}I", spirv))
    writer = _Writer(declarations, header[3])
    old = next(
        operands[1]
        for opcode, operands in declarations
        if opcode == Op.EntryPoint
        and operands[0] == GL_COMPUTE
        and string(operands[2:])[0] == entry
    )
    new = next(writer.ids)
    wrapper = _wrapper(writer, new, old, address)

    head = [Instruction(Op.Capability, (_ADDRESSES_CAPABILITY,))]
    for opcode, operands in declarations:
        if opcode == Op.MemoryModel:
            operands = (_ADDRESSING_MODEL, operands[1])
        elif opcode == Op.EntryPoint and operands[1] == old:
            operands = (operands[0], new, *operands[2:])
        elif opcode in (Op.ExecutionMode, Op.ExecutionModeId) and operands[0] == old:
            operands = (new, *operands[1:])
        head.append(Instruction(opcode, operands))
    capabilities = sum(item.opcode == Op.Capability for item in head)
    head.insert(capabilities, Instruction(Op.Extension, _EXTENSION))
    header[3] = next(writer.ids)
    return struct.pack(f"<{HEADER_WORDS}I", *header) + _encode(head) + code + _encode(wrapper)


def _wrapper(writer: _Writer, new: int, old: int, address: int) -> list[Instruction]:
    void, truth = writer.type(Op.TypeVoid), writer.type(Op.TypeBool)
    word = writer.type(Op.TypeInt, 32, 0)
    pair, pointer = (
        writer.type(Op.TypeVector, word, 2),
        writer.type(Op.TypePointer, _BY_ADDRESS, word),
    )

    def number(value: int) -> int:
        return writer.constant(Op.Constant, word, value)

    def halves(value: int) -> int:
        low, high = number(value & 0xFFFFFFFF), number(value >> 32)
        return writer.constant(Op.ConstantComposite, pair, low, high)

    start, loop, body, after, report, end = itertools.islice(writer.ids, 6)
    called, source, zero, passes, done, power = itertools.islice(writer.ids, 6)
    more, counted, tripled, spent, flag = itertools.islice(writer.ids, 5)
    # The driver must not be able to tell that there are 2 passes, nor that they leave 9.
    instructions = [
        (Op.Function, void, new, 0, writer.type(Op.TypeFunction, void)),
        (Op.Label, start),
        (Op.FunctionCall, void, called, old),
        (Op.Bitcast, pointer, source, halves(address + 4)),
        (Op.Load, word, zero, source, *_ALIGNED),
        (Op.IAdd, word, passes, zero, number(2)),
        (Op.Branch, loop),
        (Op.Label, loop),
        (Op.Phi, word, done, number(0), start, counted, body),
        (Op.Phi, word, power, number(1), start, tripled, body),
        (Op.ULessThan, truth, more, done, passes),
        (Op.LoopMerge, after, body, 0),
        (Op.BranchConditional, more, body, after),
        (Op.Label, body),
        (Op.IAdd, word, counted, done, number(1)),
        (Op.IMul, word, tripled, power, number(3)),
        (Op.Branch, loop),
        (Op.Label, after),
        (Op.ULessThan, truth, spent, power, number(9)),
        (Op.SelectionMerge, end, 0),
        (Op.BranchConditional, spent, report, end),
        (Op.Label, report),
        (Op.Bitcast, pointer, flag, halves(address)),
        (Op.Store, flag, number(1), *_ALIGNED),
        (Op.Branch, end),
        (Op.Label, end),
        (Op.Return,),
        (Op.FunctionEnd,),
    ]
    return [Instruction(item[0], item[1:]) for item in instructions]


def _encode(instructions: list[Instruction]) -> bytes:
    words = [w for op, operands in instructions for w in (len(operands) + 1 << 16 | op, *operands)]
    return struct.pack(f"<{len(words)}I", *words)

"""Writes the operations that only compute."""

from __future__ import annotations

from collections.abc import Callable

from nv_compiler.back.emitter import Emitter
from nv_compiler.back.opcodes import Decoration, Storage
from nv_compiler.ir.nodes import Instr
from nv_compiler.ir.operations import NATIVE
from nv_compiler.ir.types import BOOL, F16, I32, I64, Matrix, Type

Writer = Callable[[Emitter, Instr, int, list[int]], int]

_PLAIN = {
    "add": "IAdd", "sub": "ISub", "mul": "IMul", "udiv": "UDiv", "sdiv": "SDiv", "urem": "UMod",
    "shl": "ShiftLeftLogical", "lshr": "ShiftRightLogical", "ashr": "ShiftRightArithmetic",
    "and": "BitwiseAnd", "or": "BitwiseOr", "xor": "BitwiseXor",
    "ctpop": "BitCount", "bitreverse": "BitReverse", "select": "Select", "bitcast": "Bitcast",
    "trunc": "UConvert", "zext": "UConvert", "sext": "SConvert",
    "fptrunc": "FConvert", "fpext": "FConvert",
    "fptosi": "ConvertFToS", "fptoui": "ConvertFToU",
    "sitofp": "ConvertSToF", "uitofp": "ConvertUToF",
}  # fmt: skip
_LOGICAL = {"and": "LogicalAnd", "or": "LogicalOr", "xor": "LogicalNotEqual", "select": "Select"}
_FLOAT = {"fadd": "FAdd", "fsub": "FSub", "fmul": "FMul", "fneg": "FNegate"}
_EXTENDED = {
    "rint": "RoundEven", "ftrunc": "Trunc", "fabs": "FAbs", "floor": "Floor", "ceil": "Ceil",
    "umin": "UMin", "smin": "SMin", "umax": "UMax", "smax": "SMax",
}  # fmt: skip
_RELATIONS = {
    "eq": "Equal", "ne": "NotEqual", "lt": "LessThan", "le": "LessThanEqual",
    "gt": "GreaterThan", "ge": "GreaterThanEqual",
}  # fmt: skip


def _plain(e: Emitter, instr: Instr, type: int, args: list[int]) -> int:
    return e.value((_LOGICAL if instr.type is BOOL else _PLAIN)[instr.op], type, *args)


def _in_order(e: Emitter, instr: Instr, result: int) -> int:
    features = e.module.features
    if "reassoc" in instr.flags:
        return result
    if features.through_metal and 32 in features.preserve_specials:
        # SPIRV-Cross makes an unoptimised call of a decorated operation, and loses -0 in it. That
        # float mode turns Metal's fast math off, and it then fuses only within one statement.
        return e.pinned(e.module.type(instr.type), result) if instr.op == "fmul" else result
    # Without this decoration a driver may fuse and reassociate as it likes.
    e.module.decorate(result, Decoration.NO_CONTRACTION)
    return result


def _float(e: Emitter, instr: Instr, type: int, args: list[int]) -> int:
    return _in_order(e, instr, e.value(_FLOAT[instr.op], type, *args))


def _native(e: Emitter, instr: Instr, type: int, args: list[int]) -> int:
    if instr.attr == "div":
        return _in_order(e, instr, e.value("FDiv", type, *args))
    result = e.extended(NATIVE[instr.attr], type, *args)
    return _in_order(e, instr, result) if instr.attr == "fma" else result


def _compare_integers(e: Emitter, instr: Instr, type: int, args: list[int]) -> int:
    return e.value((instr.attr[:-2].upper() or "I") + _RELATIONS[instr.attr[-2:]], type, *args)


def _compare_floats(e: Emitter, instr: Instr, type: int, args: list[int]) -> int:
    if instr.attr in ("ord", "uno"):
        either = e.value("LogicalOr", type, *(e.value("IsNan", type, x) for x in args))
        return either if instr.attr == "uno" else e.value("LogicalNot", type, either)
    order = "FOrd" if instr.attr[0] == "o" else "FUnord"
    return e.value(order + _RELATIONS[instr.attr[1:]], type, *args)


def _count_zeros(e: Emitter, instr: Instr, type: int, args: list[int]) -> int:
    # Both searches give -1 where no bit is set.
    if instr.op == "ctlz":
        return e.value("ISub", type, e.module.word(31), e.extended("FindUMsb", type, *args))
    lowest = e.extended("FindILsb", type, *args)
    return e.extended("UMin", type, lowest, e.module.word(32))


def _upper_product(e: Emitter, instr: Instr, type: int, args: list[int]) -> int:
    module = e.module
    if module.features.through_metal and module.features.int64 and instr.type is I32:
        # SPIRV-Cross makes an unoptimised call of the extended product.
        wide, widen = module.type(I64), instr.op[0].upper() + "Convert"
        product = e.value("IMul", wide, *(e.value(widen, wide, x) for x in args))
        return e.value(
            "UConvert", type, e.value("ShiftRightLogical", wide, product, module.word(32))
        )
    both = module.declare_type("TypeStruct", type, type)
    product = e.value(instr.op[0].upper() + "MulExtended", both, *args)
    return e.value("CompositeExtract", type, product, 1)


def _half(e: Emitter, instr: Instr, type: int, args: list[int]) -> int:
    (whole,) = args
    if not e.module.is_pair(instr.args[0].type):
        whole = e.value("Bitcast", e.module.words(2), whole)
    return e.value("CompositeExtract", type, whole, int(instr.op == "high"))


def _join(e: Emitter, instr: Instr, type: int, args: list[int]) -> int:
    pair = e.value("CompositeConstruct", e.module.words(2), *args)
    return pair if e.module.is_pair(instr.type) else e.value("Bitcast", type, pair)


def _signed_word(e: Emitter, whole: Type) -> int | None:
    """The type of the elements of `whole`, if that is not the one which the IR gives them."""
    signed = isinstance(whole, Matrix) and whole.element == "i32"
    return e.module.declare_type("TypeInt", 32, 1) if signed else None


def _pack(e: Emitter, instr: Instr, type: int, args: list[int]) -> int:
    if not isinstance(instr.type, Matrix):
        return e.value("CompositeConstruct", type, *args)
    if signed := _signed_word(e, instr.type):
        args = [e.value("Bitcast", signed, arg) for arg in args]
    # A matrix is constructed from one value, which fills it.
    whole = e.value("CompositeConstruct", type, args[0])
    for index, element in enumerate(args[1:], 1):
        if element != args[0]:
            whole = e.value("CompositeInsert", type, element, whole, index)
    return whole


def _unpack(e: Emitter, instr: Instr, type: int, args: list[int]) -> int:
    signed = _signed_word(e, instr.args[0].type)
    element = e.value("CompositeExtract", signed or type, *args, instr.attr)
    return e.value("Bitcast", type, element) if signed else element


def _as_half(e: Emitter, instr: Instr, type: int, args: list[int]) -> int:
    pair = e.value("Bitcast", e.module.declare_type("TypeVector", type, 2), *args)
    return e.value("CompositeExtract", type, pair, 0)


def _half_bits(e: Emitter, instr: Instr, type: int, args: list[int]) -> int:
    pair = e.module.declare_type("TypeVector", e.module.type(F16), 2)
    zero = e.module.declare("Constant", e.module.type(F16), 0)
    return e.value("Bitcast", type, e.value("CompositeConstruct", pair, *args, zero))


def _look_up(e: Emitter, instr: Instr, type: int, args: list[int]) -> int:
    module = e.module
    array = module.declare_type("TypeArray", type, module.word(len(instr.attr)))
    entries = module.declare("ConstantComposite", array, *map(module.constant, instr.attr))
    table = module.variable("table", Storage.PRIVATE, array, entries)
    assert instr.args[0].type is I32
    return e.value("Load", type, e.element(Storage.PRIVATE, type, table, args[0]))


WRITERS: dict[str, Writer] = {
    **dict.fromkeys(_PLAIN, _plain),
    **dict.fromkeys(_FLOAT, _float),
    **dict.fromkeys(_EXTENDED, lambda e, i, type, args: e.extended(_EXTENDED[i.op], type, *args)),
    **dict.fromkeys(("ctlz", "cttz"), _count_zeros),
    **dict.fromkeys(("umulh", "smulh"), _upper_product),
    **dict.fromkeys(("low", "high"), _half),
    "join": _join,
    "pack": _pack,
    "unpack": _unpack,
    "as_half": _as_half,
    "half_bits": _half_bits,
    "native": _native,
    "icmp": _compare_integers,
    "fcmp": _compare_floats,
    "table": _look_up,
}

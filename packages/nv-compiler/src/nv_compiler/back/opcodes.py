"""The numbers in the SPIR-V specification that the writer uses."""

from enum import IntEnum, IntFlag

#: Each run of consecutive opcodes, by the first one's number.
_RUNS = {
    1: "Undef",
    5: "Name",
    10: "Extension ExtInstImport ExtInst",
    14: "MemoryModel EntryPoint ExecutionMode Capability",
    19: "TypeVoid TypeBool TypeInt TypeFloat TypeVector",
    28: "TypeArray TypeRuntimeArray TypeStruct TypeOpaque TypePointer TypeFunction",
    41: "ConstantTrue ConstantFalse Constant ConstantComposite",
    50: "SpecConstant SpecConstantComposite SpecConstantOp",
    54: "Function FunctionParameter FunctionEnd FunctionCall",
    59: "Variable ImageTexelPointer Load Store",
    65: "AccessChain",
    71: "Decorate MemberDecorate",
    77: "VectorExtractDynamic",
    80: "CompositeConstruct CompositeExtract",
    109: "ConvertFToU ConvertFToS ConvertSToF ConvertUToF UConvert SConvert FConvert",
    120: "ConvertUToPtr",
    124: "Bitcast",
    127: "FNegate IAdd FAdd ISub FSub IMul FMul UDiv SDiv FDiv UMod",
    151: "UMulExtended SMulExtended",
    156: "IsNan",
    164: "LogicalEqual LogicalNotEqual LogicalOr LogicalAnd LogicalNot Select IEqual INotEqual "
    "UGreaterThan SGreaterThan UGreaterThanEqual SGreaterThanEqual ULessThan SLessThan "
    "ULessThanEqual SLessThanEqual FOrdEqual FUnordEqual FOrdNotEqual FUnordNotEqual FOrdLessThan "
    "FUnordLessThan FOrdGreaterThan FUnordGreaterThan FOrdLessThanEqual FUnordLessThanEqual "
    "FOrdGreaterThanEqual FUnordGreaterThanEqual",
    194: "ShiftRightLogical ShiftRightArithmetic ShiftLeftLogical BitwiseOr BitwiseXor BitwiseAnd",
    204: "BitReverse BitCount",
    224: "ControlBarrier MemoryBarrier",
    227: "AtomicLoad AtomicStore AtomicExchange AtomicCompareExchange",
    234: "AtomicIAdd AtomicISub AtomicSMin AtomicUMin AtomicSMax AtomicUMax AtomicAnd AtomicOr "
    "AtomicXor",
    246: "LoopMerge SelectionMerge Label Branch BranchConditional",
    253: "Return ReturnValue Unreachable",
    333: "GroupNonUniformElect GroupNonUniformAll GroupNonUniformAny",
    339: "GroupNonUniformBallot",
    345: "GroupNonUniformShuffle",
    349: "GroupNonUniformIAdd GroupNonUniformFAdd GroupNonUniformIMul GroupNonUniformFMul "
    "GroupNonUniformSMin GroupNonUniformUMin GroupNonUniformFMin GroupNonUniformSMax "
    "GroupNonUniformUMax GroupNonUniformFMax GroupNonUniformBitwiseAnd GroupNonUniformBitwiseOr "
    "GroupNonUniformBitwiseXor",
    6035: "AtomicFAddEXT",
}
OPCODES = {name: first + n for first, run in _RUNS.items() for n, name in enumerate(run.split())}

CAPABILITIES = {
    "Shader": 1,
    "Float64": 10,
    "Int64": 11,
    "Int64Atomics": 12,
    "Int16": 22,
    "Int8": 39,
    "GroupNonUniform": 61,
    "GroupNonUniformVote": 62,
    "GroupNonUniformArithmetic": 63,
    "GroupNonUniformBallot": 64,
    "GroupNonUniformShuffle": 65,
    "StorageBuffer16BitAccess": 4433,
    "StorageBuffer8BitAccess": 4448,
    "DenormPreserve": 4464,
    "SignedZeroInfNanPreserve": 4466,
    "RoundingModeRTE": 4467,
    "VulkanMemoryModel": 5345,
    "VulkanMemoryModelDeviceScope": 5346,
    "PhysicalStorageBufferAddresses": 5347,
    "AtomicFloat32AddEXT": 6033,
    "AtomicFloat64AddEXT": 6034,
}
EXECUTION_MODES = {
    "LocalSize": 17,
    "DenormPreserve": 4459,
    "SignedZeroInfNanPreserve": 4461,
    "RoundingModeRTE": 4462,
    "MaximallyReconvergesKHR": 6023,
}
BUILTINS = {
    "NumWorkgroups": 24,
    "WorkgroupId": 26,
    "LocalInvocationId": 27,
    "LocalInvocationIndex": 29,
    "SubgroupSize": 36,
    "SubgroupLocalInvocationId": 41,
}
SCOPES = {"device": 1, "workgroup": 2, "subgroup": 3}


class Storage(IntEnum):
    INPUT = 1
    WORKGROUP = 4
    PRIVATE = 6
    FUNCTION = 7
    PUSH_CONSTANT = 9
    PHYSICAL = 5349


class Decoration(IntEnum):
    SPEC_ID = 1
    BLOCK = 2
    BUILT_IN = 11
    NON_WRITABLE = 24
    OFFSET = 35
    NO_CONTRACTION = 42


class Semantics(IntFlag):
    ACQUIRE_RELEASE = 0x8
    GLOBAL = 0x40
    SHARED = 0x100


class MemoryAccess(IntFlag):
    VOLATILE = 0x1
    ALIGNED = 0x2
    MAKE_AVAILABLE = 0x8
    MAKE_VISIBLE = 0x10
    NON_PRIVATE = 0x20

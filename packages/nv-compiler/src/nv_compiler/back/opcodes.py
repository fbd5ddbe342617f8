"""SPIR-V's numbers. scripts/generate_opcodes.py writes this file: do not edit it."""

from enum import IntEnum, IntFlag

OPCODES = {
    "Nop": 0, "Undef": 1, "SourceContinued": 2, "Source": 3, "SourceExtension": 4, "Name": 5,
    "MemberName": 6, "String": 7, "Line": 8, "Extension": 10, "ExtInstImport": 11, "ExtInst": 12,
    "MemoryModel": 14, "EntryPoint": 15, "ExecutionMode": 16, "Capability": 17, "TypeVoid": 19,
    "TypeBool": 20, "TypeInt": 21, "TypeFloat": 22, "TypeVector": 23, "TypeMatrix": 24,
    "TypeArray": 28, "TypeRuntimeArray": 29, "TypeStruct": 30, "TypePointer": 32,
    "TypeFunction": 33, "TypeForwardPointer": 39, "ConstantTrue": 41, "ConstantFalse": 42,
    "Constant": 43, "ConstantComposite": 44, "ConstantNull": 46, "SpecConstantTrue": 48,
    "SpecConstantFalse": 49, "SpecConstant": 50, "SpecConstantComposite": 51,
    "SpecConstantOp": 52, "Function": 54, "FunctionParameter": 55, "FunctionEnd": 56,
    "FunctionCall": 57, "Variable": 59, "Load": 61, "Store": 62, "CopyMemory": 63,
    "CopyMemorySized": 64, "AccessChain": 65, "InBoundsAccessChain": 66, "PtrAccessChain": 67,
    "ArrayLength": 68, "Decorate": 71, "MemberDecorate": 72, "DecorationGroup": 73,
    "GroupDecorate": 74, "GroupMemberDecorate": 75, "VectorExtractDynamic": 77,
    "VectorInsertDynamic": 78, "VectorShuffle": 79, "CompositeConstruct": 80,
    "CompositeExtract": 81, "CompositeInsert": 82, "CopyObject": 83, "Transpose": 84,
    "ConvertFToU": 109, "ConvertFToS": 110, "ConvertSToF": 111, "ConvertUToF": 112,
    "UConvert": 113, "SConvert": 114, "FConvert": 115, "QuantizeToF16": 116,
    "ConvertPtrToU": 117, "ConvertUToPtr": 120, "Bitcast": 124, "SNegate": 126, "FNegate": 127,
    "IAdd": 128, "FAdd": 129, "ISub": 130, "FSub": 131, "IMul": 132, "FMul": 133, "UDiv": 134,
    "SDiv": 135, "FDiv": 136, "UMod": 137, "SRem": 138, "SMod": 139, "FRem": 140, "FMod": 141,
    "VectorTimesScalar": 142, "MatrixTimesScalar": 143, "VectorTimesMatrix": 144,
    "MatrixTimesVector": 145, "MatrixTimesMatrix": 146, "OuterProduct": 147, "Dot": 148,
    "IAddCarry": 149, "ISubBorrow": 150, "UMulExtended": 151, "SMulExtended": 152, "Any": 154,
    "All": 155, "IsNan": 156, "IsInf": 157, "LogicalEqual": 164, "LogicalNotEqual": 165,
    "LogicalOr": 166, "LogicalAnd": 167, "LogicalNot": 168, "Select": 169, "IEqual": 170,
    "INotEqual": 171, "UGreaterThan": 172, "SGreaterThan": 173, "UGreaterThanEqual": 174,
    "SGreaterThanEqual": 175, "ULessThan": 176, "SLessThan": 177, "ULessThanEqual": 178,
    "SLessThanEqual": 179, "FOrdEqual": 180, "FUnordEqual": 181, "FOrdNotEqual": 182,
    "FUnordNotEqual": 183, "FOrdLessThan": 184, "FUnordLessThan": 185, "FOrdGreaterThan": 186,
    "FUnordGreaterThan": 187, "FOrdLessThanEqual": 188, "FUnordLessThanEqual": 189,
    "FOrdGreaterThanEqual": 190, "FUnordGreaterThanEqual": 191, "ShiftRightLogical": 194,
    "ShiftRightArithmetic": 195, "ShiftLeftLogical": 196, "BitwiseOr": 197, "BitwiseXor": 198,
    "BitwiseAnd": 199, "Not": 200, "BitFieldInsert": 201, "BitFieldSExtract": 202,
    "BitFieldUExtract": 203, "BitReverse": 204, "BitCount": 205, "DPdx": 207, "DPdy": 208,
    "Fwidth": 209, "DPdxFine": 210, "DPdyFine": 211, "FwidthFine": 212, "DPdxCoarse": 213,
    "DPdyCoarse": 214, "FwidthCoarse": 215, "ControlBarrier": 224, "MemoryBarrier": 225,
    "AtomicLoad": 227, "AtomicStore": 228, "AtomicExchange": 229, "AtomicCompareExchange": 230,
    "AtomicIIncrement": 232, "AtomicIDecrement": 233, "AtomicIAdd": 234, "AtomicISub": 235,
    "AtomicSMin": 236, "AtomicUMin": 237, "AtomicSMax": 238, "AtomicUMax": 239, "AtomicAnd": 240,
    "AtomicOr": 241, "AtomicXor": 242, "Phi": 245, "LoopMerge": 246, "SelectionMerge": 247,
    "Label": 248, "Branch": 249, "BranchConditional": 250, "Switch": 251, "Kill": 252,
    "Return": 253, "ReturnValue": 254, "Unreachable": 255, "NoLine": 317,
    "GetKernelLocalSizeForSubgroupCount": 325, "GetKernelMaxNumSubgroups": 326,
    "ModuleProcessed": 330, "ExecutionModeId": 331, "DecorateId": 332,
    "GroupNonUniformElect": 333, "GroupNonUniformAll": 334, "GroupNonUniformAny": 335,
    "GroupNonUniformAllEqual": 336, "GroupNonUniformBroadcast": 337,
    "GroupNonUniformBroadcastFirst": 338, "GroupNonUniformBallot": 339,
    "GroupNonUniformInverseBallot": 340, "GroupNonUniformBallotBitExtract": 341,
    "GroupNonUniformBallotBitCount": 342, "GroupNonUniformBallotFindLSB": 343,
    "GroupNonUniformBallotFindMSB": 344, "GroupNonUniformShuffle": 345,
    "GroupNonUniformShuffleXor": 346, "GroupNonUniformShuffleUp": 347,
    "GroupNonUniformShuffleDown": 348, "GroupNonUniformIAdd": 349, "GroupNonUniformFAdd": 350,
    "GroupNonUniformIMul": 351, "GroupNonUniformFMul": 352, "GroupNonUniformSMin": 353,
    "GroupNonUniformUMin": 354, "GroupNonUniformFMin": 355, "GroupNonUniformSMax": 356,
    "GroupNonUniformUMax": 357, "GroupNonUniformFMax": 358, "GroupNonUniformBitwiseAnd": 359,
    "GroupNonUniformBitwiseOr": 360, "GroupNonUniformBitwiseXor": 361,
    "GroupNonUniformLogicalAnd": 362, "GroupNonUniformLogicalOr": 363,
    "GroupNonUniformLogicalXor": 364, "GroupNonUniformQuadBroadcast": 365,
    "GroupNonUniformQuadSwap": 366, "CopyLogical": 400, "PtrEqual": 401, "PtrNotEqual": 402,
    "PtrDiff": 403, "TerminateInvocation": 4416, "TypeUntypedPointerKHR": 4417,
    "UntypedVariableKHR": 4418, "UntypedAccessChainKHR": 4419,
    "UntypedInBoundsAccessChainKHR": 4420, "SubgroupBallotKHR": 4421,
    "SubgroupFirstInvocationKHR": 4422, "UntypedPtrAccessChainKHR": 4423,
    "UntypedInBoundsPtrAccessChainKHR": 4424, "UntypedArrayLengthKHR": 4425,
    "UntypedPrefetchKHR": 4426, "FmaKHR": 4427, "SubgroupAllKHR": 4428, "SubgroupAnyKHR": 4429,
    "SubgroupAllEqualKHR": 4430, "GroupNonUniformRotateKHR": 4431,
    "SubgroupReadInvocationKHR": 4432, "ExtInstWithForwardRefsKHR": 4433,
    "UntypedGroupAsyncCopyKHR": 4434, "SDot": 4450, "UDot": 4451, "SUDot": 4452,
    "SDotAccSat": 4453, "UDotAccSat": 4454, "SUDotAccSat": 4455,
    "TypeCooperativeMatrixKHR": 4456, "CooperativeMatrixLoadKHR": 4457,
    "CooperativeMatrixStoreKHR": 4458, "CooperativeMatrixMulAddKHR": 4459,
    "CooperativeMatrixLengthKHR": 4460, "ConstantCompositeReplicateEXT": 4461,
    "SpecConstantCompositeReplicateEXT": 4462, "CompositeConstructReplicateEXT": 4463,
    "ReadClockKHR": 5056, "GroupNonUniformQuadAllKHR": 5110, "GroupNonUniformQuadAnyKHR": 5111,
    "TypeBufferEXT": 5115, "BufferPointerEXT": 5119, "AbortKHR": 5121,
    "MemberDecorateIdEXT": 5127, "ConstantSizeOfEXT": 5129, "ConstantDataKHR": 5147,
    "SpecConstantDataKHR": 5148, "PoisonKHR": 5158, "FreezeKHR": 5159, "TypeVectorIdEXT": 5288,
    "GroupNonUniformPartitionEXT": 5296, "ReorderThreadWithHintEXT": 5314,
    "DemoteToHelperInvocation": 5380, "IsHelperInvocationEXT": 5381, "AtomicFMinEXT": 5614,
    "AtomicFMaxEXT": 5615, "AssumeTrueKHR": 5630, "ExpectKHR": 5631, "DecorateString": 5632,
    "MemberDecorateString": 5633, "AtomicFAddEXT": 6035, "ArithmeticFenceEXT": 6145,
    "GroupIMulKHR": 6401, "GroupFMulKHR": 6402, "GroupBitwiseAndKHR": 6403,
    "GroupBitwiseOrKHR": 6404, "GroupBitwiseXorKHR": 6405, "GroupLogicalAndKHR": 6406,
    "GroupLogicalOrKHR": 6407, "GroupLogicalXorKHR": 6408,
}  # fmt: skip

GLSL = {
    "Round": 1, "RoundEven": 2, "Trunc": 3, "FAbs": 4, "SAbs": 5, "FSign": 6, "SSign": 7,
    "Floor": 8, "Ceil": 9, "Fract": 10, "Radians": 11, "Degrees": 12, "Sin": 13, "Cos": 14,
    "Tan": 15, "Asin": 16, "Acos": 17, "Atan": 18, "Sinh": 19, "Cosh": 20, "Tanh": 21, "Asinh": 22,
    "Acosh": 23, "Atanh": 24, "Atan2": 25, "Pow": 26, "Exp": 27, "Log": 28, "Exp2": 29, "Log2": 30,
    "Sqrt": 31, "InverseSqrt": 32, "Determinant": 33, "MatrixInverse": 34, "Modf": 35,
    "ModfStruct": 36, "FMin": 37, "UMin": 38, "SMin": 39, "FMax": 40, "UMax": 41, "SMax": 42,
    "FClamp": 43, "UClamp": 44, "SClamp": 45, "FMix": 46, "IMix": 47, "Step": 48, "SmoothStep": 49,
    "Fma": 50, "Frexp": 51, "FrexpStruct": 52, "Ldexp": 53, "PackSnorm4x8": 54,
    "PackUnorm4x8": 55, "PackSnorm2x16": 56, "PackUnorm2x16": 57, "PackHalf2x16": 58,
    "PackDouble2x32": 59, "UnpackSnorm2x16": 60, "UnpackUnorm2x16": 61, "UnpackHalf2x16": 62,
    "UnpackSnorm4x8": 63, "UnpackUnorm4x8": 64, "UnpackDouble2x32": 65, "Length": 66,
    "Distance": 67, "Cross": 68, "Normalize": 69, "FaceForward": 70, "Reflect": 71, "Refract": 72,
    "FindILsb": 73, "FindSMsb": 74, "FindUMsb": 75, "InterpolateAtCentroid": 76,
    "InterpolateAtOffset": 78, "NMin": 79, "NMax": 80, "NClamp": 81,
}  # fmt: skip

CAPABILITIES = {
    "Matrix": 0, "Shader": 1, "Addresses": 4, "Linkage": 5, "Kernel": 6, "Float16": 9,
    "Float64": 10, "Int64": 11, "Int64Atomics": 12, "Groups": 18, "AtomicStorage": 21,
    "Int16": 22, "UniformBufferArrayDynamicIndexing": 28,
    "StorageBufferArrayDynamicIndexing": 30, "ClipDistance": 32, "CullDistance": 33, "Int8": 39,
    "InputAttachment": 40, "MinLod": 42, "DerivativeControl": 51, "InterpolationFunction": 52,
    "TransformFeedback": 53, "GroupNonUniform": 61, "GroupNonUniformVote": 62,
    "GroupNonUniformArithmetic": 63, "GroupNonUniformBallot": 64, "GroupNonUniformShuffle": 65,
    "GroupNonUniformShuffleRelative": 66, "GroupNonUniformClustered": 67,
    "GroupNonUniformQuad": 68, "ShaderLayer": 69, "ShaderViewportIndex": 70,
    "UniformDecoration": 71, "SubgroupBallotKHR": 4423, "DrawParameters": 4427,
    "WorkgroupMemoryExplicitLayoutKHR": 4428,
    "WorkgroupMemoryExplicitLayout8BitAccessKHR": 4429,
    "WorkgroupMemoryExplicitLayout16BitAccessKHR": 4430, "SubgroupVoteKHR": 4431,
    "StorageBuffer16BitAccess": 4433, "UniformAndStorageBuffer16BitAccess": 4434,
    "StoragePushConstant16": 4435, "StorageInputOutput16": 4436, "DeviceGroup": 4437,
    "MultiView": 4439, "VariablePointersStorageBuffer": 4441, "VariablePointers": 4442,
    "AtomicStorageOps": 4445, "StorageBuffer8BitAccess": 4448,
    "UniformAndStorageBuffer8BitAccess": 4449, "StoragePushConstant8": 4450,
    "DenormPreserve": 4464, "DenormFlushToZero": 4465, "SignedZeroInfNanPreserve": 4466,
    "RoundingModeRTE": 4467, "RoundingModeRTZ": 4468, "UntypedPointersKHR": 4473,
    "StencilExportEXT": 5013, "ShaderClockKHR": 5055, "QuadControlKHR": 5087,
    "BFloat16TypeKHR": 5116, "BFloat16DotProductKHR": 5117,
    "BFloat16CooperativeMatrixKHR": 5118, "AbortKHR": 5120, "DescriptorHeapEXT": 5128,
    "ConstantDataKHR": 5146, "PoisonFreezeKHR": 5156, "ShaderViewportIndexLayerEXT": 5254,
    "ComputeDerivativeGroupQuadsKHR": 5288, "GroupNonUniformPartitionedEXT": 5297,
    "ShaderNonUniform": 5301, "RuntimeDescriptorArray": 5302,
    "InputAttachmentArrayDynamicIndexing": 5303, "UniformBufferArrayNonUniformIndexing": 5306,
    "StorageBufferArrayNonUniformIndexing": 5308,
    "InputAttachmentArrayNonUniformIndexing": 5310,
    "UniformTexelBufferArrayNonUniformIndexing": 5311,
    "StorageTexelBufferArrayNonUniformIndexing": 5312, "VulkanMemoryModel": 5345,
    "VulkanMemoryModelDeviceScope": 5346, "PhysicalStorageBufferAddresses": 5347,
    "ComputeDerivativeGroupLinearKHR": 5350, "DemoteToHelperInvocation": 5379,
    "LongVectorEXT": 5425, "Shader64BitIndexingEXT": 5426, "AtomicFloat32MinMaxEXT": 5612,
    "AtomicFloat64MinMaxEXT": 5613, "AtomicFloat16MinMaxEXT": 5616, "ExpectAssumeKHR": 5629,
    "DotProductInputAll": 6016, "DotProductInput4x8Bit": 6017,
    "DotProductInput4x8BitPacked": 6018, "DotProduct": 6019, "CooperativeMatrixKHR": 6022,
    "ReplicatedCompositesEXT": 6024, "BitInstructions": 6025, "GroupNonUniformRotateKHR": 6026,
    "FloatControls2": 6029, "FMAKHR": 6030, "AtomicFloat32AddEXT": 6033,
    "AtomicFloat64AddEXT": 6034, "OptNoneEXT": 6094, "AtomicFloat16AddEXT": 6095,
    "ArithmeticFenceEXT": 6144, "GroupUniformArithmeticKHR": 6400,
}  # fmt: skip

EXECUTION_MODES = {
    "PixelCenterInteger": 6, "OriginUpperLeft": 7, "OriginLowerLeft": 8, "Xfb": 11,
    "DepthReplacing": 12, "DepthGreater": 14, "DepthLess": 15, "DepthUnchanged": 16,
    "LocalSize": 17, "SubgroupSize": 35, "SubgroupsPerWorkgroup": 36,
    "SubgroupsPerWorkgroupId": 37, "LocalSizeId": 38, "SubgroupUniformControlFlowKHR": 4421,
    "DenormPreserve": 4459, "DenormFlushToZero": 4460, "SignedZeroInfNanPreserve": 4461,
    "RoundingModeRTE": 4462, "RoundingModeRTZ": 4463, "StencilRefReplacingEXT": 5027,
    "QuadDerivativesKHR": 5088, "RequireFullQuadsKHR": 5089, "ArithmeticPoisonKHR": 5157,
    "DerivativeGroupQuadsKHR": 5289, "DerivativeGroupLinearKHR": 5290,
    "Shader64BitIndexingEXT": 5427, "MaximallyReconvergesKHR": 6023, "FPFastMathDefault": 6028,
}  # fmt: skip

BUILTINS = {
    "Position": 0, "PointSize": 1, "ClipDistance": 3, "CullDistance": 4, "VertexId": 5,
    "InstanceId": 6, "Layer": 9, "ViewportIndex": 10, "FragCoord": 15, "PointCoord": 16,
    "FrontFacing": 17, "FragDepth": 22, "HelperInvocation": 23, "NumWorkgroups": 24,
    "WorkgroupSize": 25, "WorkgroupId": 26, "LocalInvocationId": 27, "GlobalInvocationId": 28,
    "LocalInvocationIndex": 29, "SubgroupSize": 36, "NumSubgroups": 38, "SubgroupId": 40,
    "SubgroupLocalInvocationId": 41, "VertexIndex": 42, "InstanceIndex": 43,
    "SubgroupEqMask": 4416, "SubgroupGeMask": 4417, "SubgroupGtMask": 4418,
    "SubgroupLeMask": 4419, "SubgroupLtMask": 4420, "BaseVertex": 4424, "BaseInstance": 4425,
    "DrawIndex": 4426, "DeviceIndex": 4438, "ViewIndex": 4440, "FragStencilRefEXT": 5014,
    "ResourceHeapEXT": 5123,
}  # fmt: skip


class Addressing(IntEnum):
    LOGICAL = 0
    PHYSICAL_STORAGE_BUFFER64 = 5348


class MemoryModel(IntEnum):
    SIMPLE = 0
    GLSL450 = 1
    VULKAN = 3


class ExecutionModel(IntEnum):
    VERTEX = 0
    GL_COMPUTE = 5


class Storage(IntEnum):
    UNIFORM_CONSTANT = 0
    INPUT = 1
    UNIFORM = 2
    OUTPUT = 3
    WORKGROUP = 4
    CROSS_WORKGROUP = 5
    PRIVATE = 6
    FUNCTION = 7
    GENERIC = 8
    PUSH_CONSTANT = 9
    ATOMIC_COUNTER = 10
    STORAGE_BUFFER = 12
    PHYSICAL_STORAGE_BUFFER = 5349


class Decoration(IntEnum):
    RELAXED_PRECISION = 0
    SPEC_ID = 1
    BLOCK = 2
    BUFFER_BLOCK = 3
    ROW_MAJOR = 4
    COL_MAJOR = 5
    ARRAY_STRIDE = 6
    MATRIX_STRIDE = 7
    GLSL_SHARED = 8
    GLSL_PACKED = 9
    BUILT_IN = 11
    NO_PERSPECTIVE = 13
    FLAT = 14
    CENTROID = 16
    INVARIANT = 18
    RESTRICT = 19
    ALIASED = 20
    VOLATILE = 21
    COHERENT = 23
    NON_WRITABLE = 24
    NON_READABLE = 25
    UNIFORM = 26
    UNIFORM_ID = 27
    LOCATION = 30
    COMPONENT = 31
    INDEX = 32
    BINDING = 33
    DESCRIPTOR_SET = 34
    OFFSET = 35
    XFB_BUFFER = 36
    XFB_STRIDE = 37
    FP_ROUNDING_MODE = 39
    FP_FAST_MATH_MODE = 40
    NO_CONTRACTION = 42
    INPUT_ATTACHMENT_INDEX = 43
    NO_SIGNED_WRAP = 4469
    NO_UNSIGNED_WRAP = 4470
    ARRAY_STRIDE_ID_EXT = 5124
    OFFSET_ID_EXT = 5125
    UTF_ENCODED = 5145
    NON_UNIFORM = 5300
    RESTRICT_POINTER = 5355
    ALIASED_POINTER = 5356
    COUNTER_BUFFER = 5634
    USER_SEMANTIC = 5635


class Scope(IntEnum):
    CROSS_DEVICE = 0
    DEVICE = 1
    WORKGROUP = 2
    SUBGROUP = 3
    INVOCATION = 4
    QUEUE_FAMILY = 5


class GroupOperation(IntEnum):
    REDUCE = 0
    INCLUSIVE_SCAN = 1
    EXCLUSIVE_SCAN = 2
    CLUSTERED_REDUCE = 3
    PARTITIONED_REDUCE_EXT = 6
    PARTITIONED_INCLUSIVE_SCAN_EXT = 7
    PARTITIONED_EXCLUSIVE_SCAN_EXT = 8


class Semantics(IntFlag):
    RELAXED = 0
    ACQUIRE = 2
    RELEASE = 4
    ACQUIRE_RELEASE = 8
    SEQUENTIALLY_CONSISTENT = 16
    UNIFORM_MEMORY = 64
    SUBGROUP_MEMORY = 128
    WORKGROUP_MEMORY = 256
    CROSS_WORKGROUP_MEMORY = 512
    ATOMIC_COUNTER_MEMORY = 1024
    OUTPUT_MEMORY = 4096
    MAKE_AVAILABLE = 8192
    MAKE_VISIBLE = 16384
    VOLATILE = 32768


class MemoryAccess(IntFlag):
    NONE = 0
    VOLATILE = 1
    ALIGNED = 2
    NONTEMPORAL = 4
    MAKE_POINTER_AVAILABLE = 8
    MAKE_POINTER_VISIBLE = 16
    NON_PRIVATE_POINTER = 32


class LoopControl(IntFlag):
    NONE = 0
    UNROLL = 1
    DONT_UNROLL = 2
    DEPENDENCY_INFINITE = 4
    DEPENDENCY_LENGTH = 8
    MIN_ITERATIONS = 16
    MAX_ITERATIONS = 32
    ITERATION_MULTIPLE = 64
    PEEL_COUNT = 128
    PARTIAL_COUNT = 256


class Encoding(IntEnum):
    B_FLOAT16 = 0


class MatrixUse(IntEnum):
    MATRIX_A = 0
    MATRIX_B = 1
    MATRIX_ACCUMULATOR = 2


class MatrixLayout(IntEnum):
    ROW_MAJOR = 0
    COLUMN_MAJOR = 1


class MatrixOperands(IntFlag):
    NONE = 0
    MATRIX_A_SIGNED_COMPONENTS = 1
    MATRIX_B_SIGNED_COMPONENTS = 2
    MATRIX_C_SIGNED_COMPONENTS = 4
    MATRIX_RESULT_SIGNED_COMPONENTS = 8
    SATURATING_ACCUMULATION = 16

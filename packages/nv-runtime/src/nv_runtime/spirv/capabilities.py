"""How SPIR-V's capabilities, the fields of `Features` and Vulkan's feature bits correspond."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from nv_runtime.features import Features

if TYPE_CHECKING:
    from nv_runtime.spirv import Module

#: The bits without which a device is of no use.
REQUIRED_BITS = ("bufferDeviceAddress", "timelineSemaphore")

#: Bits that widen what modules may do, and that no capability announces.
QUIET_BITS = (
    "scalarBlockLayout",
    "uniformBufferStandardLayout",
    "maintenance4",
    "shaderZeroInitializeWorkgroupMemory",
    "subgroupBroadcastDynamicId",
    "subgroupSizeControl",
    "computeFullSubgroups",
    "vulkanMemoryModelAvailabilityVisibilityChains",
    "shaderBufferFloat32Atomics",
    "shaderBufferFloat64Atomics",
    "shaderSharedFloat32Atomics",
    "shaderSharedFloat64Atomics",
)

#: Each flag of `Features` that stands for feature bits.
FLAG_BITS = {
    "int8": ("shaderInt8",),
    "int16": ("shaderInt16",),
    "int64": ("shaderInt64",),
    "float16": ("shaderFloat16",),
    "float64": ("shaderFloat64",),
    "storage8": ("storageBuffer8BitAccess",),
    "storage16": ("storageBuffer16BitAccess",),
    "int64_atomics": ("shaderBufferInt64Atomics",),
    "shared_int64_atomics": ("shaderSharedInt64Atomics",),
    "memory_model": ("vulkanMemoryModel", "vulkanMemoryModelDeviceScope"),
    "subgroup_extended_types": ("shaderSubgroupExtendedTypes",),
    "synchronization2": ("synchronization2",),
    "maximal_reconvergence": ("shaderMaximalReconvergence",),
}

#: Each set of widths, and the bit or property that a width stands for.
WIDTH_BITS = {
    "float_atomic_add": "shaderBufferFloat{}AtomicAdd",
    "shared_float_atomic_add": "shaderSharedFloat{}AtomicAdd",
    "preserve_specials": "shaderSignedZeroInfNanPreserveFloat{}",
    "preserve_subnormals": "shaderDenormPreserveFloat{}",
    "round_to_even": "shaderRoundingModeRTEFloat{}",
}

#: The members of `Features.other_capabilities`: their numbers, and the bits they need.
OTHER_CAPABILITIES = {
    "UniformBufferArrayDynamicIndexing": (28, "shaderUniformBufferArrayDynamicIndexing"),
    "StorageBufferArrayDynamicIndexing": (30, "shaderStorageBufferArrayDynamicIndexing"),
    "WorkgroupMemoryExplicitLayoutKHR": (4428, "workgroupMemoryExplicitLayout"),
    "WorkgroupMemoryExplicitLayout8BitAccessKHR": (4429, "workgroupMemoryExplicitLayout8BitAccess"),
    "WorkgroupMemoryExplicitLayout16BitAccessKHR": (
        4430,
        "workgroupMemoryExplicitLayout16BitAccess",
    ),
    "UniformAndStorageBuffer16BitAccess": (4434, "uniformAndStorageBuffer16BitAccess"),
    "StoragePushConstant16": (4435, "storagePushConstant16"),
    "VariablePointersStorageBuffer": (4441, "variablePointersStorageBuffer"),
    "VariablePointers": (4442, "variablePointers"),
    "UniformAndStorageBuffer8BitAccess": (4449, "uniformAndStorageBuffer8BitAccess"),
    "StoragePushConstant8": (4450, "storagePushConstant8"),
    "DenormFlushToZero": (4465, "shaderDenormFlushToZeroFloat32"),
    "RoundingModeRTZ": (4468, "shaderRoundingModeRTZFloat32"),
    "ShaderClockKHR": (5055, "shaderSubgroupClock"),
    "BFloat16TypeKHR": (5116, "shaderBFloat16Type"),
    "BFloat16CooperativeMatrixKHR": (5118, "shaderBFloat16CooperativeMatrix"),
    "AtomicFloat32MinMaxEXT": (5612, "shaderBufferFloat32AtomicMinMax"),
    "AtomicFloat64MinMaxEXT": (5613, "shaderBufferFloat64AtomicMinMax"),
    "DotProductInputAll": (6016, "shaderIntegerDotProduct"),
    "DotProductInput4x8Bit": (6017, "shaderIntegerDotProduct"),
    "DotProductInput4x8BitPacked": (6018, "shaderIntegerDotProduct"),
    "DotProduct": (6019, "shaderIntegerDotProduct"),
    "CooperativeMatrixKHR": (6022, "cooperativeMatrix"),
}

Test = Callable[[Features], Any]


def _subgroup(operation: str) -> Test:
    return lambda features: operation in features.subgroup_operations


def _float_add(width: int) -> Test:
    return lambda features: width in features.float_atomic_add | features.shared_float_atomic_add


_OFFERED: dict[str, tuple[int, Test]] = {
    "Matrix": (0, lambda features: True),
    "Shader": (1, lambda features: True),
    "Float16": (9, lambda features: features.float16),
    "Float64": (10, lambda features: features.float64),
    "Int64": (11, lambda features: features.int64),
    "Int64Atomics": (12, lambda features: features.int64_atomics or features.shared_int64_atomics),
    "Int16": (22, lambda features: features.int16),
    "Int8": (39, lambda features: features.int8),
    "GroupNonUniform": (61, lambda features: True),
    "GroupNonUniformVote": (62, _subgroup("vote")),
    "GroupNonUniformArithmetic": (63, _subgroup("arithmetic")),
    "GroupNonUniformBallot": (64, _subgroup("ballot")),
    "GroupNonUniformShuffle": (65, _subgroup("shuffle")),
    "GroupNonUniformShuffleRelative": (66, _subgroup("shuffle_relative")),
    "GroupNonUniformClustered": (67, _subgroup("clustered")),
    "GroupNonUniformQuad": (68, _subgroup("quad")),
    "StorageBuffer16BitAccess": (4433, lambda features: features.storage16),
    "DeviceGroup": (4437, lambda features: True),
    "StorageBuffer8BitAccess": (4448, lambda features: features.storage8),
    "DenormPreserve": (4464, lambda features: features.preserve_subnormals),
    "SignedZeroInfNanPreserve": (4466, lambda features: features.preserve_specials),
    "RoundingModeRTE": (4467, lambda features: features.round_to_even),
    "VulkanMemoryModel": (5345, lambda features: features.memory_model),
    "VulkanMemoryModelDeviceScope": (5346, lambda features: features.memory_model),
    "PhysicalStorageBufferAddresses": (5347, lambda features: True),
    "AtomicFloat32AddEXT": (6033, _float_add(32)),
    "AtomicFloat64AddEXT": (6034, _float_add(64)),
    "AtomicFloat16AddEXT": (6095, _float_add(16)),
}

_NAMES = {
    # OpenCL's dialect of SPIR-V, which Vulkan never runs.
    4: "Addresses",
    5: "Linkage",
    6: "Kernel",
    **{number: name for name, (number, _) in _OFFERED.items()},
    **{number: name for name, (number, _) in OTHER_CAPABILITIES.items()},
}


def capability_name(number: int) -> str:
    return _NAMES.get(number, f"capability {number}")


#: SPIR-V extensions that come with no capability, and that a device need not have.
_BARE_EXTENSIONS: dict[str, Test] = {
    "SPV_KHR_maximal_reconvergence": lambda features: features.maximal_reconvergence,
    "SPV_KHR_subgroup_uniform_control_flow": lambda features: False,
    "SPV_AMD_gcn_shader": lambda features: False,
    "SPV_AMD_shader_ballot": lambda features: False,
    "SPV_AMD_shader_trinary_minmax": lambda features: False,
}


def lacking(features: Features, module: Module) -> list[str]:
    """The capabilities, extensions and float modes of `module` that a device does not offer."""
    offered = {name for name, (_, test) in _OFFERED.items() if test(features)}
    absent = {name for name, test in _BARE_EXTENSIONS.items() if not test(features)}
    return [
        *sorted(module.capabilities - offered - features.other_capabilities),
        *sorted(module.extensions & absent),
        *(
            f"{mode} for {width} bits"
            for mode, width in sorted(module.float_modes)
            if mode in offered and width not in _OFFERED[mode][1](features)
        ),
    ]


def bits_for(features: Features) -> set[str]:
    """The feature bits to turn on, where the device has them."""
    bits = {*REQUIRED_BITS, *QUIET_BITS}
    for flag, names in FLAG_BITS.items():
        if getattr(features, flag):
            bits.update(names)
    for field, pattern in WIDTH_BITS.items():
        bits.update(pattern.format(width) for width in getattr(features, field))
    bits.update(OTHER_CAPABILITIES[name][1] for name in features.other_capabilities)
    return bits

"""A physical device: what it reports, and how it is opened."""

from __future__ import annotations

import platform
import re
import sys
from types import SimpleNamespace
from typing import Any

from nv_runtime.features import Features
from nv_runtime.settings import switch
from nv_runtime.spirv import capabilities
from nv_runtime.vulkan.instance import API_VERSION, Instance
from nv_runtime.vulkan.loader import NULL, VK, chain, ffi, strings, struct, text

#: Each queue adds to the time that opening a device takes.
MAX_QUEUES = 4

STATISTICS = "VK_KHR_pipeline_executable_properties"

#: Extensions that are enabled where offered: their feature and property structures, and whether
#: they became part of Vulkan 1.3.
EXTENSIONS: dict[str, tuple[str | None, str | None, bool]] = {
    "VK_EXT_subgroup_size_control": (
        "SubgroupSizeControlFeatures",
        "SubgroupSizeControlProperties",
        True,
    ),
    "VK_KHR_maintenance4": ("Maintenance4Features", "Maintenance4Properties", True),
    "VK_KHR_shader_integer_dot_product": ("ShaderIntegerDotProductFeatures", None, True),
    "VK_KHR_zero_initialize_workgroup_memory": (
        "ZeroInitializeWorkgroupMemoryFeatures",
        None,
        True,
    ),
    "VK_KHR_synchronization2": ("Synchronization2Features", None, True),
    "VK_KHR_shader_non_semantic_info": (None, None, True),
    "VK_EXT_shader_atomic_float": ("ShaderAtomicFloatFeaturesEXT", None, False),
    "VK_EXT_shader_atomic_float2": ("ShaderAtomicFloat2FeaturesEXT", None, False),
    "VK_KHR_workgroup_memory_explicit_layout": (
        "WorkgroupMemoryExplicitLayoutFeaturesKHR",
        None,
        False,
    ),
    "VK_KHR_shader_clock": ("ShaderClockFeaturesKHR", None, False),
    "VK_KHR_cooperative_matrix": ("CooperativeMatrixFeaturesKHR", None, False),
    "VK_KHR_shader_maximal_reconvergence": (None, None, False),
    "VK_KHR_shader_bfloat16": (None, None, False),
    "VK_EXT_external_memory_host": (None, "ExternalMemoryHostPropertiesEXT", False),
    "VK_KHR_external_memory_fd": (None, None, False),
    "VK_KHR_external_semaphore_fd": (None, None, False),
    "VK_EXT_memory_budget": (None, None, False),
    "VK_NV_shader_sm_builtins": (None, "ShaderSMBuiltinsPropertiesNV", False),
    "VK_AMD_shader_core_properties": (None, None, False),  # The next one depends on it.
    "VK_AMD_shader_core_properties2": (None, "ShaderCoreProperties2AMD", False),
    STATISTICS: ("PipelineExecutablePropertiesFeaturesKHR", None, False),
    # The specification demands that this one be enabled wherever it is offered.
    "VK_KHR_portability_subset": (None, None, False),
}

#: Validation layers refuse or crash on extensions that are newer than they are.
_RECENT_EXTENSIONS = {
    "VK_KHR_cooperative_matrix": 255,
    "VK_KHR_shader_maximal_reconvergence": 277,
    "VK_KHR_shader_bfloat16": 311,
}
#: The bindings predate the feature structures of these: the type of each, and its bits in order.
_UNBOUND_FEATURES = {
    "VK_KHR_shader_maximal_reconvergence": (1000434000, ["shaderMaximalReconvergence"]),
    "VK_KHR_shader_bfloat16": (
        1000141000,
        ["shaderBFloat16Type", "shaderBFloat16DotProduct", "shaderBFloat16CooperativeMatrix"],
    ),
}
#: Any structure of as many bits has their layout, and this one has three.
_STAND_IN = "PhysicalDevice8BitStorageFeatures"
#: By the VkComponentTypeKHR of a factor: its name, and the type of its sums.
_FACTORS = {0: ("float16", 1), 1000141000: ("bfloat16", 1), 3: ("int8", 5)}
_SUBGROUP_SCOPE = 3

#: The id of Mesa's driver for Apple, which the headers have since renamed.
_HONEYKRISP = VK.DRIVER_ID_MESA_AGXV
NVIDIA, _INTEL, _APPLE = 0x10DE, 0x8086, 0x106B
_SUBGROUP_OPERATIONS = (
    "vote",
    "arithmetic",
    "ballot",
    "shuffle",
    "shuffle_relative",
    "clustered",
    "quad",
)

BUFFER_USAGE = (
    VK.BUFFER_USAGE_TRANSFER_SRC_BIT
    | VK.BUFFER_USAGE_TRANSFER_DST_BIT
    | VK.BUFFER_USAGE_STORAGE_BUFFER_BIT
    | VK.BUFFER_USAGE_UNIFORM_BUFFER_BIT
    | VK.BUFFER_USAGE_SHADER_DEVICE_ADDRESS_BIT
)
DEVICE_LOCAL = VK.MEMORY_PROPERTY_DEVICE_LOCAL_BIT
VISIBLE = VK.MEMORY_PROPERTY_HOST_VISIBLE_BIT
COHERENT = VK.MEMORY_PROPERTY_HOST_COHERENT_BIT
CACHED = VK.MEMORY_PROPERTY_HOST_CACHED_BIT
_AS_THE_HOSTS = VISIBLE | COHERENT | CACHED


def _members(*structs: Any) -> dict[str, Any]:
    """The members of several structures, copied out into one table."""
    table: dict[str, Any] = {}
    for item in structs:
        for name in dir(item):
            value = getattr(item, name)
            if isinstance(value, int | float):
                table[name] = value
            elif (kind := ffi.typeof(value)).kind == "array":
                table[name] = text(value) if kind.item.cname == "char" else tuple(value)
    return table


def _version(spelled: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", spelled)))


class Adapter:
    """A ``VkPhysicalDevice``. `unusable` says why it cannot be opened, if it cannot."""

    def __init__(self, instance: Instance, handle: Any) -> None:
        self.instance = instance
        self.handle = handle
        basic = ffi.new("VkPhysicalDeviceProperties*")
        instance.vk.vkGetPhysicalDeviceProperties(handle, basic)
        self.name = text(basic.deviceName)
        version = basic.apiVersion
        self.api_version = (version >> 22 & 127, version >> 12 & 1023, version & 4095)
        #: The version whose rules hold, which is no newer than the instance's.
        self.version = min(self.api_version[:2], API_VERSION)
        self.unusable: str | None = None
        if self.version < (1, 2):
            self.unusable = "it has Vulkan {}.{}, and 1.2 is needed".format(*self.version)
            return
        self.extensions = self._extensions(basic.vendorID)
        self.properties = self._properties()
        self.bits = self._feature_bits()
        self.memory_types, self.heap_sizes = self._memory()
        families = instance.vk.enumerate(
            "vkGetPhysicalDeviceQueueFamilyProperties", "VkQueueFamilyProperties", handle
        )
        family = choose_family(
            [(item.queueFlags, item.queueCount, item.timestampValidBits) for item in families]
        )
        if missing := [bit for bit in capabilities.REQUIRED_BITS if bit not in self.bits]:
            self.unusable = f"it lacks {' and '.join(missing)}"
        elif not self._has_memory(DEVICE_LOCAL):
            self.unusable = "it reports no memory of its own"
        elif family is None:
            self.unusable = "it has no compute queue"
        else:
            self.family = family
            self.queue_count: int = families[family].queueCount
            self.timestamp_bits: int = families[family].timestampValidBits
            self.features = self._describe()

    def _extensions(self, vendor: int) -> list[str]:
        offered = self.instance.vk.enumerate(
            "vkEnumerateDeviceExtensionProperties", "VkExtensionProperties", self.handle, NULL
        )
        names = {text(item.extensionName) for item in offered}
        if (patch := self.instance.layer_patch) is not None:
            names -= {name for name, since in _RECENT_EXTENSIONS.items() if patch < since}
        # Spills are all that we read of them, and NVIDIA's driver reports none.
        if not switch("NV_RUNTIME_STATISTICS", default=vendor != NVIDIA):
            names.discard(STATISTICS)
        return [name for name in EXTENSIONS if name in names]

    def _structs(self, column: int) -> list[Any]:
        return [
            struct(f"PhysicalDevice{row[column]}")
            for name, row in EXTENSIONS.items()
            if row[column] and (name in self.extensions or (row[2] and self.version >= (1, 3)))
        ]

    def _properties(self) -> SimpleNamespace:
        head = struct("PhysicalDeviceProperties2")
        rest = [struct(f"PhysicalDeviceVulkan{v}Properties") for v in (11, 12)] + self._structs(1)
        self.instance.vk.vkGetPhysicalDeviceProperties2(self.handle, chain(head, *rest))
        return SimpleNamespace(**_members(head.properties, head.properties.limits, *rest))

    def _feature_chain(self) -> tuple[Any, dict[str, tuple[Any, str]]]:
        """Empty feature structures, and for each bit the structure and member that hold it."""
        head = struct("PhysicalDeviceFeatures2")
        rest = [struct(f"PhysicalDeviceVulkan{v}Features") for v in (11, 12)] + self._structs(0)
        places = {name: (item, name) for item in (head.features, *rest) for name in dir(item)}
        del places["sType"], places["pNext"]
        members = [name for name, _ in ffi.typeof(f"Vk{_STAND_IN}").fields[2:]]
        for extension, (kind, bits) in _UNBOUND_FEATURES.items():
            if extension in self.extensions:
                rest.append(struct(_STAND_IN, sType=kind))
                places |= {bit: (rest[-1], at) for bit, at in zip(bits, members, strict=False)}
        return chain(head, *rest), places

    def _feature_bits(self) -> set[str]:
        head, places = self._feature_chain()
        self.instance.vk.vkGetPhysicalDeviceFeatures2(self.handle, head)
        return {bit for bit, place in places.items() if getattr(*place)}

    def _memory(self) -> tuple[list[tuple[int, int]], list[int]]:
        memory = ffi.new("VkPhysicalDeviceMemoryProperties*")
        self.instance.vk.vkGetPhysicalDeviceMemoryProperties(self.handle, memory)
        types = memory.memoryTypes[0 : memory.memoryTypeCount]
        heaps = memory.memoryHeaps[0 : memory.memoryHeapCount]
        return [(t.propertyFlags, t.heapIndex) for t in types], [heap.size for heap in heaps]

    @property
    def main_heap(self) -> int:
        """The heap that buffers come from."""
        wanted = _AS_THE_HOSTS if self._is_unified else DEVICE_LOCAL
        types = [(flags, heap) for flags, heap in self.memory_types if flags & wanted == wanted]
        own = [heap for flags, heap in types if flags & DEVICE_LOCAL]
        return max(own or [heap for _, heap in types], key=self.heap_sizes.__getitem__)

    def free_bytes(self) -> int | None:
        """What the driver would still give out of the main heap, where it tells."""
        if "VK_EXT_memory_budget" not in self.extensions:
            return None
        budget = struct("PhysicalDeviceMemoryBudgetPropertiesEXT")
        head = chain(struct("PhysicalDeviceMemoryProperties2"), budget)
        self.instance.vk.vkGetPhysicalDeviceMemoryProperties2(self.handle, head)
        return max(0, int(budget.heapBudget[self.main_heap] - budget.heapUsage[self.main_heap]))

    @property
    def _is_integrated(self) -> bool:
        return bool(self.properties.deviceType == VK.PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU)

    @property
    def _is_unified(self) -> bool:
        shares = self._is_integrated or self.properties.deviceType == VK.PHYSICAL_DEVICE_TYPE_CPU
        return shares and self._has_memory(_AS_THE_HOSTS)

    def _has_memory(self, wanted: int) -> bool:
        return any(flags & wanted == wanted for flags, _ in self.memory_types)

    def _exports_memory(self) -> bool:
        if "VK_KHR_external_memory_fd" not in self.extensions:
            return False
        # There, memory that can be exported is kept out of the caches that host and device share.
        if self.properties.vendorID == _INTEL and self._is_integrated:
            return False
        query = struct(
            "PhysicalDeviceExternalBufferInfo",
            usage=BUFFER_USAGE,
            handleType=VK.EXTERNAL_MEMORY_HANDLE_TYPE_OPAQUE_FD_BIT,
        )
        answer = struct("ExternalBufferProperties")
        self.instance.vk.vkGetPhysicalDeviceExternalBufferProperties(self.handle, query, answer)
        offered = answer.externalMemoryProperties.externalMemoryFeatures
        return bool(offered & VK.EXTERNAL_MEMORY_FEATURE_EXPORTABLE_BIT) and not (
            offered & VK.EXTERNAL_MEMORY_FEATURE_DEDICATED_ONLY_BIT
        )

    def _exports_semaphores(self) -> bool:
        if "VK_KHR_external_semaphore_fd" not in self.extensions:
            return False
        query = struct(
            "PhysicalDeviceExternalSemaphoreInfo",
            pNext=struct("SemaphoreTypeCreateInfo", semaphoreType=VK.SEMAPHORE_TYPE_TIMELINE),
            handleType=VK.EXTERNAL_SEMAPHORE_HANDLE_TYPE_OPAQUE_FD_BIT,
        )
        answer = struct("ExternalSemaphoreProperties")
        self.instance.vk.vkGetPhysicalDeviceExternalSemaphoreProperties(self.handle, query, answer)
        return bool(answer.externalSemaphoreFeatures & VK.EXTERNAL_SEMAPHORE_FEATURE_EXPORTABLE_BIT)

    @property
    def controls_subgroup_size(self) -> bool:
        """Whether there is a choice. Asking for the only width would just limit the workgroup."""
        limits = self.properties
        return (
            "subgroupSizeControl" in self.bits
            and bool(limits.requiredSubgroupSizeStages & VK.SHADER_STAGE_COMPUTE_BIT)
            and limits.minSubgroupSize < limits.maxSubgroupSize
        )

    @property
    def _misreports_subgroups(self) -> bool:
        """MoltenVK reports the widest that Metal may choose. On Apple's GPUs it always does."""
        limits = self.properties
        return (
            limits.driverID == VK.DRIVER_ID_MOLTENVK
            and limits.vendorID != _APPLE
            and getattr(limits, "minSubgroupSize", 0) < limits.subgroupSize
            and not self.controls_subgroup_size
        )

    def _matrix_shapes(self) -> frozenset[tuple[str, int, int, int]]:
        if "cooperativeMatrix" not in self.bits:
            return frozenset()
        query, count = "vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR", ffi.new("uint32_t*")
        self.instance.vk.call(query, self.handle, count, NULL)
        blank = struct("CooperativeMatrixPropertiesKHR")
        offered = ffi.new("VkCooperativeMatrixPropertiesKHR[]", [blank[0]] * count[0])
        self.instance.vk.call(query, self.handle, count, offered)
        shapes = set()
        for it in offered:
            name, summed = _FACTORS.get(it.AType, ("", None))
            alike = it.AType == it.BType and it.CType == it.ResultType == summed
            enabled = name != "bfloat16" or "shaderBFloat16CooperativeMatrix" in self.bits
            if alike and enabled and it.scope == _SUBGROUP_SCOPE and not it.saturatingAccumulation:
                shapes.add((name, it.MSize, it.NSize, it.KSize))
        return frozenset(shapes)

    @property
    def is_nvidias(self) -> bool:
        """Whether the driver is NVIDIA's own."""
        return bool(self.properties.driverID == VK.DRIVER_ID_NVIDIA_PROPRIETARY)

    def _largest_buffer(self) -> int:
        # An allocation above maxMemoryAllocationSize is valid, and "may fail". NVIDIA's driver
        # reports 4 GiB there and grants more.
        promised = self.properties.maxMemoryAllocationSize
        buffer: int = getattr(self.properties, "maxBufferSize", promised)
        return buffer if self.properties.vendorID == NVIDIA else min(promised, buffer)

    def _describe(self) -> Features:
        limits = self.properties
        has = self.bits | {name for name, value in vars(limits).items() if value == 1}
        sizes, operations = {limits.subgroupSize}, limits.subgroupSupportedOperations
        if self._misreports_subgroups:
            sizes, operations = {1}, 0
        if self.controls_subgroup_size:
            span = range(limits.minSubgroupSize, limits.maxSubgroupSize + 1)
            sizes = {size for size in span if size.bit_count() == 1}
        usual = limits.subgroupSize if limits.subgroupSize in sizes else max(sizes)
        is_cpu = limits.deviceType == VK.PHYSICAL_DEVICE_TYPE_CPU
        is_moltenvk = limits.driverID == VK.DRIVER_ID_MOLTENVK
        is_panvk = limits.driverID == VK.DRIVER_ID_MESA_PANVK
        is_swiftshader = limits.driverID == VK.DRIVER_ID_GOOGLE_SWIFTSHADER
        is_lavapipe = limits.driverID == VK.DRIVER_ID_MESA_LLVMPIPE
        # 22.3 has the faults and 26.2 has not. Old versions give no driverVersion.
        is_old_lavapipe = is_lavapipe and limits.driverVersion >> 22 < 26

        fields: dict[str, Any] = {
            flag: has.issuperset(bits) for flag, bits in capabilities.FLAG_BITS.items()
        }
        for field, pattern in capabilities.WIDTH_BITS.items():
            fields[field] = frozenset(w for w in (16, 32, 64) if pattern.format(w) in has)
        return Features(
            **fields,
            subgroup_size=32 if 32 in sizes else usual,
            subgroup_sizes=frozenset(sizes),
            subgroup_operations=frozenset(
                name
                for name in _SUBGROUP_OPERATIONS
                if operations & getattr(VK, f"SUBGROUP_FEATURE_{name.upper()}_BIT")
            ),
            matrix_shapes=self._matrix_shapes(),
            other_capabilities=frozenset(
                name for name, (_, bit) in capabilities.OTHER_CAPABILITIES.items() if bit in has
            ),
            max_push_constant_bytes=limits.maxPushConstantsSize,
            max_shared_bytes=limits.maxComputeSharedMemorySize,
            max_invocations=limits.maxComputeWorkGroupInvocations,
            max_local_size=limits.maxComputeWorkGroupSize,
            max_groups=limits.maxComputeWorkGroupCount,
            max_allocation_bytes=self._largest_buffer(),
            max_allocations=limits.maxMemoryAllocationCount,
            memory_bytes=self.heap_sizes[self.main_heap],
            max_storage_binding_bytes=limits.maxStorageBufferRange,
            max_uniform_binding_bytes=limits.maxUniformBufferRange,
            max_storage_bindings=limits.maxPerStageDescriptorStorageBuffers,
            max_uniform_bindings=limits.maxPerStageDescriptorUniformBuffers,
            max_descriptor_sets=limits.maxBoundDescriptorSets,
            queues=min(self.queue_count, MAX_QUEUES),
            timestamps=self.timestamp_bits > 0,
            unified_memory=self._is_unified,
            cached_coherent_memory=self._has_memory(_AS_THE_HOSTS),
            host_import="VK_EXT_external_memory_host" in self.extensions,
            external_memory=self._exports_memory(),
            external_semaphores=self._exports_semaphores(),
            compute_units=getattr(limits, "shaderSMCount", 0)
            or getattr(limits, "activeComputeUnitCount", 0),
            is_cpu=is_cpu,
            caps_loops=is_old_lavapipe,
            forgets_loads=is_old_lavapipe,
            misreads_signs="Mesa" in limits.driverInfo and limits.driverVersion >> 22 < 26,
            loads_idly=is_lavapipe and not is_old_lavapipe,
            fences_wait=is_old_lavapipe,
            folds_floats="Mesa" in limits.driverInfo,
            breaks_idioms=self.properties.vendorID == NVIDIA,
            through_metal=is_moltenvk,
            lacks_fences=is_moltenvk
            and (_version(platform.mac_ver()[0]) < (15,) or _version(limits.driverInfo) < (1, 4)),
            misreports_subgroups=self._misreports_subgroups,
            slow_phis=is_swiftshader,
            stalls_groups=is_swiftshader,
            slow_spills=is_panvk,
            breaks_spills=limits.driverID == _HONEYKRISP,
            breaks_int64=is_panvk,
            # NVIDIA's Linux driver interrupts a long kernel to draw, and lets it go on.
            has_watchdog=not (is_cpu or (self.is_nvidias and sys.platform == "linux")),
        )

    def create_device(self, features: Features) -> Any:
        """A ``VkDevice`` with no more than `features`, so that validation sees past a mask."""
        head, places = self._feature_chain()
        for bit in {*capabilities.bits_for(features), "pipelineExecutableInfo"} & self.bits:
            setattr(*places[bit], 1)
        queues = struct(
            "DeviceQueueCreateInfo",
            queueFamilyIndex=self.family,
            queueCount=features.queues,
            pQueuePriorities=ffi.new("float[]", [0.5] * features.queues),
        )
        info = struct(
            "DeviceCreateInfo",
            pNext=head,
            queueCreateInfoCount=1,
            pQueueCreateInfos=queues,
            enabledExtensionCount=len(self.extensions),
            ppEnabledExtensionNames=strings(self.extensions),
        )
        handle = ffi.new("VkDevice*")
        self.instance.vk.call("vkCreateDevice", self.handle, info, NULL, handle)
        return handle[0]


def choose_family(families: list[tuple[int, int, int]]) -> int | None:
    """Among (flags, queues, timestamp bits), the first that computes, times and overlaps best.

    All streams use one family, so that buffers never change their owner. One without graphics
    wins a tie: on NVIDIA's driver a launch and a wait take less than half as long there.
    """
    ranked = [
        (bits == 0, -min(count, MAX_QUEUES), flags & VK.QUEUE_GRAPHICS_BIT, index)
        for index, (flags, count, bits) in enumerate(families)
        if flags & VK.QUEUE_COMPUTE_BIT and count
    ]
    return min(ranked)[-1] if ranked else None

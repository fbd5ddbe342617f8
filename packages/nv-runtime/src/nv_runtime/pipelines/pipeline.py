"""Pipelines: modules that the driver has compiled for its device."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from nv_runtime.errors import ArgumentError, FeatureError, LimitError
from nv_runtime.memory.buffer import Buffer
from nv_runtime.memory.pools import round_up
from nv_runtime.pipelines.cache import PipelineCache
from nv_runtime.pipelines.descriptors import check_bindings, create_set_layout, in_order, set_count
from nv_runtime.pipelines.statistics import CAPTURE, statistics_of
from nv_runtime.spirv import Binding, EntryPoint, Module, read_module
from nv_runtime.spirv.capabilities import lacking
from nv_runtime.spirv.loop_check import with_loop_check
from nv_runtime.spirv.values import pack_fields, pack_scalar
from nv_runtime.vulkan import diagnostics
from nv_runtime.vulkan.adapter import STATISTICS
from nv_runtime.vulkan.encoder import MAX_UPDATE_BYTES
from nv_runtime.vulkan.loader import NULL, VK, ffi, struct
from nv_runtime.vulkan.pacing import Workload

if TYPE_CHECKING:
    from nv_runtime.devices.device import Device

#: The bytes of push constants that every device has.
_LEAST_ROOM = 128


class Pipeline:
    """One entry point of a module, with its specialization constants fixed."""

    def __init__(
        self,
        device: Device,
        spirv: bytes,
        entry: str | None,
        constants: Mapping[Any, Any] | None,
        argument_bytes: int | None,
        subgroup_size: int | None,
        cache: bytes | None,
        check_loops: bool,
    ) -> None:
        self._handles: list[Any] = []
        self._context = context = device._context
        self.device = device
        self._workload = Workload()
        context.require_usable()
        self.module: Module = read_module(spirv, constants)
        self.entry: EntryPoint = self.module.entry_point(entry)
        self.local_size = self.entry.local_size
        self.bindings: tuple[Binding, ...] = self.entry.bindings
        #: The length of the `arguments` of a launch.
        self.argument_bytes = (
            self.entry.push_constant_bytes
            if argument_bytes is None
            else operator.index(argument_bytes)
        )
        declared, room = self.entry.push_constant_bytes, context.features.max_push_constant_bytes
        #: Arguments past this many bytes spill. A module for a smaller device expects that sooner.
        self._room = declared if _LEAST_ROOM <= declared <= self.argument_bytes - 4 else room
        uses_subgroups = any(
            name.startswith("GroupNonUniform") for name in self.module.capabilities
        )
        if subgroup_size is None and uses_subgroups:
            subgroup_size = context.features.subgroup_size
        #: The width of the subgroups, or None if the module cannot tell.
        self.subgroup_size = subgroup_size
        self._check_features()
        self._check_limits()
        spirv = code = bytes(spirv)
        diagnostics.inspect_module(spirv, context.adapter.version)
        #: What to pass as `cache` next time, if `cache` was given.
        self.cache_data: bytes | None = None
        with context.leased():
            if check_loops and context.features.caps_loops and self.module.has_loops:
                code = with_loop_check(spirv, self.entry.name, device._loop_cap.address())
            if cache is None:
                self._build(code, NULL)
            else:
                with PipelineCache(context, spirv, bytes(cache)) as store:
                    self._build(code, store.handle)
                    self.cache_data = store.data()
        fits = 0 < self.argument_bytes <= self._room
        #: The context on which a launch needs nothing but push constants.
        self._plain_on = (
            context if fits and self.argument_bytes % 4 == 0 and not self.bindings else None
        )

    def __del__(self) -> None:
        self._context.retire(functools.partial(self._context.destroy, *self._handles))

    def statistics(self) -> dict[str, float]:
        """What the driver's compiler says of the code, such as its registers and spills.

        It is empty where the driver does not tell. NVIDIA's cards need ``NV_RUNTIME_STATISTICS=1``.
        """
        with self._context.leased():
            tells = STATISTICS in self._context.adapter.extensions
            return statistics_of(self._context, self._handle) if tells else {}

    @functools.cached_property
    def spills(self) -> int:
        """How often the driver's compiler ran out of registers, or 0 if it does not tell."""
        return int(sum(n for name, n in self.statistics().items() if "spill" in name.lower()))

    def _check_features(self) -> None:
        features, name = self._context.features, self.device.name
        newest = (1, 6) if self._context.adapter.version >= (1, 3) else (1, 5)
        if self.module.version > newest:
            raise FeatureError(
                "the module is SPIR-V {}.{}; {} takes up to {}.{}. Target Vulkan 1.2.".format(
                    *self.module.version, name, *newest
                )
            )
        missing = lacking(features, self.module)
        if missing:
            raise FeatureError(f"the module needs {', '.join(missing)}, which {name} lacks.")
        if self.subgroup_size is not None and self.subgroup_size not in features.subgroup_sizes:
            sizes = ", ".join(map(str, sorted(features.subgroup_sizes)))
            raise FeatureError(f"{name} has subgroups of {sizes}, not {self.subgroup_size}.")
        check_bindings(self._context, self.bindings)

    def _check_limits(self) -> None:
        features, entry = self._context.features, self.entry
        room = features.max_push_constant_bytes
        axes = zip("xyz", self.local_size, features.max_local_size, strict=True)
        for what, wanted, limit in (
            *((f"invocations along {axis}", size, limit) for axis, size, limit in axes),
            ("invocations in a workgroup", math.prod(self.local_size), features.max_invocations),
            ("bytes of shared memory", entry.shared_bytes, features.max_shared_bytes),
            ("bytes of push constants", entry.push_constant_bytes, room),
            ("bytes of arguments", self.argument_bytes, MAX_UPDATE_BYTES),
        ):
            if wanted > limit:
                raise LimitError(
                    f"the module needs {wanted:,} {what}; {self.device.name} allows {limit:,}."
                )
        if round_up(self.argument_bytes, 4) < entry.push_constant_bytes or self.argument_bytes < 0:
            raise ArgumentError(
                f"argument_bytes is {self.argument_bytes}, but the module declares "
                f"{entry.push_constant_bytes} bytes of push constants."
            )

    def _own(self, handle: Any) -> Any:
        self._handles.insert(0, handle)
        return handle

    def _build(self, spirv: bytes, cache: Any) -> None:
        context = self._context
        with context.lock:
            context.require_usable()
            context.collect()
        self._set_layouts = [
            self._own(create_set_layout(context, self.bindings, number))
            for number in range(set_count(self.bindings))
        ]
        pushed = min(round_up(self.argument_bytes, 4), self._room)
        layout = struct(
            "PipelineLayoutCreateInfo",
            setLayoutCount=len(self._set_layouts),
            pSetLayouts=ffi.new("VkDescriptorSetLayout[]", self._set_layouts),
            pushConstantRangeCount=int(pushed > 0),
            pPushConstantRanges=struct(
                "PushConstantRange", stageFlags=VK.SHADER_STAGE_COMPUTE_BIT, size=pushed
            ),
        )
        self._layout = self._own(context.create("PipelineLayout", layout))
        code = ffi.new("uint32_t[]", len(spirv) // 4)
        ffi.memmove(code, spirv, len(spirv))
        shader = context.create(
            "ShaderModule", struct("ShaderModuleCreateInfo", codeSize=len(spirv), pCode=code)
        )
        try:
            stage = self._stage(shader)
            info = struct("ComputePipelineCreateInfo", stage=stage[0], layout=self._layout)
            info.flags = CAPTURE if STATISTICS in context.adapter.extensions else 0
            handle = ffi.new("VkPipeline*")
            context.call("vkCreateComputePipelines", cache, 1, info, NULL, handle)
            self._handle = self._own(context.handles.adopt("Pipeline", handle[0]))
        finally:
            context.destroy(shader)

    def _stage(self, shader: Any) -> Any:
        adapter = self._context.adapter
        entries, data = [], b""
        for constant in (item for item in self.module.constants if item.specialized):
            value = pack_scalar(constant.name, constant.dtype, constant.value)
            entries.append((constant.id, len(data), len(value)))
            data += value
        specialization = struct(
            "SpecializationInfo",
            mapEntryCount=len(entries),
            pMapEntries=ffi.new("VkSpecializationMapEntry[]", entries),
            dataSize=len(data),
            pData=ffi.new("char[]", data),
        )
        size, required, flags = self.subgroup_size, NULL, 0
        if size is not None and adapter.controls_subgroup_size:
            most = size * adapter.properties.maxComputeWorkgroupSubgroups
            if math.prod(self.local_size) > most:
                raise LimitError(
                    f"the module needs {math.prod(self.local_size):,} invocations in a workgroup; "
                    f"with subgroups of {size}, {adapter.name} allows {most:,}."
                )
            required = struct(
                "PipelineShaderStageRequiredSubgroupSizeCreateInfo", requiredSubgroupSize=size
            )
            if "computeFullSubgroups" in adapter.bits and self.local_size[0] % size == 0:
                flags = VK.PIPELINE_SHADER_STAGE_CREATE_REQUIRE_FULL_SUBGROUPS_BIT
        return struct(
            "PipelineShaderStageCreateInfo",
            pNext=required,
            flags=flags,
            stage=VK.SHADER_STAGE_COMPUTE_BIT,
            module=shader,
            pName=ffi.new("char[]", self.entry.name.encode()),
            pSpecializationInfo=specialization if entries else NULL,
        )

    def _block(self, arguments: Any) -> bytes:
        """A launch's arguments, checked and padded to whole words."""
        try:
            block = memoryview(arguments).tobytes()
        except TypeError:
            raise ArgumentError(
                f"arguments must be bytes, not {type(arguments).__name__}; see Pipeline.pack."
            ) from None
        if len(block) != self.argument_bytes:
            raise ArgumentError(
                f"the pipeline takes {self.argument_bytes} bytes of arguments; got {len(block)}."
            )
        return block + bytes(-len(block) % 4)

    def pack(self, /, **values: Any) -> bytes:
        """The arguments of a launch, from the push constants by name.

        A `Buffer` stands for its address.
        """
        for name, value in values.items():
            if isinstance(value, Buffer):
                value._span(self._context, 0, None)
                values[name] = value.address
        return pack_fields(self.entry.push_constants, values, self.argument_bytes)

    def run(self, groups: int | Sequence[int], /, *buffers: Any, **push_constants: Any) -> None:
        """Launch on the default stream, and wait.

        Each of `buffers` is a `Buffer` or a NumPy array, in the order of `bindings`. Arrays are
        copied to the device, and back unless the module declares the binding read-only.
        """
        device, stream = self.device, self.device.default_stream
        arguments = self.pack(**push_constants)
        given = in_order(self.bindings, buffers)
        arrays: dict[int, np.ndarray] = {}
        written = set()
        for binding, value in zip(self.bindings, given, strict=True):
            if not isinstance(value, Buffer):
                _check_array(binding, value)
                arrays[id(value)] = value
                if binding.writable:
                    written.add(id(value))
        for key in written:
            if any(
                np.shares_memory(arrays[key], b) for b in arrays.values() if b is not arrays[key]
            ):
                raise ArgumentError(
                    "an array that the module may write overlaps another. Pass views of one Buffer."
                )
        copies = {key: device.to_buffer(array) for key, array in arrays.items()}
        stream.launch(self, groups, arguments, [copies.get(id(value), value) for value in given])
        for key in written:
            arrays[key][...] = copies[key].read(arrays[key].dtype).reshape(arrays[key].shape)
        stream.synchronize()


def _check_array(binding: Binding, array: Any) -> None:
    subject = f"the value for {binding.name!r}"
    if not isinstance(array, np.ndarray):
        raise ArgumentError(f"{subject} must be an array or a Buffer, not {type(array).__name__}.")
    if binding.dtype is not None and array.dtype != binding.dtype:
        raise ArgumentError(f"{subject} holds {array.dtype}; the module expects {binding.dtype}.")
    if not array.dtype.isnative:
        raise ArgumentError(f"{subject} holds {array.dtype}, which has the other byte order.")
    # A shader's vec3 and structures are padded, and NumPy's rows and records seldom are.
    stride, is_record = binding.stride, array.dtype.names is not None
    item = array.itemsize * (1 if is_record or array.ndim < 2 else array.shape[-1])
    if item and stride % item and (item % stride if is_record else item < stride):
        raise ArgumentError(
            f"{subject} has items of {item} bytes; the module's are {stride} bytes apart. "
            "Pad them to that size, as a vec3 is to four numbers."
        )
    if binding.writable and not array.flags.writeable:
        raise ArgumentError(f"{subject} is read-only, and the module may write it.")

"""Descriptor sets, for modules that take buffers through bindings and not by address."""

from __future__ import annotations

import functools
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

from nv_runtime.errors import ArgumentError, FeatureError, LimitError
from nv_runtime.memory.buffer import Buffer, span_of
from nv_runtime.spirv import Binding
from nv_runtime.vulkan.context import Context
from nv_runtime.vulkan.encoder import BIND_POINT, Encoder
from nv_runtime.vulkan.loader import NULL, VK, ffi, struct

if TYPE_CHECKING:
    from nv_runtime.pipelines.pipeline import Pipeline

T = TypeVar("T")
Buffers = Sequence[Buffer] | Mapping[str, Buffer]

_TYPES = {
    "storage": VK.DESCRIPTOR_TYPE_STORAGE_BUFFER,
    "uniform": VK.DESCRIPTOR_TYPE_UNIFORM_BUFFER,
}


def check_bindings(context: Context, bindings: Sequence[Binding]) -> None:
    features, name = context.features, context.adapter.name
    for binding in bindings:
        if binding.kind not in _TYPES:
            raise FeatureError(
                f"binding {binding.name!r} is an image, a sampler or an unbounded array; only "
                "storage and uniform buffers are supported."
            )
    kinds = Counter(binding.kind for binding in bindings)
    for what, wanted, limit in (
        ("storage buffers", kinds["storage"], features.max_storage_bindings),
        ("uniform buffers", kinds["uniform"], features.max_uniform_bindings),
        ("descriptor sets", set_count(bindings), features.max_descriptor_sets),
    ):
        if wanted > limit:
            raise LimitError(f"the module binds {wanted:,} {what}; {name} allows {limit:,}.")


def set_count(bindings: Sequence[Binding]) -> int:
    return max((binding.set + 1 for binding in bindings), default=0)


def create_set_layout(context: Context, bindings: Sequence[Binding], number: int) -> Any:
    counts = Counter((b.binding, _TYPES[b.kind]) for b in bindings if b.set == number)
    entries = [(*key, count, VK.SHADER_STAGE_COMPUTE_BIT) for key, count in counts.items()]
    info = struct(
        "DescriptorSetLayoutCreateInfo",
        bindingCount=len(entries),
        pBindings=ffi.new("VkDescriptorSetLayoutBinding[]", entries),
    )
    return context.create("DescriptorSetLayout", info)


def in_order(bindings: Sequence[Binding], given: Sequence[T] | Mapping[str, T] | None) -> list[T]:
    """One value for each binding, from a sequence or from a mapping by name."""
    names = [binding.name for binding in bindings]
    if isinstance(given, Mapping):
        if set(given) == set(names):
            return [given[name] for name in names]
        found = ", ".join(map(str, given)) or "none"
    else:
        if len(given or ()) == len(names):
            return list(given or ())
        found = str(len(given or ()))
    raise ArgumentError(f"the module binds {len(names)} buffers ({', '.join(names)}); got {found}.")


def match_buffers(
    context: Context, bindings: Sequence[Binding], buffers: Buffers | None
) -> list[Buffer]:
    """The buffers for `bindings`, each checked against what the module declares."""
    features, properties = context.features, context.adapter.properties
    ordered = in_order(bindings, buffers)
    for binding, buffer in zip(bindings, ordered, strict=True):
        start, nbytes = span_of(buffer, context, 0, None)
        subject = f"the buffer for {binding.name!r}"
        limit = getattr(features, f"max_{binding.kind}_binding_bytes")
        alignment = getattr(properties, f"min{binding.kind.title()}BufferOffsetAlignment")
        if nbytes < max(binding.min_bytes, 1):
            raise ArgumentError(
                f"{subject} has {nbytes:,} bytes and needs at least {max(binding.min_bytes, 1):,}."
            )
        if nbytes > limit:
            raise LimitError(
                f"{subject} has {nbytes:,} bytes; {context.adapter.name} binds at most {limit:,}."
            )
        if start % alignment:
            raise ArgumentError(f"{subject} must start at a multiple of {alignment} bytes.")
    return ordered


def bind_descriptors(encoder: Encoder, pipeline: Pipeline, buffers: list[Buffer]) -> None:
    """Bind `buffers` through sets that last as long as the commands do."""
    context, layouts = encoder.context, pipeline._set_layouts
    context.collect()
    sizes = list(Counter(_TYPES[binding.kind] for binding in pipeline.bindings).items())
    info = struct(
        "DescriptorPoolCreateInfo",
        maxSets=len(layouts),
        poolSizeCount=len(sizes),
        pPoolSizes=ffi.new("VkDescriptorPoolSize[]", sizes),
    )
    pool = context.create("DescriptorPool", info)
    encoder.release_later(functools.partial(context.destroy, pool))
    encoder.keep(buffers)
    request = struct(
        "DescriptorSetAllocateInfo",
        descriptorPool=pool,
        descriptorSetCount=len(layouts),
        pSetLayouts=ffi.new("VkDescriptorSetLayout[]", layouts),
    )
    sets = ffi.new("VkDescriptorSet[]", len(layouts))
    context.call("vkAllocateDescriptorSets", request, sets)
    for binding, buffer in zip(pipeline.bindings, buffers, strict=True):
        span = (buffer.allocation._buffer, buffer.offset, buffer.nbytes)
        write = struct(
            "WriteDescriptorSet",
            dstSet=sets[binding.set],
            dstBinding=binding.binding,
            dstArrayElement=binding.element,
            descriptorCount=1,
            descriptorType=_TYPES[binding.kind],
            pBufferInfo=ffi.new("VkDescriptorBufferInfo*", span),
        )
        context.vk.vkUpdateDescriptorSets(context.handle, 1, write, 0, NULL)
    context.vk.vkCmdBindDescriptorSets(
        encoder.commands, BIND_POINT, pipeline._layout, 0, len(layouts), sets, 0, NULL
    )

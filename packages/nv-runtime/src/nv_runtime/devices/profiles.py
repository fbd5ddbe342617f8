"""Masks that lower a device to what other vendors' devices typically report.

A mask only takes away: it shows how code copes with missing features and lower limits, not how
that vendor's driver behaves.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from types import MappingProxyType
from typing import Any

from nv_runtime.features import Features

_NOT_FEATURES = (
    "subgroup_size",
    "subgroup_sizes",
    "is_cpu",
    "caps_loops",
    "forgets_loads",
    "fences_wait",
    "folds_floats",
    "breaks_idioms",
)
_COMMON = {"max_groups": (65535, 65535, 65535), "external_memory": False, "host_import": False}

_PROFILES: dict[str, dict[str, Any]] = {
    # The least that Vulkan 1.2 allows.
    "minimum": {
        name: value
        for name, value in dataclasses.asdict(Features()).items()
        if name not in _NOT_FEATURES
    },
    # A discrete RDNA 2 card.
    "amd": {
        **_COMMON,
        "subgroup_size": 32,
        "float_atomic_add": (),
        "shared_float_atomic_add": (32,),
        "max_push_constant_bytes": 128,
        "max_shared_bytes": 32768,
        "max_allocation_bytes": 2**31,
        "max_allocations": 4096,
        "unified_memory": False,
        "host_import": True,
        "queues": 4,
    },
    # Integrated Xe graphics.
    "intel": {
        **_COMMON,
        "float64": False,
        "int64": False,
        "float_atomic_add": (),
        "shared_float_atomic_add": (),
        "max_push_constant_bytes": 128,
        "max_shared_bytes": 32768,
        "max_local_size": (1024, 1024, 64),
        "queues": 1,
    },
    # Apple silicon through MoltenVK.
    "apple": {
        **_COMMON,
        "float64": False,
        "int64_atomics": False,
        "shared_int64_atomics": False,
        "shared_float_atomic_add": (),
        "memory_model": False,
        "maximal_reconvergence": False,
        "preserve_subnormals": (),
        "round_to_even": (),
        "max_shared_bytes": 32768,
        "max_storage_bindings": 31,
        "queues": 1,
    },
    # Arm's Valhall generation.
    "mali": {
        **_COMMON,
        "subgroup_size": 16,
        "float64": False,
        "int64": False,
        "float_atomic_add": (),
        "shared_float_atomic_add": (),
        "maximal_reconvergence": False,
        "max_push_constant_bytes": 128,
        "max_shared_bytes": 32768,
        "max_invocations": 512,
        "max_local_size": (512, 512, 512),
        "max_allocation_bytes": 2**31,
        "max_storage_binding_bytes": 2**28,
        "max_descriptor_sets": 4,
        "unified_memory": False,
        "cached_coherent_memory": False,
        "timestamps": False,
        "queues": 2,
    },
}

#: Masks for `open_device`, by name.
PROFILES: Mapping[str, Mapping[str, Any]] = MappingProxyType(
    {name: MappingProxyType(mask) for name, mask in _PROFILES.items()}
)

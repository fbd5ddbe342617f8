"""Masks that lower a device to what other vendors' drivers report.

A mask only takes away: it shows how code copes with missing features and lower limits, not how
that vendor's driver behaves.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from types import MappingProxyType
from typing import Any

from nv_runtime.features import FAULTS, Features

_NOT_FEATURES = ("subgroup_size", "subgroup_sizes", "is_cpu", *FAULTS)
_COMMON = {
    "max_groups": (65535, 65535, 65535),
    "external_memory": False,
    "external_semaphores": False,
    "host_import": False,
    "matrix_shapes": (),
}
#: What Mesa's drivers for GPUs have in common.
_MESA = {**_COMMON, "float_atomic_add": (), "max_push_constant_bytes": 256}
_AMD = {
    **_MESA,
    "shared_float_atomic_add": (32,),
    "max_shared_bytes": 65536,
    "max_allocation_bytes": 2**32 - 4,
    "unified_memory": False,
    "host_import": True,
    "queues": 4,
}
_WITHOUT_DOUBLES = {
    **_MESA,
    "float64": False,
    "shared_int64_atomics": False,
    "shared_float_atomic_add": (),
    "max_shared_bytes": 32768,
    "queues": 1,
}

_PROFILES: dict[str, dict[str, Any]] = {
    # The least that Vulkan 1.2 allows.
    "minimum": {
        name: value
        for name, value in dataclasses.asdict(Features()).items()
        if name not in _NOT_FEATURES
    },
    # A Radeon RX 6800, of RDNA 2.
    "amd": {**_AMD, "subgroup_size": 32},
    # A Radeon RX 580, of GCN.
    "amd-gcn": {**_AMD, "subgroup_size": 64, "float16": False},
    # Integrated Xe graphics.
    "intel": {**_WITHOUT_DOUBLES, "max_shared_bytes": 49152},
    # An Apple M1 under Linux.
    "asahi": {
        **_WITHOUT_DOUBLES,
        "int64_atomics": False,
        "preserve_subnormals": (16,),
        "max_local_size": (1024, 1024, 64),
    },
    # An Adreno 740.
    "adreno": {
        **_WITHOUT_DOUBLES,
        "subgroup_size": 128,
        "maximal_reconvergence": False,
        "preserve_subnormals": (),
        "max_storage_binding_bytes": 2**27,
    },
    # A Mali-G610 under Mesa.
    "panfrost": {
        **_WITHOUT_DOUBLES,
        "subgroup_size": 16,
        "shared_int64_atomics": True,
        "unified_memory": False,
        "cached_coherent_memory": False,
        "queues": 2,
    },
    # Apple silicon through MoltenVK.
    "apple": {
        **_COMMON,
        "float64": False,
        "int64_atomics": False,
        "shared_int64_atomics": False,
        "shared_float_atomic_add": (),
        "maximal_reconvergence": False,
        "preserve_subnormals": (),
        "round_to_even": (),
        "max_shared_bytes": 32768,
        "max_storage_bindings": 31,
        "queues": 1,
    },
    # Arm's own driver for its Valhall generation.
    "mali": {
        **_COMMON,
        "subgroup_size": 16,
        "float64": False,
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

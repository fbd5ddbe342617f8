"""The kinds of device that an exported kernel is compiled for, the best first.

Nothing is probed where the file is loaded. So each level trusts no arithmetic that Vulkan does not
promise, and guards against every fault whose remedy does no harm on other drivers.
"""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

from nv_compiler import Features

_NVIDIAS_DRIVER = 4  # VK_DRIVER_ID_NVIDIA_PROPRIETARY
_SINGLE, _BOTH = frozenset({32}), frozenset({32, 64})


class Level(NamedTuple):
    features: Features
    #: What must be so of the device, beyond what a module's own capabilities say.
    only_where: dict[str, object]
    #: The widths of subgroup to compile for, if the kernel depends on one.
    widths: tuple[int, ...]


_LEAST = Features(
    subgroup_operations=frozenset({"vote", "ballot", "shuffle", "arithmetic"}),
    # The device's real limits are checked when the module is loaded.
    max_shared_bytes=64 << 10,
    max_invocations=1024,
    max_local_size=(1024, 1024, 1024),
    folds_floats=True,
    breaks_idioms=True,
    forgets_loads=True,
    misreads_signs=True,
    loads_idly=True,
    misrounds_unsigned=True,
)
_SMALL = replace(_LEAST, preserve_specials=_SINGLE)
_INTEGERS = replace(_SMALL, int8=True, int16=True, int64=True, storage8=True, storage16=True)
_WIDE = replace(
    _INTEGERS,
    float64=True,
    int64_atomics=True,
    shared_int64_atomics=True,
    memory_model=True,
    preserve_specials=_BOTH,
    round_to_even=_BOTH,
)
_NVIDIA = replace(
    _WIDE,
    float_atomic_add=_BOTH,
    shared_float_atomic_add=_BOTH,
    subgroup_extended_types=True,
    fused_multiply_add=_BOTH,
    accurate_exp2=True,
    rounds_doubles=True,
    folds_floats=False,
    forgets_loads=False,
    misreads_signs=False,
    loads_idly=False,
    misrounds_unsigned=False,
)
_NO_DOUBLES = replace(
    _INTEGERS, int64_atomics=True, memory_model=True, breaks_spills=True, breaks_int64=True
)
_METAL = replace(_INTEGERS, through_metal=True)
_PLAIN: dict[str, object] = {"caps_loops": False, "fences_wait": False, "through_metal": False}
_ANY_WIDTH = (32, 64, 16, 8, 4, 128)
#: The last uses none of the driver's subgroups, for the Macs that misreport them.
_METAL_WIDTHS = (32, 64, 1)

LEVELS = (
    Level(_NVIDIA, {"driver_id": _NVIDIAS_DRIVER}, (32,)),
    *(
        Level(
            replace(f, caps_loops=True, fences_wait=True, is_cpu=True),
            {"caps_loops": True},
            (8, 4, 16),
        )
        for f in (_WIDE, _LEAST)
    ),
    Level(replace(_METAL, lacks_fences=True), {"through_metal": True}, _METAL_WIDTHS),
    Level(_METAL, {"through_metal": True, "lacks_fences": False}, _METAL_WIDTHS),
    # A module without floats would load on a device without float64 too.
    Level(_WIDE, _PLAIN | {"breaks_int64": False}, _ANY_WIDTH),
    Level(_NO_DOUBLES, _PLAIN, _ANY_WIDTH),
    Level(_SMALL, _PLAIN, _ANY_WIDTH),
    Level(_LEAST, _PLAIN, _ANY_WIDTH),
)

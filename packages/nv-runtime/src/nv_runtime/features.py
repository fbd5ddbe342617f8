"""What a device can do, as one value that can be lowered to stand in for a smaller device."""

from __future__ import annotations

import dataclasses
from dataclasses import dataclass
from typing import Any

from nv_runtime.errors import ArgumentError


@dataclass(frozen=True, kw_only=True)
class Features:
    """What a device offers beyond Vulkan 1.2 with buffer device addresses.

    The defaults are what every such device has. Sets of integers hold float widths in bits,
    unless their comment says otherwise.
    """

    int8: bool = False
    int16: bool = False
    int64: bool = False
    float16: bool = False
    float64: bool = False
    storage8: bool = False
    storage16: bool = False

    int64_atomics: bool = False
    shared_int64_atomics: bool = False
    float_atomic_add: frozenset[int] = frozenset()
    shared_float_atomic_add: frozenset[int] = frozenset()
    #: The Vulkan memory model, with device scope.
    memory_model: bool = False

    #: The width that pipelines run with unless they ask for another: 32 where the device can.
    subgroup_size: int = 1
    #: The widths that a pipeline may ask for.
    subgroup_sizes: frozenset[int] = frozenset()
    #: Any of "vote", "arithmetic", "ballot", "shuffle", "shuffle_relative", "clustered", "quad".
    subgroup_operations: frozenset[str] = frozenset()
    #: Subgroup operations take 8-, 16- and 64-bit types.
    subgroup_extended_types: bool = False
    maximal_reconvergence: bool = False
    #: What a subgroup multiplies on matrix cores: "float16" or "bfloat16", which are summed in
    #: float32, or "int8", summed in int32; then the rows, columns and depth.
    matrix_shapes: frozenset[tuple[str, int, int, int]] = frozenset()

    preserve_specials: frozenset[int] = frozenset()
    preserve_subnormals: frozenset[int] = frozenset()
    round_to_even: frozenset[int] = frozenset()
    #: The SPIR-V capabilities on offer that no other field stands for.
    other_capabilities: frozenset[str] = frozenset()

    max_push_constant_bytes: int = 128
    max_shared_bytes: int = 16384
    max_invocations: int = 128
    max_local_size: tuple[int, int, int] = (128, 128, 64)
    max_groups: tuple[int, int, int] = (65535, 65535, 65535)
    #: The largest buffer.
    max_allocation_bytes: int = 2**30
    #: How many blocks of memory the driver hands out. Buffers share blocks.
    max_allocations: int = 4096
    #: The size of the heap that buffers come from.
    memory_bytes: int = 2**30
    #: The largest buffer behind a descriptor. Access by address has no such limit.
    max_storage_binding_bytes: int = 2**27
    max_uniform_binding_bytes: int = 16384
    max_storage_bindings: int = 4
    max_uniform_bindings: int = 12
    max_descriptor_sets: int = 4

    #: How many streams can run side by side.
    queues: int = 1
    timestamps: bool = False
    #: Vulkan 1.3's barriers, which take fewer arguments and so make a launch cheaper.
    synchronization2: bool = False
    #: The host reads the device's memory as fast as its own, so that copies need no staging.
    unified_memory: bool = False
    #: Some host memory is both cached and coherent, so that staging needs no flushes.
    cached_coherent_memory: bool = False
    #: `Device.pin` works.
    host_import: bool = False
    #: `Allocation.export_fd` works.
    external_memory: bool = False
    #: `Semaphore.export_fd` works.
    external_semaphores: bool = False
    #: The number of multiprocessors, or 0 where the driver does not tell.
    compute_units: int = 0
    is_cpu: bool = False

    # Faults of drivers, presumed from their names and versions.

    #: The driver ends loops after 65,535 iterations, counted over a whole shader.
    caps_loops: bool = False
    #: It loses what an invocation loaded in a loop of one exit, if others stay there longer.
    forgets_loads: bool = False
    #: The driver compares a widened negative word with a constant as if it were large.
    misreads_signs: bool = False
    #: It loads from an address that all invocations share even where none of them runs.
    loads_idly: bool = False
    #: It takes any fence for a barrier, and loses the invocations that reach one alone.
    fences_wait: bool = False
    #: It drops operations on a constant 0, and conversions, that would change a float.
    folds_floats: bool = False
    #: It can miscompile what it recognises as 64-bit saturation, a carry or a negation.
    breaks_idioms: bool = False
    #: It translates modules to Metal's language, which moves loads and knows fewer operations.
    through_metal: bool = False
    #: It makes a workgroup's barrier of each fence, as MoltenVK does before 1.4 or macOS 15.
    lacks_fences: bool = False
    #: It picks a width of subgroup for each pipeline, and reports another. So none is offered.
    misreports_subgroups: bool = False
    #: It takes minutes to compile the phis of a long loop.
    slow_phis: bool = False
    #: A workgroup may wait until another ends though a core is idle, and not in every launch.
    stalls_groups: bool = False
    #: It takes minutes to compile a long kernel that runs out of registers.
    slow_spills: bool = False
    #: Its compiler can crash on a very long kernel that runs out of registers.
    breaks_spills: bool = False
    #: Its compiler crashes on some loops with 64-bit integers, and builds them in pairs of words.
    breaks_int64: bool = False
    #: The system resets the device if one submission takes more than a few seconds.
    has_watchdog: bool = False

    def masked(self, **changes: Any) -> Features:
        """What this device has in common with one whose fields are `changes`.

        Flags are and-ed, sets intersected and limits lowered, so nothing is ever gained.
        `subgroup_size` changes only to one of `subgroup_sizes`.
        """
        known = {field.name for field in dataclasses.fields(self)}
        if unknown := sorted(changes.keys() - known):
            raise ArgumentError(
                f"no feature is called {unknown[0]!r}; there are {', '.join(sorted(known))}."
            )
        common = {name: _common(getattr(self, name), value) for name, value in changes.items()}
        size = changes.get("subgroup_size", self.subgroup_size)
        size = common["subgroup_size"] = size if size in self.subgroup_sizes else self.subgroup_size
        common["subgroup_sizes"] = common.get("subgroup_sizes", self.subgroup_sizes) | {size}
        if not common.get("int64", self.int64):
            common.update(int64_atomics=False, shared_int64_atomics=False)
        if not common.get("float64", self.float64):
            for name in ("float_atomic_add", "shared_float_atomic_add"):
                common[name] = common.get(name, getattr(self, name)) - {64}
        offered = dataclasses.replace(self, **common)
        return dataclasses.replace(offered, matrix_shapes=offered._usable_matrix_shapes())

    def _usable_matrix_shapes(self) -> frozenset[tuple[str, int, int, int]]:
        """Those of `matrix_shapes` for which the device has all else that a module needs."""
        has_type = {"float16": self.float16, "bfloat16": True, "int8": self.int8}
        usable = self.memory_model and "CooperativeMatrixKHR" in self.other_capabilities
        return frozenset(shape for shape in self.matrix_shapes if usable and has_type[shape[0]])


#: The fields that are faults of a driver, and not something that it offers.
FAULTS = (
    "caps_loops",
    "forgets_loads",
    "misreads_signs",
    "loads_idly",
    "fences_wait",
    "folds_floats",
    "breaks_idioms",
    "through_metal",
    "lacks_fences",
    "misreports_subgroups",
    "slow_phis",
    "stalls_groups",
    "slow_spills",
    "breaks_spills",
    "breaks_int64",
    "has_watchdog",
    # These are only ever found by running a kernel, so nv-compiler alone has them.
    "misrounds_unsigned",
    "scatters_lanes",
    "forces_fast_math",
)


def _common(own: Any, other: Any) -> Any:
    if isinstance(own, bool):
        return own and bool(other)
    if isinstance(own, frozenset):
        return own & frozenset(other)
    if isinstance(own, tuple):
        return tuple(min(pair) for pair in zip(own, other, strict=True))
    return min(own, other)

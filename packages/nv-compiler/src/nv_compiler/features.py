"""The description of the device that a module is compiled for."""

from __future__ import annotations

import dataclasses
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True, kw_only=True)
class Features:
    """What a device offers beyond Vulkan 1.2 with buffer device addresses.

    The defaults promise nothing, so a module compiled for ``Features()`` runs on every device.
    Sets of integers hold float widths in bits.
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

    #: The width that the pipeline will run with.
    subgroup_size: int = 1
    #: Any of "vote", "ballot", "shuffle" and "arithmetic".
    subgroup_operations: frozenset[str] = frozenset()
    #: Subgroup operations take 64-bit integers.
    subgroup_extended_types: bool = False
    maximal_reconvergence: bool = False
    #: What matrix cores multiply: "float16", "bfloat16" or "int8", then rows, columns and depth.
    matrix_shapes: frozenset[tuple[str, int, int, int]] = frozenset()

    preserve_specials: frozenset[int] = frozenset()
    preserve_subnormals: frozenset[int] = frozenset()
    round_to_even: frozenset[int] = frozenset()

    max_push_constant_bytes: int = 128
    max_shared_bytes: int = 16384
    max_invocations: int = 128
    max_local_size: tuple[int, int, int] = (128, 128, 64)

    # Vulkan reports none of the following: they are found by running kernels on the device.

    #: ``Fma`` rounds once.
    fused_multiply_add: frozenset[int] = frozenset()
    #: Division, and the square root, are correctly rounded even among subnormals.
    exact_division: frozenset[int] = frozenset()
    exact_sqrt: frozenset[int] = frozenset()
    #: float32 ``Exp2`` is close enough on [-1/2, 1/2] to give exp within 2 ulp.
    accurate_exp2: bool = False
    #: ``Floor``, ``Ceil``, ``Trunc`` and ``RoundEven`` are right for large doubles.
    rounds_doubles: bool = False
    #: The driver drops operations on a constant 0, and conversions, that would change a float.
    folds_floats: bool = False
    #: The driver can miscompile what it recognises as 64-bit saturation, a carry or a negation.
    breaks_idioms: bool = False
    #: The driver ends long loops early, so that each loop must check how it ended.
    caps_loops: bool = False
    #: What a thread loaded in a loop is lost if others stay longer, unless the loop has two exits.
    forgets_loads: bool = False
    #: The driver compares a widened negative word with a constant as if it were large.
    misreads_signs: bool = False
    #: The driver loads from an address that all threads share even where none of them runs.
    loads_idly: bool = False
    #: The driver takes any fence for a barrier, and loses the threads that reach one alone.
    fences_wait: bool = False
    #: The driver translates modules to Metal's language, which moves loads and lacks operations.
    through_metal: bool = False
    #: The driver would make a workgroup's barrier of each fence, though threads run apart.
    lacks_fences: bool = False
    #: The driver rounds twice when it converts an unsigned integer above 2**31 to float32.
    misrounds_unsigned: bool = False
    #: The driver takes minutes over the phis of a long loop, so variables stay in memory.
    slow_phis: bool = False
    #: The driver takes minutes to spill in a long kernel, so such a one is written for `slow_phis`.
    slow_spills: bool = False
    #: The driver can crash on phis that it spills, so the longest kernels are written so too.
    breaks_spills: bool = False
    #: The driver can crash on 64-bit integers that a loop carries, so they are computed in halves.
    breaks_int64: bool = False
    #: The lanes of a subgroup need not be neighbouring invocations.
    scatters_lanes: bool = False
    #: Subgroups are not as wide as the driver says, so each thread is made a subgroup of its own.
    misreports_subgroups: bool = False
    #: The driver reorders float arithmetic, or drops NaN and signed zeros, whatever a module asks.
    forces_fast_math: bool = False
    #: The device is a processor with a few wide cores, which gains nothing from merged threads.
    is_cpu: bool = False

    #: The device's kernels check themselves, and its launcher supplies their `Shader.ledger`.
    checked: bool = False

    @classmethod
    def of(cls, description: object, **changes: Any) -> Features:
        """Take each field from the attribute of the same name, where `description` has one."""
        names = (field.name for field in dataclasses.fields(cls))
        found = {name: getattr(description, name) for name in names if hasattr(description, name)}
        return cls(**{**found, **changes})

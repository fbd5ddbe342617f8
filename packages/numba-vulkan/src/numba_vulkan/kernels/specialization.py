"""What a compiled kernel may assume about its launches."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from numba_vulkan.base.modes import Mode
from numba_vulkan.base.parameters import Parameter

if TYPE_CHECKING:
    from numba.core import types

    from nv_compiler import Features


DEFAULT_LOCAL_SIZES = {1: (64,), 2: (8, 8), 3: (4, 4, 4)}


@dataclass(frozen=True, kw_only=True)
class Specialization:
    """All that a compiled kernel may assume about its launches."""

    argtypes: tuple[types.Type, ...]
    mode: Mode
    features: Features
    local_size: tuple[int, int, int]
    #: ``(index, earlier)`` for arguments that share memory. The others reach memory of their own.
    aliases: tuple[tuple[int, int], ...] = ()
    #: For the array at a `Parameter.path`, a power of 2 that divides each element's address. It
    #: spares a packed record whose fields happen to be aligned from being read byte by byte.
    alignments: tuple[tuple[tuple[int, ...], int], ...] = ()
    #: A power of 2 that each of these parameters is a multiple of.
    multiples: tuple[tuple[Parameter, int], ...] = ()
    #: The paths of the arrays that lie in C order, though a signature gave them any layout.
    contiguous: tuple[tuple[int, ...], ...] = ()
    #: Each array's extents and size, and the threads along each axis, are below 2**31.
    small: bool = False
    # These are those of `nv_compiler.Options`.
    free_axes: int = 0
    dynamic_shared: int = 0
    split_grid: bool = False
    merge: int | None = 1
    sparse_grid: bool = False
    span: int = 16
    frugal: bool = False


def portable_features(mode: Mode) -> Features:
    """The device that is assumed where none is given: CUDA's limits, and the types `mode` keeps."""
    from nv_compiler import Features

    return Features(
        int64=not mode.ints,
        int64_atomics=not mode.ints,
        shared_int64_atomics=not mode.ints,
        float64=not mode.floats,
        subgroup_size=32,
        subgroup_operations=frozenset({"vote", "ballot", "shuffle", "arithmetic"}),
        max_shared_bytes=48 << 10,
        max_invocations=1024,
        max_local_size=(1024, 1024, 64),
        checked=mode.checked,
    )

"""What the caller knows about the launches that a module will serve."""

from __future__ import annotations

from dataclasses import dataclass, field

#: What a block may have on every CUDA device: threads in all, threads by axis, and shared memory.
CUDA_THREADS, CUDA_LOCAL_SIZE, CUDA_SHARED_BYTES = 1024, (1024, 1024, 64), 48 << 10


@dataclass(frozen=True, kw_only=True)
class Options:
    """How to compile one kernel."""

    #: The workgroup as the kernel sees it.
    local_size: tuple[int, int, int] = (64, 1, 1)
    #: Each launch gives the sizes of so many axes, from x on, and the others are 1. `local_size` is
    #: then one row, with room for the most threads. See `Shader.needs_size`.
    free_axes: int = 0
    #: Compute ``double`` in 32 bits. Memory and arguments keep 64.
    narrow_floats: bool = False
    #: Compute ``double`` exactly, with integers, if the device lacks it and it is not narrowed.
    soft_floats: bool = False
    #: Run a workgroup within CUDA's limits even if it exceeds the device's.
    cuda_sizes: bool = False
    #: With `cuda_sizes`: the bytes of dynamic shared memory, if the device has no room for them.
    dynamic_shared: int = 0
    #: Order the shared accesses of each 32 consecutive threads as if they ran in step.
    warps_in_step: bool = False
    #: Move no access across a call of ``nv.stored``. `warps_in_step` turns this on where it must.
    keeps_stores: bool = False
    #: Positions of the pointer parameters whose memory no other parameter reaches.
    distinct: frozenset[int] = frozenset()
    #: ``(position, n)`` for the pointers and integers that are multiples of n, a power of 2.
    multiples: frozenset[tuple[int, int]] = frozenset()
    #: Positions of the integer parameters that lie from 0 to 2**31 - 1.
    extents: frozenset[int] = frozenset()
    #: The grid exceeds the device's limit on groups, so that each dispatch covers a part of it.
    split_grid: bool = False
    #: How many threads one invocation runs, where the kernel cannot tell. None lets the compiler
    #: choose, which suits a grid that fills the device several times over; 1 suits small grids.
    merge: int | None = 1
    #: When the compiler chooses: the most groups along x that it may put in one workgroup.
    span: int = 16
    #: The grid gives each multiprocessor few threads, so a thread's latency counts for most.
    sparse_grid: bool = False
    #: Trade no registers for speed: merge no threads whatever `merge` says, unroll no loops, and
    #: start no loads early. It is for a kernel that a driver's compiler would otherwise spill.
    frugal: bool = False
    #: The contents of external constant globals, by name. Large data is slow to pass as LLVM text.
    tables: tuple[tuple[str, bytes], ...] = field(default=(), repr=False)
    #: The caller can supply `Shader.scratch_bytes`, where large local arrays are then kept.
    scratch: bool = False

"""The order of the passes."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod

from nv_compiler.back.writer import write
from nv_compiler.errors import CompileError
from nv_compiler.features import Features
from nv_compiler.front.optimiser import optimise
from nv_compiler.front.parser import parse
from nv_compiler.front.prelude import ENTRY
from nv_compiler.ir.kernel import Kernel
from nv_compiler.ir.nodes import Function
from nv_compiler.options import Options
from nv_compiler.passes.control.faults import lower_faults
from nv_compiler.passes.control.irreducible import make_reducible
from nv_compiler.passes.control.phis import demote_phis
from nv_compiler.passes.drivers.hiding import hide_floats
from nv_compiler.passes.drivers.loop_cap import check_loop_cap
from nv_compiler.passes.memory.accesses import lower_accesses
from nv_compiler.passes.memory.atomics import lower_atomics
from nv_compiler.passes.memory.ordering import mark_coherence
from nv_compiler.passes.memory.pointers import lower_pointers
from nv_compiler.passes.numbers.contraction import fuse
from nv_compiler.passes.numbers.doubles import lower_doubles
from nv_compiler.passes.numbers.halves import lower_halves
from nv_compiler.passes.numbers.library import legalise
from nv_compiler.passes.numbers.wide_integers import split_integers
from nv_compiler.passes.optimise.cleanup import clean_up, remove_unused
from nv_compiler.passes.optimise.counters import shorten_counters
from nv_compiler.passes.optimise.hoisting import hoist_loads
from nv_compiler.passes.optimise.registers import scalarise_local_arrays, unroll_over_local_arrays
from nv_compiler.passes.optimise.unrolling import unroll_loops
from nv_compiler.passes.threads.barrier_counts import lower_barrier_counts
from nv_compiler.passes.threads.grid import Shape, guard_extra_groups, lower_ids
from nv_compiler.passes.threads.locks import spin_in_rounds, spin_in_turns
from nv_compiler.passes.threads.merging import merge_threads
from nv_compiler.passes.threads.rounds import needs_rounds, run_in_rounds
from nv_compiler.passes.threads.shaping import choose_shape
from nv_compiler.passes.threads.subgroups import lower_subgroups
from nv_compiler.passes.threads.votes import mark_votes
from nv_compiler.passes.threads.warps import lower_warps
from nv_compiler.shader import Shader

#: Of the optimised IR. Drivers take minutes over a tenth of this.
MAX_OPERATIONS = 500_000
_ANY_DEVICE, _DEFAULTS = Features(), Options()


def compile_llvm(
    sources: str | bytes | Sequence[str | bytes],
    entry: str,
    features: Features = _ANY_DEVICE,
    options: Options = _DEFAULTS,
) -> Shader:
    """Compile the function `entry` to a compute module for a device with `features`.

    `sources` is LLVM IR as text or bitcode, or several such modules, which are linked. Raises
    `CompileError` for what cannot run on the device.
    """
    _check_workgroup(options, features)
    text = optimise([sources] if isinstance(sources, str | bytes) else sources, entry, options)
    return compile_optimised(text, ENTRY, features, options)


def compile_optimised(text: str, entry: str, features: Features, options: Options) -> Shader:
    kernel = parse(text, entry)
    if kernel.operations > MAX_OPERATIONS:
        raise CompileError(
            f"the kernel has {kernel.operations:,} operations with its callees inlined; "
            f"the limit is {MAX_OPERATIONS:,}.",
            "Split it into several kernels, or call large functions from a loop.",
        )
    declared = [param.type for param in kernel.function.params]
    _lower_memory(kernel, features, options)
    _lower_floats(kernel, features, options)
    _lower_threads(kernel, features, options)
    return write(kernel, declared, features, text)


def _check_workgroup(options: Options, features: Features) -> None:
    size, limits = options.local_size, features.max_local_size
    if len(size) != 3 or min(size) < 1 or (options.merge is not None and options.merge < 1):
        raise ValueError(
            f"a workgroup needs three positive sizes and merge must be positive: {options}"
        )
    if prod(size) > features.max_invocations or any(map(int.__gt__, size, limits)):
        raise CompileError(
            f"a workgroup of {size} has {prod(size):,} threads; the device allows "
            f"{features.max_invocations:,} in all, and {limits} by axis.",
            "Use a smaller workgroup.",
            needs="max_invocations",
        )


def _lower_memory(kernel: Kernel, features: Features, options: Options) -> None:
    function = kernel.function
    lower_pointers(kernel)
    kernel.function.params = []
    mark_coherence(function, options.distinct)
    lower_atomics(function, features)
    lower_accesses(function, features)
    remove_unused(function)


def _lower_floats(kernel: Kernel, features: Features, options: Options) -> None:
    lower_halves(kernel.function)
    lower_doubles(kernel.function, features, options.narrow_floats)
    fuse(kernel.function, features)
    if features.folds_floats:
        hide_floats(kernel.function)


def _lower_threads(kernel: Kernel, features: Features, options: Options) -> None:
    function = kernel.function
    lower_subgroups(function, features)
    if not spin_in_rounds(function):
        lower_warps(function, features)
    lower_barrier_counts(function)
    in_rounds = needs_rounds(function)
    if in_rounds and not features.is_cpu:
        mark_votes(function)

    shape = choose_shape(function, features, options, in_rounds)
    kernel.local_size, kernel.merged = shape.dispatched, shape.merged
    kernel.groups_per_workgroup = shape.groups_per_workgroup
    guard_extra_groups(function, shape)
    lower_ids(kernel, function, shape)
    if not features.is_cpu or shape.merged > 1:
        _speed_up(function, shape, features, options)
    legalise(function, features)

    demote_phis(function)
    if in_rounds:
        run_in_rounds(kernel)
    spin_in_turns(function)
    make_reducible(function)
    if features.caps_loops:
        check_loop_cap(kernel)
    if reporter := lower_faults(kernel):
        lower_ids(kernel, reporter, shape)
        split_integers(reporter, features)
        clean_up(reporter)
        kernel.function = reporter


def _speed_up(function: Function, shape: Shape, features: Features, options: Options) -> None:
    unroll_over_local_arrays(function)
    shorten_counters(function)
    unroll_loops(function, options.sparse_grid)
    clean_up(function)
    scalarise_local_arrays(function)
    if shape.merged > 1:
        merge_threads(function, shape.merged)
    hoist_loads(function, options.distinct)

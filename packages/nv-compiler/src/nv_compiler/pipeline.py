"""The order of the passes."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache, partial
from math import prod

from nv_compiler import settings
from nv_compiler.analysis.verifying import (
    DEFINED,
    DOMINANCE,
    FITTED,
    NO_POINTERS,
    REDUCIBLE,
    WHOLE_WORDS,
    without,
)
from nv_compiler.back.writer import write
from nv_compiler.errors import CompileError
from nv_compiler.features import Features
from nv_compiler.front.optimiser import optimise
from nv_compiler.front.parser import parse
from nv_compiler.front.prelude import ENTRY
from nv_compiler.ir.kernel import Kernel
from nv_compiler.ir.nodes import Function
from nv_compiler.ir.rewriting import clone_function
from nv_compiler.options import CUDA_LOCAL_SIZE, CUDA_THREADS, Options
from nv_compiler.passes.checking.instrumenting import add_checks
from nv_compiler.passes.control.exits import limit_returns
from nv_compiler.passes.control.faults import lower_faults
from nv_compiler.passes.control.irreducible import make_reducible
from nv_compiler.passes.control.phis import demote_phis
from nv_compiler.passes.drivers.hiding import (
    hide_extensions,
    hide_floats,
    hide_negations,
    hide_ones,
    hide_shifts,
    may_invent_doubles,
)
from nv_compiler.passes.drivers.idle_loads import guard_idle_loads
from nv_compiler.passes.drivers.loop_cap import check_loop_cap
from nv_compiler.passes.drivers.unsigned import convert_by_halves
from nv_compiler.passes.memory.accesses import lower_accesses
from nv_compiler.passes.memory.atomics import lower_atomics
from nv_compiler.passes.memory.ordering import mark_coherence
from nv_compiler.passes.memory.pointers import lower_pointers
from nv_compiler.passes.memory.spilling import spill_local, spill_shared
from nv_compiler.passes.memory.tables import attach_tables
from nv_compiler.passes.numbers.bounding import use_ranges
from nv_compiler.passes.numbers.contraction import fuse
from nv_compiler.passes.numbers.demotion import demote_doubles
from nv_compiler.passes.numbers.division import lower_divisions
from nv_compiler.passes.numbers.doubles import admit_doubles, narrow_doubles
from nv_compiler.passes.numbers.halves import lower_halves
from nv_compiler.passes.numbers.library import expand_math, round_doubles, speculate_math
from nv_compiler.passes.numbers.shared_calls import share_calls
from nv_compiler.passes.numbers.small_integers import promote_integers
from nv_compiler.passes.numbers.soft_doubles import soften_doubles, with_soft_doubles
from nv_compiler.passes.numbers.wide_integers import split_integers
from nv_compiler.passes.optimise.cleanup import clean_up, remove_unused
from nv_compiler.passes.optimise.counters import shorten_counters
from nv_compiler.passes.optimise.hoisting import hoist_loads
from nv_compiler.passes.optimise.joining import join_accesses
from nv_compiler.passes.optimise.registers import scalarise_local_arrays, unroll_over_local_arrays
from nv_compiler.passes.optimise.unrolling import ask_for_unrolling, unroll_loops
from nv_compiler.passes.running import Compilation, Pass, run_passes
from nv_compiler.passes.threads.barrier_counts import lower_barrier_counts
from nv_compiler.passes.threads.barriers import weaken_barriers
from nv_compiler.passes.threads.folding import fold_threads, widest_row
from nv_compiler.passes.threads.grid import Triple, guard_extra_groups, lower_ids
from nv_compiler.passes.threads.idling import depends_on_size, idle_spare_invocations, size_needed
from nv_compiler.passes.threads.locks import spin_in_rounds, spin_in_turns
from nv_compiler.passes.threads.merging import merge_threads
from nv_compiler.passes.threads.rounds import most_shared_bytes, needs_rounds, run_in_rounds
from nv_compiler.passes.threads.shaping import choose_shape
from nv_compiler.passes.threads.stepping import LanesMeet, keep_warps_in_step
from nv_compiler.passes.threads.subgroups import lower_subgroups
from nv_compiler.passes.threads.tiles import lower_tiles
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
    modules = [sources] if isinstance(sources, str | bytes) else sources
    if features.checked:  # Speed is not the aim, and it spares compiling a racy kernel twice.
        options = replace(options, keeps_stores=True)
    text = optimise(modules, entry, options, features.checked)
    # With free axes, a kernel whose lanes may meet is refused, whatever LLVM has kept.
    tentative = not (options.keeps_stores or options.free_axes)
    with suppress(LanesMeet):
        return compile_optimised(text, ENTRY, features, options, tentative=tentative)
    # LLVM sees one thread, so it may have dropped stores that only other lanes read.
    return compile_llvm(modules, entry, features, replace(options, keeps_stores=True))


def compile_optimised(
    text: str, entry: str, features: Features, options: Options, tentative: bool = False
) -> Shader:
    attempt = partial(_compile, text, entry, with_soft_doubles(features), options, tentative)
    try:
        return attempt(0)
    except CompileError as error:
        if not options.cuda_sizes or error.needs != "max_shared_bytes":
            raise
    # What the kernel's arrays left was too little for the passes' own, whose need shows only now.
    return attempt(most_shared_bytes(prod(options.local_size)))


def _compile(
    text: str, entry: str, features: Features, options: Options, tentative: bool, reserved: int
) -> Shader:
    kernel = parse(text, entry)
    if kernel.operations > MAX_OPERATIONS:
        raise CompileError(
            f"the kernel has {kernel.operations:,} operations with its callees inlined; "
            f"the limit is {MAX_OPERATIONS:,}.",
            "Split it into several kernels, or call large functions from a loop.",
        )
    kernel.needs_size = depends_on_size(kernel.function)
    declared = [param.type for param in kernel.function.params]
    compilation = Compilation(kernel, features, options, reserved=reserved, tentative=tentative)
    run_passes(PASSES, compilation, _dumped())
    return write(kernel, declared, compilation.features, text)


def _within(size: Triple, threads: int, by_axis: Triple) -> bool:
    return prod(size) <= threads and all(map(int.__le__, size, by_axis))


def _check_workgroup(options: Options, features: Features) -> None:
    size, limits = options.local_size, features.max_local_size
    if len(size) != 3 or min(size) < 1 or (options.merge is not None and options.merge < 1):
        raise ValueError(
            f"a workgroup needs three positive sizes and merge must be positive: {options}"
        )
    if options.free_axes not in range(4) or (options.free_axes and size[1:] != (1, 1)):
        raise ValueError(f"up to three axes can be free, in a workgroup of one row: {options}")
    allowed = options.cuda_sizes and _within(size, CUDA_THREADS, CUDA_LOCAL_SIZE)
    if not (allowed or _within(size, features.max_invocations, limits)):
        raise CompileError(
            f"a workgroup of {size} has {prod(size):,} threads; the device allows "
            f"{features.max_invocations:,} in all, and {limits} by axis.",
            "Use a smaller workgroup.",
            needs="max_invocations",
        )


def _dumped() -> frozenset[str]:
    asked, names = settings.dumped_passes(), [step.name for step in PASSES]
    if unknown := asked - {"all", *names}:
        raise ValueError(
            f"NV_COMPILER_DUMP names no pass with '{min(unknown)}'. "
            f"Give 'all', or some of: {', '.join(names)}."
        )
    return frozenset(names) if "all" in asked else asked


def _lower_tiles(c: Compilation) -> None:
    # Matrix cores need a subgroup to stay together, and checks make its lanes part at each access.
    features = replace(c.features, matrix_shapes=frozenset()) if c.features.checked else c.features
    lower_tiles(c.kernel, features, c.options.local_size)


def _spill_shared(c: Compilation) -> None:
    spill_shared(c.kernel, c.features.max_shared_bytes - c.reserved, c.options.dynamic_shared)


def _lower_pointers(c: Compilation) -> None:
    lower_pointers(c.kernel)
    c.function.params = []


def _spin_in_rounds(c: Compilation) -> None:
    c.spins_in_rounds = spin_in_rounds(c.function)


def _plan_rounds(c: Compilation) -> None:
    c.in_rounds = needs_rounds(c.function)
    # Votes double the code, and in a checked kernel every access would need one.
    if c.in_rounds and not (c.features.is_cpu or c.features.checked):
        mark_votes(c.function)


def _shape(c: Compilation) -> None:
    options, features = c.options, c.features
    fits = _within(options.local_size, features.max_invocations, features.max_local_size)
    has_pages = bool(c.kernel.scratch_bytes or c.kernel.ledger)
    c.kernel.needs_size |= has_pages or c.in_rounds or not fits
    if c.kernel.needs_size and options.free_axes:
        raise size_needed()
    # What stands in for a missing feature is long, or needs each workgroup to itself.
    if options.frugal or c.kernel.notes or has_pages or not fits:
        options = replace(options, merge=1, split_grid=options.split_grid or has_pages)
    shape = choose_shape(c.function, features, options, c.in_rounds)
    c.shape = shape = shape if fits else replace(shape, flat=True)
    c.kernel.local_size, c.kernel.merged = shape.dispatched, shape.merged
    c.kernel.groups_per_workgroup = shape.groups_per_workgroup
    guard_extra_groups(c.function, shape)


def _for_gpus(c: Compilation) -> bool:
    return not (c.features.is_cpu or c.features.checked) or _merges(c)


def _spends_registers(c: Compilation) -> bool:
    """With float64 in software there are none to spare, and copies of a body slow the driver."""
    is_soft = any(note.kind == "soft_floats" for note in c.kernel.notes)
    return _for_gpus(c) and not (c.options.frugal or is_soft)


def _is_too_wide(c: Compilation) -> bool:
    return not _within(c.kernel.local_size, c.features.max_invocations, c.features.max_local_size)


def _fold(c: Compilation) -> None:
    c.shape = replace(c.shape, failed=fold_threads(c.kernel, c.shape, widest_row(c.features)))


def _merges(c: Compilation) -> bool:
    return c.shape.merged > 1


def _prepare_routines(c: Compilation) -> None:
    for instr in c.function:
        if instr.op == "call":
            instr.attr = _prepared(instr.attr, c.features)


@lru_cache(maxsize=512)
def _prepared(routine: Function, features: Features) -> Function:
    """A copy of `routine` that is ready to be written, and that no pass changes again."""
    copy = clone_function(routine)
    run_passes(_LEGALISING, Compilation(Kernel(copy), features, _DEFAULTS))
    return copy


def _share_calls(c: Compilation) -> None:
    is_long = share_calls(c.function, c.features)
    if is_long and (c.features.slow_spills or c.features.breaks_spills):
        c.features = replace(c.features, slow_phis=True)


def _report_faults(c: Compilation) -> None:
    if reporter := lower_faults(c.kernel, c.features):
        lower_ids(c.kernel, reporter, c.shape)
        split_integers(reporter, c.features)
        clean_up(reporter)
        c.kernel.function = reporter


#: These leave only what the device can compute. The math library's routines go through them too.
_LEGALISING = (
    Pass(
        "speculation",
        lambda c: speculate_math(c.function, c.features),
        lambda c: not c.features.is_cpu,
    ),
    Pass("library", lambda c: expand_math(c.function, c.features), gives=(without("math"),)),
    Pass(
        "soft_doubles",
        lambda c: soften_doubles(c.function, c.features),
        lambda c: not c.features.float64,
    ),
    Pass("small_integers", lambda c: promote_integers(c.function), gives=(WHOLE_WORDS,)),
    Pass("division", lambda c: lower_divisions(c.function, c.features)),
    Pass(
        "wide_integers", lambda c: split_integers(c.function, c.features), gives=(without("srem"),)
    ),
    Pass(
        "rounding",
        lambda c: round_doubles(c.function, c.features),
        lambda c: not c.features.rounds_doubles,
    ),
    Pass(
        "hide_negations", lambda c: hide_negations(c.function), lambda c: c.features.breaks_idioms
    ),
    Pass("hide_shifts", lambda c: hide_shifts(c.function), lambda c: c.features.breaks_idioms),
    Pass(
        "hide_extensions",
        lambda c: hide_extensions(c.function),
        lambda c: c.features.misreads_signs,
    ),
    Pass(
        "unsigned", lambda c: convert_by_halves(c.function), lambda c: c.features.misrounds_unsigned
    ),
    Pass("cleanup", lambda c: clean_up(c.function)),
    Pass(
        "hide_ones",
        lambda c: hide_ones(c.function),
        lambda c: may_invent_doubles(c.features),
    ),
    Pass("routines", _prepare_routines),
    Pass(
        "phis",
        lambda c: demote_phis(c.function),
        gives=(without("phi"), DEFINED),
        ends=(DOMINANCE,),
    ),
)

#: A kernel that is not merged gives the same results without these.
FOR_SPEED = (
    Pass("full_unrolling", lambda c: unroll_over_local_arrays(c.function), _spends_registers),
    Pass("counters", lambda c: shorten_counters(c.function), _for_gpus),
    Pass(
        "ranges",
        lambda c: use_ranges(c.kernel, c.options.extents, c.features),
        lambda c: not c.features.checked,
    ),
    Pass("unrolling", lambda c: unroll_loops(c.function, c.options.sparse_grid), _spends_registers),
    Pass("early_cleanup", lambda c: clean_up(c.function), _for_gpus),
    Pass("registers", lambda c: scalarise_local_arrays(c.function), _for_gpus),
    # A driver moves loads across a weaker barrier, and they then hold registers for longer.
    Pass(
        "barriers",
        lambda c: weaken_barriers(c.function, c.shape, c.features),
        lambda c: not (c.features.is_cpu or c.options.frugal or c.in_rounds or _is_too_wide(c)),
    ),
    Pass("joining", lambda c: join_accesses(c.kernel, c.options), _for_gpus),
    Pass(
        "merging", lambda c: merge_threads(c.function, c.shape.merged), _merges, (without("copy"),)
    ),
    Pass("hoisting", lambda c: hoist_loads(c.function, c.options.distinct), _spends_registers),
    Pass("hints", lambda c: ask_for_unrolling(c.function), _spends_registers),
)

PASSES = (
    # This one only gives a name to the IR as it was read.
    Pass("input", lambda c: None),
    Pass(
        "checks",
        lambda c: add_checks(c.kernel, c.features, c.options),
        lambda c: c.features.checked,
        (without("watch"),),
    ),
    Pass(
        "tiles",
        _lower_tiles,
        gives=(without("tile_product", "tile_position"),),
    ),
    # Memory.
    Pass("spilling", _spill_shared, lambda c: c.options.cuda_sizes),
    Pass(
        "local_spilling",
        lambda c: spill_local(c.kernel, c.options.local_size, c.features.is_cpu),
        lambda c: c.options.scratch,
    ),
    Pass(
        "tables",
        lambda c: attach_tables(c.kernel, c.options.tables),
        lambda c: bool(c.options.tables),
    ),
    Pass("pointers", _lower_pointers, gives=(NO_POINTERS,)),
    Pass(
        "stepping",
        lambda c: keep_warps_in_step(
            c.kernel, c.options.local_size, c.features.subgroup_size, c.tentative
        ),
        lambda c: c.options.warps_in_step,
    ),
    Pass("coherence", lambda c: mark_coherence(c.function, c.options.distinct)),
    Pass("atomics", lambda c: lower_atomics(c.function, c.features)),
    Pass("accesses", lambda c: lower_accesses(c.function, c.features), gives=(FITTED,)),
    Pass("unused", lambda c: remove_unused(c.function)),
    # Floats.
    Pass("halves", lambda c: lower_halves(c.function, c.features)),
    Pass(
        "narrowing",
        lambda c: narrow_doubles(c.function, c.features),
        lambda c: c.options.narrow_floats,
    ),
    Pass("demotion", lambda c: demote_doubles(c.function, c.features)),
    Pass(
        "doubles",
        lambda c: admit_doubles(c.kernel, c.options.soft_floats),
        lambda c: not c.features.float64,
    ),
    Pass("contraction", lambda c: fuse(c.function, c.features)),
    Pass(
        "hide_floats",
        lambda c: hide_floats(c.function, c.features),
        lambda c: c.features.folds_floats,
    ),
    # Threads.
    Pass("subgroups", lambda c: lower_subgroups(c.function, c.features)),
    Pass("spin_in_rounds", _spin_in_rounds),
    Pass("warps", lambda c: lower_warps(c.function, c.features), lambda c: not c.spins_in_rounds),
    Pass("barrier_counts", lambda c: lower_barrier_counts(c.function)),
    Pass("votes", _plan_rounds),
    Pass("shape", _shape),
    Pass("ids", lambda c: lower_ids(c.kernel, c.function, c.shape), gives=(without("id"),)),
    *FOR_SPEED,
    Pass("idle_loads", lambda c: guard_idle_loads(c.kernel), lambda c: c.features.loads_idly),
    *_LEGALISING,
    # Where a driver allows a kernel only so many passes of loops, none can be spared for this.
    Pass("shared_calls", _share_calls, lambda c: not (c.features.float64 or c.features.caps_loops)),
    # Control flow.
    Pass(
        "idling",
        lambda c: idle_spare_invocations(c.kernel, c.options.free_axes),
        lambda c: bool(c.options.free_axes),
        ends=(DEFINED,),
    ),
    # It leaves code to resume at every barrier, even at one that only the votes' copy can reach.
    Pass(
        "rounds",
        lambda c: run_in_rounds(c.kernel),
        lambda c: c.in_rounds,
        (without("warp"),),
        ends=(DEFINED,),
    ),
    Pass("spin_in_turns", lambda c: spin_in_turns(c.function)),
    Pass("folding", _fold, _is_too_wide, ends=(DEFINED,)),
    Pass("irreducible", lambda c: make_reducible(c.function), gives=(REDUCIBLE,)),
    Pass("loop_cap", lambda c: check_loop_cap(c.kernel), lambda c: c.features.caps_loops),
    Pass("returns", lambda c: limit_returns(c.function)),
    Pass("faults", _report_faults, gives=(without("fault"),)),
)

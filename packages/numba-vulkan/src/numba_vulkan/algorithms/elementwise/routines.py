"""Kernels that are written straight as LLVM IR: compiled once, kept on disk, and launched."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import hashlib
import json
import operator
import struct
from collections.abc import Callable, Sequence
from typing import Any, Protocol, TypeVar

import nv_compiler
from numba_vulkan.algorithms.elementwise.callees import Callee
from numba_vulkan.algorithms.elementwise.forms import Operation, remember
from numba_vulkan.algorithms.elementwise.frames import ENTRY
from numba_vulkan.algorithms.elementwise.recipes import Recipe
from numba_vulkan.algorithms.elementwise.rules.integers import RAISES
from numba_vulkan.algorithms.library import LibraryDispatcher
from numba_vulkan.arrays.storage import turns
from numba_vulkan.base import cache
from numba_vulkan.base.collecting import few_collections
from numba_vulkan.base.modes import Mode
from numba_vulkan.device.current import commands_of
from numba_vulkan.device.devices import Device
from numba_vulkan.device.streams import Stream
from numba_vulkan.device.tracing import detours, traced
from numba_vulkan.kernels.caching.encoding import Uncacheable, encode, from_entry
from numba_vulkan.kernels.caching.shaders import spelt
from numba_vulkan.kernels.compiled import CompiledKernel
from numba_vulkan.kernels.specialization import Specialization
from numba_vulkan.launch.dispatcher import VulkanDispatcher
from numba_vulkan.launch.variants import Program, least_spilling

T = TypeVar("T")

_MOST_THREADS = 256
_MOST_NAMED = 4
#: Gives its options and its dialect to the kernels that call no function of the user's.
_LIBRARY = LibraryDispatcher(lambda: None)


class Design(Protocol):
    """All that one kernel's code depends on. Its ``repr`` is the same in every process."""

    @property
    def recipe(self) -> Recipe: ...
    @property
    def threads(self) -> int: ...
    @property
    def merge(self) -> int: ...

    def operations(self) -> list[Operation]:
        """What it computes, in order."""

    def write(self) -> str:
        """The kernel as LLVM IR."""


def group_size(device: Device) -> int:
    features = device.raw.features
    most = min(_MOST_THREADS, features.max_invocations, features.max_local_size[0])
    return 1 << most.bit_length() - 1


class Routine:
    """A compiled kernel, and what packs its arguments.

    They are the addresses, the numbers, the figures, the grid, and what every launch has in common.
    """

    def __init__(self, design: Design, device: Device, figures: int) -> None:
        self.callee = next((x for x in design.operations() if isinstance(x, Callee)), None)
        self.program = program = _build(design, self.callee, device)
        recipe, shader = design.recipe, program.kernel.shader
        named = {"nv.status": program.status, **program.fixed}
        self.common = tuple(named.values())
        numbers = range(recipe.addresses, recipe.addresses + len(recipe.numbers))
        names = ("nv.groups.x", "nv.groups.y", "nv.groups.z", *named)
        # The grid's width is also the kernel's last parameter.
        places = {name: i for i, name in enumerate(names, numbers.stop + figures)}
        as_bytes = (
            dataclasses.replace(field, format=f"{struct.calcsize(field.format)}s")
            if field.source in numbers
            else field
            for field in shader.fields
        )
        fields, block = dataclasses.replace(shader, fields=tuple(as_bytes)).layout()
        self.pack: Callable[..., bytes] = block.pack
        picks = [places[f.source] if isinstance(f.source, str) else f.source for f in fields]
        # Nothing is left of a kernel that assigns an array to itself.
        self.pick: Callable[..., Sequence[object]] = (
            operator.itemgetter(*picks)
            if len(picks) > 1
            else lambda given: [given[i] for i in picks]
        )


class Launch:
    """A kernel with its grid and all its arguments, but for the addresses and numbers."""

    def __init__(self, design: Design, device: Device, groups: int, figures: Sequence[int]) -> None:
        if (routine := device._routines.get(design)) is None:
            routine = Routine(design, device, len(figures))
            keep(device._routines, design, routine, routine.callee)
        self.callee = routine.callee
        self._program, self._pack, self._pick = routine.program, routine.pack, routine.pick
        program = self._program
        rows = -(-groups // program.limits[0])
        self._groups = self._workgroups = grid = (-(-groups // rows), rows, 1)
        if design.merge > 1:
            self._workgroups = program.kernel.shader.workgroups(grid)
        self._plain = not (program.prints or program.arrays)
        mask = 2 ** (64 if design.recipe.wide else 32) - 1
        self._figures = (*[figure & mask for figure in figures], *grid, *routine.common)

    def run(self, arguments: tuple[int | bytes, ...], memory: object, stream: Stream) -> None:
        """`memory` is what a recording has to keep alive."""
        program, block = self._program, self._pack(*self._pick(arguments + self._figures))
        if self._plain and not detours:
            stream.raw.launch(program.pipeline, self._workgroups, block)
            return
        commands = commands_of(stream, program, memory)
        captured = tuple(array._storage for array in program.arrays.values())
        for storage in captured:
            storage.before_write()
        with turns(captured, stream) as held:
            if program.prints:
                held.enter_context(stream.device._mailboxes.printing())
            if commands is stream.raw:
                kernel, groups = program.kernel, self._groups
                held.enter_context(traced("launch", stream, kernel=kernel, groups=groups))
            commands.launch(program.pipeline, self._workgroups, block)


def keep(table: dict[object, Any], key: object, value: T, callee: Callee | None) -> T:
    """Remember something that holds a kernel, for no longer than its callee is in use."""
    if callee is not None:
        if len(callee.entries) > 2 * len(table):
            callee.entries = [(its, old) for its, old in callee.entries if old in its]
        callee.entries.append((table, key))
    return remember(table, key, value)


@few_collections()
def _build(design: Design, callee: Callee | None, device: Device) -> Program:
    spec = Specialization(
        argtypes=callee.argtypes if callee else (),
        mode=callee.shim.kernel_mode(device.features) if callee else Mode(),
        features=device.features,
        local_size=(design.threads, 1, 1),
        merge=design.merge,
    )
    author = callee.shim if callee else _LIBRARY
    compiled = functools.partial(_kernel, design, callee, author)
    return least_spilling(compiled, lambda kernel: Program(author, kernel, device, 0), spec)


def _kernel(
    design: Design, callee: Callee | None, author: VulkanDispatcher, spec: Specialization
) -> CompiledKernel:
    code = callee.digest(spec) if callee else ""
    key = repr((cache.toolchain(), design, code, spec.mode, spec.frugal, spelt(spec.features)))
    path = None if code is None else cache.entry(hashlib.sha256(key.encode()).hexdigest(), "fused")
    parts = from_entry(cache.load(path)) if path else None
    if parts is None:
        parts = _compile(design, spec, callee)
        if path:
            with contextlib.suppress(Uncacheable):
                cache.store(path, json.dumps(encode(parts)).encode())
    moves = (name := _name(design)) == "assign" or "where" in design.operations()
    kernel = CompiledKernel.registered(author, name, specialization=spec, only_moves=moves, **parts)
    author._warn_of_narrowed_floats(kernel)
    return kernel


def _compile(design: Design, spec: Specialization, callee: Callee | None) -> dict[str, Any]:
    """The fields of `CompiledKernel` that only compiling gives."""
    libraries = callee.library(spec).closure() if callee else []
    captured = libraries[0].captured if libraries else {}
    options = nv_compiler.Options(
        local_size=spec.local_size,
        narrow_floats=spec.mode.floats,
        soft_floats=callee.shim.soft_float64 if callee else True,
        # What is written is either apart from all that is read, or is read through one parameter.
        distinct=frozenset(() if captured else range(design.recipe.addresses)),
        merge=design.merge,
        frugal=spec.frugal,
        tables=tuple(table for library in libraries for table in library.tables.items()),
    )
    sources = [design.write(), *(source for library in libraries for source in library.sources)]
    try:
        shader = nv_compiler.compile_llvm(sources, ENTRY, spec.features, options)
    except nv_compiler.CompileError as error:
        if callee:
            raise callee.refusal(error, spec) from None
        from numba_vulkan.frontend.target import diagnostics

        raise diagnostics.from_compiler(_name(design), error, error.remedy) from None
    raises = RAISES | {key: raised for each in libraries for key, raised in each.raises.items()}
    return {
        "shader": shader,
        "captured": dict(captured),
        "raises": {
            fault.key: raises[fault.key] for fault in shader.faults if fault.kind == "raise"
        },
        "lines": tuple(line for library in libraries for line in library.lines),
        "cautions": tuple(caution for library in libraries for caution in library.cautions),
    }


def _name(design: Design) -> str:
    """What a profile calls the kernel, such as "multiply, exp, add"."""
    names = (each if isinstance(each, str) else each.name for each in design.operations())
    hidden = ("load", "number", "index", "cast", "complex")
    shown = [name for name in dict.fromkeys(names) if name not in hidden] or ["assign"]
    return ", ".join(shown if len(shown) <= _MOST_NAMED else ["...", *shown[1 - _MOST_NAMED :]])

"""Repeats an algorithm's launches on new arrays, without running its Python again.

Making the views and checking the arguments of a launch takes several times as long as the launch.
So when an algorithm is first called for arrays of one layout, its commands are noted with the
addresses left open, which adds about a fifth to that time. Later calls only fill those in.
"""

from __future__ import annotations

import functools
import struct
import weakref
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple, ParamSpec, TypeVar, cast

import nv_runtime
from numba_vulkan.algorithms.elementwise.forms import remember
from numba_vulkan.arrays.array import DeviceArray, unchecked
from numba_vulkan.arrays.layout import Shape
from numba_vulkan.arrays.storage import Storage
from numba_vulkan.device.current import current
from numba_vulkan.device.devices import Device
from numba_vulkan.device.recording import Recording
from numba_vulkan.device.streams import Stream
from numba_vulkan.device.tracing import detours
from numba_vulkan.launch import arguments
from numba_vulkan.launch.variants import Program

P = ParamSpec("P")
R = TypeVar("R", bound=DeviceArray | tuple[DeviceArray, ...] | None)

#: A plan holds all its arrays at once. Above this, the host's time no longer matters.
_MOST_BYTES = 2**29
#: Nor may it hold more than this part of a small device's memory.
_MOST_SHARE = 1 / 32
#: Kernels are compiled for what they know of an address, at most its remainder by this.
_ALIGNMENT = 16
_NO_PLAN = object()
_put_address = struct.Struct("<Q").pack_into

#: A call's storage by its number, and the bytes from the address that the call has for it.
Spot = tuple[int, int]


def planned(algorithm: Callable[P, R]) -> Callable[P, R]:
    """Decorates a function that only allocates, fills and launches, all on the stream it is given.

    Its other arguments are arrays, hashable values, or objects with `arrays` and a hashable
    `pattern`. It must use no array but those, its own and `unchanging` ones, and return its own
    or None.
    """

    @functools.wraps(algorithm)
    def call(*args: P.args, **options: P.kwargs) -> R:
        parts: list[Hashable] = [algorithm]
        arrays: list[DeviceArray] = []
        for arg in args:
            if isinstance(arg, DeviceArray):
                arrays.append(arg)
                parts.append(DeviceArray)
            elif isinstance(arg, Stream):
                stream = arg
            elif (pattern := getattr(arg, "pattern", None)) is not None:
                arrays += arg.arrays  # type: ignore[attr-defined]
                parts.append(pattern)
            else:
                parts.append(arg)
        device, usual = stream.device, not (detours or options)
        firsts: dict[Storage, DeviceArray] = {}
        origins: list[int] = []
        for array in arrays:
            storage, address = array._storage, array.address
            parts += array.shape, array.strides, array.dtype, address % _ALIGNMENT
            if storage in firsts:  # Then where it lies beside the other matters too.
                parts += list(firsts).index(storage), address - firsts[storage].address
            else:
                firsts[storage] = array
                origins.append(address)
                usual = usual and storage.shared is None and storage.device is device
        if not usual:
            return algorithm(*args, **options)

        plan = device._plans.get(key := tuple(parts))
        if type(plan) is _Plan:
            held = [table for ref in plan.constants if (table := ref()) is not None]
            if len(held) == len(plan.constants):
                return cast(R, plan.run(list(firsts), origins, stream))
        elif plan is _NO_PLAN:
            return algorithm(*args, **options)
        with _Notes(stream, list(firsts.values())) as notes:
            result = algorithm(*args, **options)
        remember(device._plans, key, notes.plan(result) or _NO_PLAN)
        return result

    return call


def unchanging(array: DeviceArray) -> DeviceArray:
    """Declare an array that never changes, such as a table. A plan lasts as long as it does."""
    if isinstance(notes := current.recording, _Notes):
        notes.constants[array._storage] = array
    return array


class _Launch(NamedTuple):
    program: Program
    workgroups: tuple[int, ...]
    block: bytes
    #: Where in the block each address goes, and its `Spot`.
    addresses: list[tuple[int, int, int]]

    def issue(self, raw: nv_runtime.Stream, storages: list[Storage], origins: list[int]) -> None:
        block = bytearray(self.block)
        for place, number, offset in self.addresses:
            _put_address(block, place, origins[number] + offset)
        raw.launch(self.program.pipeline, self.workgroups, bytes(block))


class _Fill(NamedTuple):
    spot: Spot
    pattern: bytes
    nbytes: int

    def issue(self, raw: nv_runtime.Stream, storages: list[Storage], origins: list[int]) -> None:
        number, offset = self.spot
        start = origins[number] + offset - storages[number].address
        raw.fill(storages[number].buffer, self.pattern, start, self.nbytes)


class _Plan(NamedTuple):
    #: The arguments that are written.
    written: list[int]
    #: The bytes to allocate: for each result, and then for all the temporaries together.
    sizes: list[int]
    #: For each of the algorithm's own storages, the allocation that holds it, and where.
    homes: list[Spot]
    steps: list[_Launch | _Fill]
    results: list[tuple[Spot, Shape, Shape, Any]]
    single: bool
    #: The arrays whose addresses are left in the launches.
    constants: list[weakref.ref[DeviceArray]]

    def run(self, storages: list[Storage], origins: list[int], stream: Stream) -> object:
        made = [Storage.allocate(stream.device, size) for size in self.sizes]
        for number in self.written:
            storages[number].before_write()
        for number, offset in self.homes:
            storages.append(made[number])
            origins.append(made[number].address + offset)
        for step in self.steps:
            step.issue(stream.raw, storages, origins)
        if not self.results:
            return None
        results = [
            unchecked(storages[number], origins[number] + offset, shape, strides, dtype)
            for (number, offset), shape, strides, dtype in self.results
        ]
        return results[0] if self.single else tuple(results)


class _Notes(Recording):
    """Stands where a recording would, to see each command on its way to the stream."""

    def __init__(self, stream: Stream, given: Sequence[DeviceArray]) -> None:
        self.device, self._stream, self._given = stream.device, stream, len(given)
        #: Each storage's number, and the address that the call has for it.
        self._origins = {a._storage: (number, a.address) for number, a in enumerate(given)}
        self._own_bytes = 0
        self._most_bytes = min(_MOST_BYTES, self.device.raw.features.memory_bytes * _MOST_SHARE)
        self._written: set[int] = set()
        self.constants: dict[Storage, DeviceArray] = {}
        #: None once there has been a command that a plan cannot hold.
        self._steps: list[_Launch | _Fill] | None = []
        self._used: tuple[Any, ...] = ()

    def __enter__(self) -> _Notes:
        current.recording = self
        detours.append(self)
        return self

    def __exit__(self, kind: type[BaseException] | None, *exception: object) -> None:
        current.recording = None
        detours.remove(self)

    def _take(self, device: Device, used: tuple[Any, ...]) -> nv_runtime.Recording:
        self._used = used
        return cast(nv_runtime.Recording, self)

    def __getattr__(self, command: str) -> Any:
        self._give_up()
        return getattr(self._stream.raw, command)

    def _give_up(self) -> None:
        self._steps, self._origins = None, {}

    def _spot(self, array: DeviceArray) -> Spot:
        storage = array._storage
        if storage not in self._origins:
            self._origins[storage] = len(self._origins), storage.address
            self._own_bytes += storage.nbytes
        number, origin = self._origins[storage]
        return number, array.address - origin

    def _note(self, step: _Launch | _Fill) -> None:
        if self._steps is None or self._own_bytes > self._most_bytes:
            self._give_up()
        else:
            self._steps.append(step)

    def fill(self, buffer: nv_runtime.Buffer, pattern: bytes, offset: int, nbytes: int) -> None:
        self._stream.raw.fill(buffer, pattern, offset, nbytes)
        (target,) = self._used
        number, start = self._spot(target)
        self._written.add(number)
        self._note(_Fill((number, start + offset - target._offset), pattern, nbytes))

    def launch(self, pipeline: nv_runtime.Pipeline, workgroups: Shape, block: bytes) -> None:
        self._stream.raw.launch(pipeline, workgroups, block)
        program, args = self._used
        parameters, shader = program.kernel.parameters, program.kernel.shader
        if not parameters or program.prints or program.arrays or shader.scratch_bytes:
            self._give_up()
            return
        addresses = []
        for field in shader.fields:
            if isinstance(field.source, int) and parameters[field.source].part == "data":
                array = arguments.at(args, parameters[field.source].path)
                if array._storage in self.constants:
                    continue
                spot = self._spot(array)
                addresses.append((field.offset, *spot))
                if field.source in shader.written:
                    self._written.add(spot[0])
        self._note(_Launch(program, workgroups, block, addresses))

    def plan(self, result: DeviceArray | tuple[DeviceArray, ...] | None) -> _Plan | None:
        if self._steps is None:
            return None
        single = isinstance(result, DeviceArray)
        arrays = [result] if isinstance(result, DeviceArray) else result or ()
        results = [(self._spot(a), a.shape, a.strides, a.dtype) for a in arrays]
        kept = list(dict.fromkeys(array._storage for array in arrays))
        homes, temporary = [], 0
        for storage in list(self._origins)[self._given :]:
            if storage in kept:
                homes.append((kept.index(storage), 0))
            else:
                homes.append((len(kept), temporary))
                # Whole cache lines keep a subgroup's neighbouring elements in one transaction.
                temporary += (storage.nbytes | 255) + 1
        sizes = [storage.nbytes for storage in kept] + [temporary] * bool(temporary)
        written = [number for number in self._written if number < self._given]
        constants = [weakref.ref(array) for array in self.constants.values()]
        return _Plan(written, sizes, homes, self._steps, results, single, constants)

"""Running a reduction of an expression."""

from __future__ import annotations

from numba_vulkan.algorithms.elementwise import forms, running
from numba_vulkan.algorithms.elementwise.expressions import Expression, made, reformed
from numba_vulkan.algorithms.elementwise.routines import keep
from numba_vulkan.algorithms.reduce import passes
from numba_vulkan.algorithms.reduce.passes import Reduction
from numba_vulkan.arrays.storage import Storage, turns
from numba_vulkan.device import backlog
from numba_vulkan.device.current import current
from numba_vulkan.device.streams import Stream


def fold(
    source: Expression, reduction: Reduction, initial: Expression, stream: Stream
) -> Expression:
    """The result, in new memory. `initial` is a constant of the source's dtype, seeded or not."""
    if not source._form.size:
        result = passes.result_form(source._form, reduction)
        return running.computed(reformed(initial, forms.arranged(initial._form, result)), stream)
    if not running.is_shared(source._storages):
        return _planned(source, reduction, initial._numbers, stream)
    source = running.at_home(source, stream)
    with turns(source._storages, stream):
        return _planned(source, reduction, initial._numbers, stream)


def _planned(
    source: Expression, reduction: Reduction, initial: tuple[bytes, ...], stream: Stream
) -> Expression:
    form, device = source._form, stream.device
    key = form, reduction, running.pattern_of(source._addresses, initial + source._numbers)
    if (plan := device._plans.get(key)) is None:
        plan = passes.result_form(form, reduction), passes.plan(*key, device)
        keep(device._plans, key, plan, plan[1][0].launch.callee)
    result, steps = plan
    if result.size > 1 or stream is not device.default_stream or current.recording is not None:
        return _run(result, steps, source, initial, device._echoes.nowhere, stream)
    # Echoes must be launched in the order in which they were claimed.
    with backlog.lock:
        number, echo = device._echoes.claim()
        found = _run(result, steps, source, initial, echo, stream)
    found._storages[0].echo, found._storages[0].watched = number, True
    return found


def _run(
    result: forms.Form,
    steps: list[passes.Pass],
    source: Expression,
    initial: tuple[bytes, ...],
    echo: int,
    stream: Stream,
) -> Expression:
    storages, addresses, numbers = source._storages, source._addresses, initial + source._numbers
    for launch, sizes in steps:
        targets: tuple[Storage, ...] = ()
        for size in sizes:
            targets += (Storage.allocate(stream.device, size),)
            addresses += (targets[-1].address,)
        launch.run((*addresses, echo, *numbers), (storages, targets), stream)
        storages, addresses, numbers = targets, addresses[-len(sizes) :], initial
    return made(result, storages, addresses)

"""Running a reduction of an expression."""

from __future__ import annotations

from numba_vulkan.algorithms.elementwise import forms, running
from numba_vulkan.algorithms.elementwise.expressions import Expression, made, reformed
from numba_vulkan.algorithms.elementwise.routines import keep
from numba_vulkan.algorithms.reduce import passes
from numba_vulkan.algorithms.reduce.passes import Reduction
from numba_vulkan.arrays.storage import Storage, turns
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
        return _launch(source, reduction, initial._numbers, stream)
    source = running.at_home(source, stream)
    with turns(source._storages, stream):
        return _launch(source, reduction, initial._numbers, stream)


def _launch(
    source: Expression, reduction: Reduction, initial: tuple[bytes, ...], stream: Stream
) -> Expression:
    form, storages, addresses = source._form, source._storages, source._addresses
    device, numbers = stream.device, initial + source._numbers
    key = form, reduction, running.pattern_of(addresses, numbers)
    if (plan := device._plans.get(key)) is None:
        plan = passes.result_form(form, reduction), passes.plan(*key, device)
        keep(device._plans, key, plan, plan[1][0].launch.callee)
    number, echo = 0, device._echoes.nowhere
    if plan[0].size == 1 and stream is device.default_stream and current.recording is None:
        number, echo = device._echoes.claim()
    for launch, sizes in plan[1]:
        targets: tuple[Storage, ...] = ()
        for size in sizes:
            targets += (Storage.allocate(device, size),)
            addresses += (targets[-1].address,)
        launch.run((*addresses, echo, *numbers), (storages, targets), stream)
        storages, addresses, numbers = targets, addresses[-len(sizes) :], initial
    if number:
        storages[0].echo, storages[0].watched = number, True
    return made(plan[0], storages, addresses)

"""Running a reduction of an expression."""

from __future__ import annotations

import contextlib

from numba_vulkan.algorithms.elementwise import forms, running
from numba_vulkan.algorithms.elementwise.expressions import Expression, made, reformed
from numba_vulkan.algorithms.reduce import passes
from numba_vulkan.algorithms.reduce.passes import Pass, Reduction
from numba_vulkan.arrays.storage import Storage, turns
from numba_vulkan.device.streams import Stream

_ALONE = contextlib.nullcontext()


def fold(
    source: Expression, reduction: Reduction, initial: Expression, stream: Stream
) -> Expression:
    """The result, in new memory. `initial` is a constant of the source's dtype, seeded or not."""
    form, device = source._form, stream.device
    if not form.size:
        result = passes.result_form(form, reduction)
        return running.computed(reformed(initial, forms.arranged(initial._form, result)), stream)
    shared = running.is_shared(source._storages)
    source = running.at_home(source, stream) if shared else source
    storages, addresses = source._storages, source._addresses
    numbers = initial._numbers + source._numbers
    key = form, reduction, running.pattern_of(addresses, numbers)
    plan: tuple[forms.Form, list[Pass]] | None = device._plans.get(key)  # type: ignore[assignment]
    if plan is None:
        plan = passes.result_form(form, reduction), passes.plan(*key, device)
        forms.remember(device._plans, key, plan)
    with turns(storages, stream) if shared else _ALONE:
        for launch, sizes in plan[1]:
            targets = tuple([Storage.allocate(device, size) for size in sizes])
            written = tuple([target.address for target in targets])
            launch(addresses + written + numbers, storages + targets, stream)
            storages, addresses, numbers = targets, written, initial._numbers
    return made(plan[0], storages, addresses)

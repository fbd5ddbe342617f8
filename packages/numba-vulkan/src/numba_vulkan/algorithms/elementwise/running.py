"""Computing an expression now, into new memory or into a target that it may overlap."""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np

from numba_vulkan.algorithms.elementwise import forms, mapping
from numba_vulkan.algorithms.elementwise.expressions import (
    Expression,
    as_array,
    joined,
    made,
    reformed,
)
from numba_vulkan.algorithms.elementwise.forms import Form
from numba_vulkan.algorithms.elementwise.recipes import Pattern
from numba_vulkan.algorithms.elementwise.routines import keep
from numba_vulkan.arrays import layout, transfers
from numba_vulkan.arrays.array import unchecked
from numba_vulkan.arrays.storage import Storage, turns
from numba_vulkan.device.streams import Stream


def pattern_of(addresses: tuple[int, ...], numbers: tuple[bytes, ...]) -> Pattern:
    """Numbers go by identity, so that two that merely happen to be equal make no new kernel."""
    if len(numbers) < 2:
        return tuple(map(addresses.index, addresses)), (0,) if numbers else ()
    ids = tuple(map(id, numbers))
    return tuple(map(addresses.index, addresses)), tuple(map(ids.index, ids))


def is_shared(storages: tuple[Storage, ...]) -> bool:
    for storage in storages:  # noqa: SIM110 (a generator takes three times as long)
        if storage.shared is not None:
            return True
    return False


def computed(expression: Expression, stream: Stream) -> Expression:
    """The result, in new memory."""
    if (form := expression._form).operation == "load":
        expression = reformed(expression, forms.applied("cast", (form,), form.dtype))
    form = expression._form.stored
    storage = Storage.allocate(stream.device, form.nbytes)
    _run(expression, form, storage, storage.address, stream)
    return made(form, (storage,), (storage.address,))


def _run(source: Expression, target: Form, storage: Storage, address: int, stream: Stream) -> None:
    if storage.shared is None and not is_shared(source._storages):
        launch(source, target, storage, address, stream)
        return
    source = at_home(source, stream)
    with turns((*source._storages, storage), stream):
        launch(source, target, storage, address, stream)


def launch(
    source: Expression, target: Form, storage: Storage, address: int, stream: Stream
) -> None:
    """All that the source reads must be the target itself or apart from it, and ours to use."""
    if target.size:
        addresses, numbers = source._addresses + (address,), source._numbers  # noqa: RUF005 (quicker)
        plans, key = stream.device._plans, (source._form, target, pattern_of(addresses, numbers))
        if (plan := plans.get(key)) is None:
            plan = mapping.plan(*key, stream.device)
            keep(plans, key, plan, plan.callee)
        plan.run(addresses + numbers, (source._storages, storage), stream)


def store(
    target: Expression, source: Expression, stream: Stream, mask: Expression | None = None
) -> None:
    """``target[...] = source`` where `mask` holds, as if all were read before anything is written.

    The source and the mask must broadcast to the target's shape.
    """
    into, (storage,), (address,) = target._form, target._storages, target._addresses
    if storage.readonly:
        raise ValueError("the array is read-only. Assign to its copy().")
    if not into.size:
        return
    if source._form.dtype != into.dtype:
        source = reformed(source, forms.cast(source._form, into.dtype))
    whole = source if mask is None else _masked(mask, source)
    if storage.foreign or disturbs(target, whole):
        if mask is None:
            whole = computed(reformed(source, forms.arranged(source._form, _packed(into))), stream)
        else:
            store(whole := computed(target, stream), source, stream, mask)
        if storage.foreign:
            transfers.copy(as_array(target), as_array(whole), stream)
            return
    storage.before_write()
    _run(whole, into, storage, address, stream)


def _packed(form: Form) -> Form:
    return forms.packed(form.dtype, form.shape, layout.order_like(form))


def _masked(mask: Expression, source: Expression) -> Expression:
    return joined(
        forms.applied("masked", (mask._form, source._form), source._form.dtype), mask, source
    )


def disturbs(target: Expression, source: Expression) -> bool:
    """Whether writing one element of the target could change what another is computed from."""
    into, (storage,), (address,) = target._form, target._storages, target._addresses
    if not (storage.shared or storage in source._storages or is_shared(source._storages)):
        return False
    for load, its_storage, its_address in leaves(source):
        if its_storage is storage:
            low, high = its_address + load.reach[0], its_address + load.reach[1]
            meets = low < address + into.reach[1] and address + into.reach[0] < high
            if meets and not (its_address == address and _is_same_view(load, into)):
                return True
        elif storage.shared or its_storage.shared:
            read = as_array(made(load, (its_storage,), (its_address,)))
            if read.overlaps(as_array(target)):
                return True
    return False


def _is_same_view(load: Form, target: Form) -> bool:
    if load is target or target.repeats:
        return not target.repeats
    own, its = (forms.spread_over(target.shape, f.shape, f.strides) for f in (load, target))
    return load.itemsize == target.itemsize and own == its


def leaves(expression: Expression) -> Iterator[tuple[Form, Storage, int]]:
    return zip(expression._form.loads, expression._storages, expression._addresses, strict=True)


def at_home(expression: Expression, stream: Stream) -> Expression:
    """The expression, reading copies of whatever memory a kernel cannot reach."""
    storages, addresses = [], []
    for load, storage, address in leaves(expression):
        if storage.foreign:
            low, high = load.reach
            word = np.dtype(f"u{math.gcd(4, address + low, high - low)}")
            shape = ((high - low) // word.itemsize,)
            copy = unchecked(storage, address + low, shape, (word.itemsize,), word).copy(
                "C", stream
            )
            storage, address = copy._storage, copy.address - low
        storages.append(storage)
        addresses.append(address)
    return made(expression._form, tuple(storages), tuple(addresses), expression._numbers)

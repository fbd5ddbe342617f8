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
from numba_vulkan.algorithms.elementwise.routines import Launch
from numba_vulkan.arrays import layout, transfers
from numba_vulkan.arrays.array import unchecked
from numba_vulkan.arrays.storage import Storage, turns
from numba_vulkan.device.streams import Stream

_NONE: tuple[int, ...] = ()


def pattern_of(addresses: tuple[int, ...], numbers: tuple[bytes, ...]) -> Pattern:
    """Numbers go by identity, so that two that merely happen to be equal make no new kernel."""
    ids = tuple(map(id, numbers))
    parts = tuple(map(addresses.index, addresses)), tuple(map(ids.index, ids)) if ids else _NONE
    return tuple.__new__(Pattern, parts)


def is_shared(storages: tuple[Storage, ...]) -> bool:
    for storage in storages:  # noqa: SIM110 (a generator takes three times as long)
        if storage.shared is not None:
            return True
    return False


def compute(expression: Expression, stream: Stream) -> Storage:
    """New memory that holds the result, as ``expression._form.stored`` reads it."""
    form = expression._form
    storage = Storage.allocate(stream.device, form.nbytes)
    if form.size:
        run(expression, form.stored, storage, storage.address, stream)
    return storage


def computed(expression: Expression, stream: Stream) -> Expression:
    form = expression._form
    if form.operation == "load":
        strides = layout.strides_in_order(form.shape, form.itemsize, layout.by_stride(form))
        expression = reformed(
            expression, forms.node("cast", (form,), form.dtype, form.shape, strides)
        )
    storage = compute(expression, stream)
    return made(expression._form.stored, (storage,), (storage.address,))


def run(source: Expression, target: Form, storage: Storage, address: int, stream: Stream) -> None:
    """The one launch. All that the source reads is the target itself, or apart from it."""
    storages = (*source._storages, storage)
    if is_shared(storages):
        source = at_home(source, stream)
        storages = (*source._storages, storage)
        with turns(storages, stream):
            _launch(source, target, storages, address, stream)
    else:
        _launch(source, target, storages, address, stream)


def _launch(
    source: Expression, target: Form, storages: tuple[Storage, ...], address: int, stream: Stream
) -> None:
    addresses, numbers, device = (*source._addresses, address), source._numbers, stream.device
    key = source._form, target, pattern_of(addresses, numbers)
    launch: Launch | None = device._plans.get(key)  # type: ignore[assignment]
    if launch is None:
        launch = mapping.plan(*key, device)
        forms.remember(device._plans, key, launch)
    launch(addresses + numbers, storages, stream)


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
    if storage.foreign or (mask is not None and disturbs(target, whole)):
        draft = computed(target, stream) if mask else source
        if mask:
            store(draft, source, stream, mask)
        draft = computed(reformed(draft, forms.arranged(draft._form, _packed(into))), stream)
        transfers.copy(as_array(target), as_array(draft), stream)
        return
    if disturbs(target, whole):
        whole = computed(source, stream)
    storage.before_write()
    run(whole, into, storage, address, stream)


def _packed(form: Form) -> Form:
    return forms.packed(form.dtype, form.shape, layout.order_like(form))


def _masked(mask: Expression, source: Expression) -> Expression:
    return joined(
        forms.applied("masked", (mask._form, source._form), source._form.dtype), mask, source
    )


def disturbs(target: Expression, source: Expression) -> bool:
    """Whether writing one element of the target could change what another is computed from."""
    into, (storage,), (address,) = target._form, target._storages, target._addresses
    if (
        storage.shared is None
        and storage not in source._storages
        and not is_shared(source._storages)
    ):
        return False
    for load, its_storage, its_address in leaves(source):
        if its_storage is storage and its_address == address and _is_same_view(load, into):
            continue
        if as_array(made(load, (its_storage,), (its_address,))).overlaps(as_array(target)):
            return True
    return False


def _is_same_view(load: Form, target: Form) -> bool:
    strides = (forms.spread_over(target.shape, f.shape, f.strides) for f in (load, target))
    same = load is target or (load.itemsize == target.itemsize and len(set(strides)) == 1)
    return same and not target.repeats


def leaves(expression: Expression) -> Iterator[tuple[Form, Storage, int]]:
    return zip(expression._form.loads, expression._storages, expression._addresses, strict=True)


def at_home(expression: Expression, stream: Stream) -> Expression:
    """The expression, reading copies of whatever memory a kernel cannot reach."""
    storages, addresses = [], []
    for load, storage, address in leaves(expression):
        if storage.foreign:
            low, high = layout.reach(load)
            word = np.dtype(f"u{math.gcd(4, address + low, high - low)}")
            shape = ((high - low) // word.itemsize,)
            copy = unchecked(storage, address + low, shape, (word.itemsize,), word).copy(
                "C", stream
            )
            storage, address = copy._storage, copy.address - low
        storages.append(storage)
        addresses.append(address)
    return made(expression._form, tuple(storages), tuple(addresses), expression._numbers)

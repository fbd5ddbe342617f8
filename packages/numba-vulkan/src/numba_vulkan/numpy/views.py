"""The forms of an array's views. Each form remembers those that it has been asked for."""

from __future__ import annotations

import operator
from collections.abc import Hashable
from typing import Any

import numpy as np

from numba_vulkan.algorithms.elementwise import forms
from numba_vulkan.algorithms.elementwise.forms import Form
from numba_vulkan.arrays import layout
from numba_vulkan.arrays.layout import Shape

#: A view's form, and the bytes from the array's first element to its own.
View = tuple[Form, int]

#: Longer than any axis. ``slice.indices`` of it checks a slice, and gives a key to find it by.
ENDLESS = 1 << 62
_MOST_VIEWS = 64
_PLAIN = (int, type(None))


def strided(form: Form, shape: Shape, strides: Shape, offset: int = 0) -> Form:
    aligned = form.aligned and not offset % form.dtype.alignment
    return forms.node("load", (), form.dtype, shape, strides, (), aligned)


def _remember(form: Form, label: Hashable, view: View) -> View:
    if len(form.views) >= _MOST_VIEWS:
        form.views.clear()
    form.views[label] = view
    return view


def basic(key: tuple[Any, ...]) -> tuple[tuple[Any, ...], Hashable] | None:
    """The index with plain integers, and a label for it. None for an advanced index."""
    plain, label = [], []
    for item in key:
        if type(item) is slice:
            if type(item.start) not in _PLAIN or type(item.stop) not in _PLAIN:
                # A bound that is on the device is fetched only once.
                item = slice(_bound(item.start), _bound(item.stop), item.step)
            label.append(item.indices(ENDLESS))
        else:
            if type(item) not in _PLAIN and item is not ...:
                arrays = hasattr(item, "shape") and not isinstance(item, np.generic)
                if arrays or isinstance(item, bool | np.bool_ | list | tuple | range):
                    return None
                item = _integer(item)
            label.append(item)
        plain.append(item)
    return tuple(plain), tuple(label)


def _bound(item: Any) -> int | None:
    return None if item is None else operator.index(item)


def _integer(item: Any) -> int:
    try:
        return operator.index(item)
    except TypeError:
        raise IndexError(
            "only integers, slices (`:`), ellipsis (`...`), numpy.newaxis (`None`) and integer or "
            "boolean arrays are valid indices"
        ) from None


def indexed(form: Form, key: tuple[Any, ...], label: Hashable) -> View:
    if (found := form.views.get(label)) is not None:
        return found
    shape, strides, offset = layout.indexed(form, key)
    return _remember(form, label, (strided(form, shape, strides, offset), offset))


def permuted(form: Form, axes: Shape) -> Form:
    return strided(form, layout.pick(form.shape, axes), layout.pick(form.strides, axes))


def transposed(form: Form) -> Form:
    found = form.views.get("T")
    return (
        found or _remember(form, "T", (strided(form, form.shape[::-1], form.strides[::-1]), 0))
    )[0]


def reshaped(form: Form, given: Shape) -> Form | None:
    """The view with the same elements in C order, if there is one. An extent may be -1."""
    label = "reshape", given
    if (found := form.views.get(label)) is not None:
        return found[0]
    if given.count(-1) > 1:
        raise ValueError("can only specify one unknown dimension")
    shape = layout.complete_shape(given, form.size)
    strides = layout.reshaped_strides(form, shape)
    return (
        None if strides is None else _remember(form, label, (strided(form, shape, strides), 0))[0]
    )


def is_contiguous(form: Form, order: str) -> bool:
    step = 1 if order == "C" else -1
    return layout.is_packed(form.shape[::step], form.strides[::step], form.itemsize)


def checked_order(order: str | None, allowed: str, default: str) -> str:
    if order is None:
        return default
    if not isinstance(order, str):
        raise TypeError(f"order must be str, not {type(order).__name__}")
    if len(order) != 1 or order.upper() not in allowed:
        raise ValueError(f"order must be one of {', '.join(map(repr, allowed))} (got {order!r})")
    return order.upper()


def settled_order(form: Form, order: str) -> str:
    """What "A" stands for."""
    if order != "A":
        return order
    return "F" if is_contiguous(form, "F") and not is_contiguous(form, "C") else "C"


def copied(form: Form, dtype: np.dtype, order: str) -> Form:
    """The form of a copy without gaps."""
    label = "copy", dtype, dtype.isalignedstruct, order
    if (found := form.views.get(label)) is not None:
        return found[0]
    axes = {"C": range(len(form.shape)), "F": range(len(form.shape))[::-1]}.get(
        settled_order(form, order)
    )
    slowest_first = forms.memory_order(form.shape, [form]) if axes is None else axes
    strides = layout.strides_in_order(form.shape, dtype.itemsize, slowest_first)
    return _remember(form, label, (forms.load(dtype, form.shape, strides), 0))[0]

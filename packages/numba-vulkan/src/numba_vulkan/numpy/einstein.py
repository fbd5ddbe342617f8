"""`einsum`, as views, sums and matrix products."""

from __future__ import annotations

import functools
import math
import re
import string
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from numba_vulkan.numpy import reductions
from numba_vulkan.numpy.arguments import delivered, together
from numba_vulkan.numpy.array import ndarray
from numba_vulkan.numpy.products import matmul

__all__ = ["einsum"]

_LETTERS = string.ascii_uppercase + string.ascii_lowercase
_SUBSCRIPTS = re.compile(r"([a-zA-Z]*)(\.\.\.)?([a-zA-Z]*)")
#: A letter, or for an axis under an ellipsis its place, counted from the ellipsis's end.
Label = str | int


class _Term(NamedTuple):
    array: ndarray
    labels: list[Label]

    def arranged(self, *groups: Sequence[Label]) -> ndarray:
        """The array with one axis for each group."""
        extents = dict(zip(self.labels, self.array.shape, strict=True))
        order = [self.labels.index(label) for group in groups for label in group]
        shape = [math.prod(extents[label] for label in group) for group in groups]
        return self.array.transpose(order).reshape(shape)


def einsum(
    *operands: Any,
    out: ndarray | None = None,
    dtype: DTypeLike | None = None,
    order: str = "K",
    casting: Any = "safe",
    optimize: Any = False,
) -> ndarray:
    """Sums of products in Einstein's notation.

    Operands are always taken in pairs, in a good order, whatever `optimize` says.
    """
    subscripts, given = _separated(operands)
    arrays = together(*given)
    common = np.result_type(*(a.dtype for a in arrays)) if dtype is None else np.dtype(dtype)
    inputs, output, extents = _parsed(subscripts, tuple(array.shape for array in arrays))
    terms = [
        _without_repeats(array.astype(common, casting=casting, copy=False), labels, extents)
        for array, labels in zip(arrays, inputs, strict=True)
    ]
    while len(terms) > 1:
        pairs = [(i, j) for j in range(len(terms)) for i in range(j)]
        i, j = min(pairs, key=lambda pair: _growth(terms, pair, output, extents))
        kept, second, first = _needed(terms, (i, j), output), terms.pop(j), terms.pop(i)
        terms.append(_contracted(first, second, kept, extents))
    result = _summed(terms[0], output).arranged(*([label] for label in output))
    return delivered(result if order in "KA" else result.astype(common, order, copy=False), out)


def _separated(operands: Sequence[Any]) -> tuple[str, Sequence[Any]]:
    """The subscripts as text, also where each operand is followed by a list of its own."""
    if len(operands) < 2:
        raise ValueError("must specify the einstein sum subscripts string and at least one operand")
    if isinstance(operands[0], str):
        return operands[0], operands[1:]

    def spelt(labels: Sequence[Any]) -> str:
        if not all(label is ... or 0 <= label < len(_LETTERS) for label in labels):
            raise ValueError(f"subscript is not within the valid range [0, {len(_LETTERS)})")
        return "".join("..." if label is ... else _LETTERS[label] for label in labels)

    output = f"->{spelt(operands[-1])}" if len(operands) % 2 else ""
    return ",".join(map(spelt, operands[1::2])) + output, operands[:-1:2]


@functools.lru_cache(maxsize=256)
def _parsed(
    subscripts: str, shapes: tuple[tuple[int, ...], ...]
) -> tuple[list[list[Label]], list[Label], dict[Label, int]]:
    """The labels of each operand and of the result, and the extent of each label."""
    left, arrow, right = subscripts.replace(" ", "").partition("->")
    if len(texts := left.split(",")) != len(shapes):
        raise ValueError(f"the subscripts {subscripts!r} are not those of {len(shapes)} operands")
    inputs = [_labels(text, len(shape)) for text, shape in zip(texts, shapes, strict=True)]
    extents: dict[Label, int] = {}
    for index, (labels, shape) in enumerate(zip(inputs, shapes, strict=True)):
        if len(labels) != len(shape):
            raise ValueError(f"operand {index} has shape {shape}, and subscripts {texts[index]!r}")
        for label, extent in zip(labels, shape, strict=True):
            known = extents.get(label, 1)
            if extent != shape[labels.index(label)] or not (
                extent == known or 1 in (extent, known)
            ):
                raise ValueError(f"operands of shapes {shapes} do not agree with {subscripts!r}")
            extents[label] = extent if known == 1 else known
    spread = sum(isinstance(label, int) for label in extents)
    if not arrow:
        right = "..." + "".join(letter for letter in _LETTERS if left.count(letter) == 1)
    output = _labels(right, len(right.replace("...", "")) + spread)
    if len(set(output)) < len(output) or not set(output) <= set(extents):
        raise ValueError(
            f"each output subscript of {subscripts!r} must be an input's, and come once"
        )
    if spread and "..." not in right:
        raise ValueError(f"the output of {subscripts!r} needs '...' for the operands' other axes")
    return inputs, output, extents


def _labels(text: str, ndim: int) -> list[Label]:
    if not (match := _SUBSCRIPTS.fullmatch(text)):
        raise ValueError(f"subscripts must be letters and at most one '...', not {text!r}")
    before, ellipsis, after = match.groups()
    return [*before, *range(len(before + after) - ndim if ellipsis else 0, 0), *after]


def _without_repeats(array: ndarray, labels: list[Label], extents: dict[Label, int]) -> _Term:
    """A view of the diagonal along axes of one label, without the axes that are broadcast."""
    strides: dict[Label, int] = {}
    for label, extent, stride in zip(labels, array.shape, array.strides, strict=True):
        if extent == extents[label]:
            strides[label] = strides.get(label, 0) + stride
    if len(strides) < array.ndim:
        shape = tuple(extents[label] for label in strides)
        array = array._view(shape, tuple(strides.values()))
    return _Term(array, list(strides))


def _needed(terms: list[_Term], pair: tuple[int, int], output: list[Label]) -> set[Label]:
    """The labels that outlast the product of a pair."""
    return set(output).union(*(term.labels for i, term in enumerate(terms) if i not in pair))


def _growth(
    terms: list[_Term], pair: tuple[int, int], output: list[Label], extents: dict[Label, int]
) -> int:
    first, second = (terms[index] for index in pair)
    labels = {*first.labels, *second.labels} & _needed(terms, pair, output)
    return math.prod(extents[label] for label in labels) - first.array.size - second.array.size


def _summed(term: _Term, kept: Collection[Label]) -> _Term:
    array, labels = term
    if axes := tuple(axis for axis, label in enumerate(labels) if label not in kept):
        array = reductions.sum(array, axes, array.dtype)
    return _Term(array, [label for label in labels if label in kept])


def _contracted(a: _Term, b: _Term, kept: set[Label], extents: dict[Label, int]) -> _Term:
    a, b = _summed(a, kept | set(b.labels)), _summed(b, kept | set(a.labels))
    batch = [label for label in a.labels if label in b.labels and label in kept]
    summed = [label for label in a.labels if label not in kept]
    rows = [label for label in a.labels if label not in b.labels]
    columns = [label for label in b.labels if label not in a.labels]
    each = [[label] for label in batch]
    left, right = a.arranged(*each, rows, summed), b.arranged(*each, summed, columns)
    product, labels = matmul(left, right) if summed else left * right, batch + rows + columns
    return _Term(product.reshape([extents[label] for label in labels]), labels)

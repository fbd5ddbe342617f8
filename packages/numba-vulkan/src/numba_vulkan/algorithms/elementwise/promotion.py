"""The dtypes in which an operation runs. NumPy is asked wherever it can answer."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from numba_vulkan.algorithms.elementwise import rules as tables
from numba_vulkan.algorithms.elementwise.forms import Operation
from numba_vulkan.base.bfloat import is_bfloat16

#: A dtype, or Python's int, float or complex, which take the precision of what is beside them.
Kind = np.dtype | type
_WEAK = (int, float, complex)
BOOL = np.dtype(bool)


class Typed(Protocol):
    """A function of the user's, which has been compiled for these dtypes."""

    @property
    def name(self) -> str: ...
    @property
    def dtypes(self) -> tuple[np.dtype, ...]: ...
    @property
    def result(self) -> np.dtype: ...


#: A ufunc, a function of the user's, or "where".
Elementwise = np.ufunc | Typed | str


class Rules(NamedTuple):
    """What the caller of a ufunc has said of its types."""

    #: A dtype or None for each input and output.
    signature: tuple[np.dtype | None, ...] | str | None = None
    casting: str = "same_kind"
    #: The dtype or None of each array that takes a result.
    outs: tuple[np.dtype | None, ...] = ()
    #: Which of several results is meant.
    part: int = 0


USUAL = Rules()


def rules_for(
    ufunc: np.ufunc, dtype: Any, signature: Any, casting: str, outs: tuple[np.dtype | None, ...]
) -> Rules:
    """From the keywords of a call."""
    if dtype is not None:
        if signature is not None:
            raise TypeError("cannot specify both 'signature' and 'dtype'")
        signature = (None,) * ufunc.nin + (np.dtype(dtype),) * ufunc.nout
    return Rules(signature, casting, outs)


def not_on_device(name: str) -> TypeError:
    return TypeError(f"{name} does not run on the device. Apply it to copy_to_host() instead.")


def kind_of(number: Any) -> Kind:
    """The kind of a number's type, or of its dtype."""
    return number if isinstance(number, type) and number in _WEAK else np.dtype(number)


@functools.lru_cache(maxsize=1024)
def resolve(
    operation: Elementwise, kinds: tuple[Kind, ...], rules: Rules
) -> tuple[Operation, Sequence[np.dtype], np.dtype]:
    """What to compute, the dtypes that its operands are converted to, and that of its result."""
    if not isinstance(operation, np.ufunc | str):
        return operation, operation.dtypes, operation.result
    if isinstance(operation, str):
        common = np.result_type(*(kind() if isinstance(kind, type) else kind for kind in kinds[1:]))
        return "where", (BOOL, check(common), common), common
    options: dict[str, Any] = {"casting": rules.casting}
    if rules.signature is not None:
        options["signature"] = rules.signature
    name, outs = operation.__name__, rules.outs or (None,) * operation.nout
    if name in tables.COMPARISONS and all(kind is int for kind in kinds):
        kinds = (np.dtype(np.int64),) * 2
    if getattr(np, name, None) is not operation:
        raise not_on_device(name)
    dtypes = operation.resolve_dtypes((*kinds, *outs), **options)
    inputs = [check(dtype) for dtype in dtypes[: operation.nin]]
    name = name if operation.nout == 1 else f"{name}.{rules.part}"
    if tables.find(name, inputs) is None:
        raise not_on_device(f"{operation.__name__} of {inputs[0]}")
    return name, inputs, dtypes[operation.nin + rules.part]


def check(dtype: np.dtype) -> np.dtype:
    """`dtype`, if the device can compute with it."""
    if (dtype.kind not in "biufcmM" or dtype.char in "gG") and not is_bfloat16(dtype):
        raise TypeError(
            f"a device cannot compute with {dtype}, only with booleans, times and numbers of up to "
            "64 bits. Convert the array on the host first."
        )
    return dtype

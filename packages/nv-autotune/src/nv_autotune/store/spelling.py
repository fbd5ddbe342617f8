"""Values as text that is the same in every process, whatever its hash seed."""

from __future__ import annotations

import dataclasses
import enum
import hashlib
import math
import types
from typing import Any

import numpy as np


class Unspellable(ValueError):
    """A value is known only by its address, which the next process will not share."""


def spell(value: Any, strict: bool = True) -> str:
    """Like `repr`. Unless `strict`, a value with no lasting text is spelled by its class."""

    def each(items: Any) -> list[str]:
        return [spell(item, strict) for item in items]

    if isinstance(value, enum.Enum):
        return f"{type(value).__qualname__}.{value.name}"
    if isinstance(value, np.generic):
        return repr(value.item())
    if isinstance(value, np.dtype):
        return str(value)
    if isinstance(value, tuple):
        return f"({', '.join(each(value))}{',' * (len(value) == 1)})"
    if isinstance(value, list):
        return f"[{', '.join(each(value))}]"
    if isinstance(value, set | frozenset):
        return f"{{{', '.join(sorted(each(value)))}}}"
    if isinstance(value, dict):
        pairs = map(": ".join, zip(each(value), each(value.values()), strict=True))
        return f"{{{', '.join(sorted(pairs))}}}"
    if isinstance(value, type | types.FunctionType):
        return f"{value.__module__}.{value.__qualname__}"
    if isinstance(getattr(value, "shape", None), tuple) and hasattr(value, "dtype"):
        return f"{value.dtype}{list(value.shape)}"
    if dataclasses.is_dataclass(value):
        fields = {f.name: getattr(value, f.name) for f in dataclasses.fields(value) if f.compare}
        return type(value).__qualname__ + spell(fields, strict)
    text = repr(value)
    if isinstance(value, str | bytes) or " at 0x" not in text:
        return text
    if strict:
        raise Unspellable(f"{text} is not the same in every process")
    return type(value).__qualname__


def jsonable(value: Any) -> Any:
    """`value` if JSON has it as a scalar, else its text."""
    if isinstance(value, np.number | np.bool_ | np.str_):
        value = value.item()
    if value is None or type(value) in (bool, int, str):
        return value
    return value if type(value) is float and math.isfinite(value) else spell(value, strict=False)


def digest(*parts: str) -> str:
    return hashlib.sha256("\0".join(parts).encode(errors="backslashreplace")).hexdigest()[:16]

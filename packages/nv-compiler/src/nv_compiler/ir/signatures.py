"""The notation in which the table of operations gives operands and results.

A signature such as ``"i1 T T -> T"`` lists the operands' types, then the result's. A word is a
type's name or one of `_KINDS`. A capital letter stands for the same type wherever it recurs. ``*``
after the last operand means any number of them, and ``|`` parts alternatives.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cache

from nv_compiler.ir.types import I32, I64, PTR, VOID, Type

_KINDS: dict[str, Callable[[Type], bool]] = {
    **dict.fromkeys("IJ", lambda type: type.is_int),
    **dict.fromkeys("FG", lambda type: type.is_float),
    **dict.fromkeys(("T", "U", "value"), lambda type: type is not VOID),
    "S": lambda type: type.kind not in ("void", "matrix"),
    "M": lambda type: type.kind == "matrix",
    "V": lambda type: type.kind in ("matrix", "words"),
    "any": lambda type: True,
    # A pointer; once those are lowered, an address or an index into a shared or local array.
    "place": lambda type: type in (PTR, I64, I32),
}


@cache
def fits(signature: str, operands: tuple[Type, ...], result: Type) -> bool:
    return any(_fits_one(choice, operands, result) for choice in signature.split("|"))


def _fits_one(signature: str, operands: tuple[Type, ...], result: Type) -> bool:
    *words, _, last = signature.split()
    if words and words[-1].endswith("*"):
        words[-1:] = [words[-1][:-1]] * (len(operands) - len(words) + 1)
    if len(words) != len(operands):
        return False
    bound: dict[str, Type] = {}
    for word, type in zip([*words, last], [*operands, result], strict=True):
        if not (_KINDS[word](type) if word in _KINDS else word == repr(type)):
            return False
        if word.isupper() and bound.setdefault(word, type) is not type:
            return False
    return True

"""What tuning raises and warns with."""

from __future__ import annotations

import sys
import warnings
from collections.abc import Iterable

#: Packages whose code is never the user's. A back end adds its `Backend.internals`.
INTERNAL = {"nv_autotune", "builtins", "contextlib"}
_MOST_CAUSES = 40


class TuningError(RuntimeError):
    """Tuning gave no result, most often because no candidate ran."""


class TuningWarning(UserWarning):
    """Tuning went on, but dropped a candidate or could not use its store."""


def warn(message: str) -> None:
    """Warns at the user's line, however deep in the tuner the cause was found."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__name__", "").partition(".")[0] in INTERNAL:
        frame, level = frame.f_back, level + 1
    warnings.warn(message, TuningWarning, stacklevel=level)


def summary(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}".removesuffix(": ")


def nothing_ran(name: str, causes: Iterable[tuple[object, str | None]]) -> TuningError:
    """One error for all candidates; those that failed alike share a line."""
    alike: dict[str, list[str]] = {}
    for candidate, cause in causes:
        alike.setdefault(str(cause), []).append(str(candidate))
    if not alike:
        return TuningError(f"{name!r} has no candidates to tune among.")
    lines = [f"no candidate of {name!r} could be used:"]
    for cause, candidates in alike.items():
        if len(candidates) > _MOST_CAUSES:
            candidates[_MOST_CAUSES:] = [f"and {len(candidates) - _MOST_CAUSES} more"]
        lines.append(f"  {', '.join(candidates)}: {cause}".replace("\n", "\n    "))
    return TuningError("\n".join(lines))

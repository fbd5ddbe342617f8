"""The errors of compiling a kernel, each with its cause, its place and the way out."""

from __future__ import annotations

import linecache
import os
import sys
import warnings
from collections.abc import Hashable, Iterable
from types import FrameType
from typing import Any, NamedTuple

from numba.core import errors

from numba_vulkan.base import settings
from numba_vulkan.base.notebooks import cell_name

__all__ = ["CheckError", "UnsupportedError"]

_NOT_THE_USERS = ("numba_vulkan", "numpy", "contextlib", "functools")

#: The text of a warning about the user's source, with its file and line.
Caution = tuple[str, str, int]


class Place(NamedTuple):
    """A line of the user's source."""

    file: str
    line: int

    def __str__(self) -> str:
        text = linecache.getline(self.file, self.line).strip()
        cell, file = cell_name(self.file), os.path.basename(self.file)
        where = f"{cell}, line {self.line}" if cell else f"{file}:{self.line}"
        return f"{where}: {text}" if text else where


def places(stack: Iterable[Any]) -> tuple[Place, ...]:
    """The lines of a stack of locations, Numba's or the compiler's, without repeats."""
    found = (Place(getattr(at, "file", None) or at.filename, at.line) for at in stack)
    return tuple(dict.fromkeys(place for place in found if place.line))


def describe(cause: str, stack: Iterable[Place], remedy: str = "") -> str:
    """The text of an error. The innermost line comes first."""
    return "\n".join(filter(None, [cause, *(f"  {place}" for place in stack), remedy]))


class UnsupportedError(errors.UnsupportedError):
    """A kernel uses something that Vulkan, or this device, does not offer."""

    def __init__(self, cause: str, remedy: str = "", stack: Iterable[Any] = ()) -> None:
        self.cause, self.remedy, self.stack = cause, remedy, places(stack)
        super().__init__(str(self), highlighting=False)

    def __str__(self) -> str:
        # Numba rewrites `args` with the history of its passes as an error travels up.
        return describe(self.cause, self.stack, self.remedy)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.cause, self.remedy, self.stack)


class CheckError(RuntimeError):
    """The checker has found a bug in a kernel, or in how it is launched."""


class CheckOverflowError(CheckError, OverflowError):
    """The checker has found a result that a narrowed integer cannot hold."""


_warned_of: set[Hashable] = set()


def found(message: str, topic: Hashable) -> None:
    """Raise a finding of the checker, or warn once of each `topic` if the user asks for that."""
    if (settings.CHECK.text() or "").strip().lower() != "warn":
        raise CheckError(message)
    if topic not in _warned_of:
        _warned_of.add(topic)
        warn(message, RuntimeWarning)


def users_frame() -> tuple[FrameType, int]:
    """The innermost frame of the user's, and its level, counted from 1 at the caller."""
    frame, level = sys._getframe(1), 1
    while frame.f_back and frame.f_globals.get("__name__", "").partition(".")[0] in _NOT_THE_USERS:
        frame, level = frame.f_back, level + 1
    return frame, level


def warn(message: str, category: type[Warning] = errors.NumbaPerformanceWarning) -> None:
    """Warn at the line of the user's that led here."""
    _, level = users_frame()
    plain = {"highlighting": False} if category is errors.NumbaPerformanceWarning else {}
    warnings.warn(category(message, **plain), stacklevel=level)

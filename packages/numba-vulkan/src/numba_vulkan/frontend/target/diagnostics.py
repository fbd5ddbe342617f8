"""Turns the failures of Numba and of the compiler into errors that speak of the user's source."""

from __future__ import annotations

import re
import traceback
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from numba.core import config, errors, ir, types

from numba_vulkan.base.errors import Place, UnsupportedError, describe, places, users_frame
from numba_vulkan.frontend.target.options import is_user_source
from numba_vulkan.frontend.target.remedies import (
    ALLOCATION,
    cause_of,
    excerpts,
    way_out,
    without_colours,
)

if TYPE_CHECKING:
    from numba_vulkan.frontend.translation.pipeline import VulkanCompileResult
    from nv_compiler import CompileError


def check_returns_none(name: str, result: VulkanCompileResult) -> None:
    if (returns := result.signature.return_type) != types.none:
        exits = [
            block.terminator.loc
            for block in result.func_ir.blocks.values()
            if isinstance(block.terminator, ir.Return)
        ]
        cause = f"kernel '{name}' must return None, not {returns}."
        remedy = "Write the result into an array, or call the function from a kernel."
        raise errors.TypingError(describe(cause, places(exits[:1]), remedy), highlighting=False)


def from_compiler(
    name: str, error: CompileError, remedy: str, definition: ir.Loc | None = None
) -> UnsupportedError:
    """The error for a `nv_compiler.CompileError`."""
    cause = error.cause
    if (symbol := error.symbol or "").startswith("NRT_"):
        cause, remedy = ALLOCATION
    elif symbol.startswith(("numba_", "Py", "_Py")) and not symbol.startswith("numba_vulkan"):
        cause = f"this needs a part of Numba's runtime that exists only on the host ({symbol})."
        remedy = way_out(cause)
    stack = places(error.stack) or places([definition] if definition else [])
    if not any(is_user_source(place.file) for place in stack):  # It is a kernel of the library.
        caller = users_frame()[0]
        stack = (Place(caller.f_code.co_filename, caller.f_lineno),)
    return UnsupportedError(f"kernel '{name}': {cause}", remedy, stack)


@dataclass(frozen=True)
class Failure:
    """Why one of the user's functions did not compile, traced to the callee that is at fault."""

    cause: str
    remedy: str
    #: The line at fault, and then those of the calls that lead to it.
    stack: tuple[Place, ...]
    #: The error's text without its spaces. Of an error in a callee, Numba passes on only the text,
    #: within that of its caller's, and so this is how the one is found from the other.
    mark: str


def traced(error: Exception, definition: Place, callees: Sequence[Failure]) -> Failure | None:
    """`callees` failed while this function was compiled, though Numba may have got past some.

    A function of Numba's or ours has no failure of its own to tell the user of.
    """
    if isinstance(error, errors.TypingError):  # Two callees' texts could else be the same.
        error.add_context(f"compiling the function at {definition.file} ({definition.line})")
    mark, stack = "".join(without_colours(error).split()), _user_stack(error)
    if callee := next((each for each in reversed(callees) if each.mark in mark), None):
        return replace(callee, stack=places([*callee.stack, *stack]), mark=mark)
    if not is_user_source(definition.file):
        return None
    return Failure(*_explained(error), stack or (definition,), mark)


def _user_stack(error: BaseException) -> tuple[Place, ...]:
    """The user's statements that Numba was typing or lowering, innermost first."""
    found = []
    for frame, _ in traceback.walk_tb(error.__traceback__):
        if frame.f_code.co_name in ("__call__", "lower_block", "constrain_statement"):
            names = frame.f_locals
            found.append(getattr(names.get("inst") or names.get("self"), "loc", None))
    found.append(getattr(error, "loc", None))
    if origin := re.search(r"Raised from (.+) \((\d+)\)", str(error)):  # Of unknown bytecode.
        found.append(ir.Loc(origin[1], int(origin[2])))
    known = (at for at in found[::-1] if isinstance(at, ir.Loc) and at is not ir.unknown_loc)
    own = error.stack if isinstance(error, UnsupportedError) else ()
    return tuple(place for place in places([*own, *known]) if is_user_source(place.file))


def _explained(error: Exception) -> tuple[str, str]:
    """The cause and the way out."""
    if isinstance(error, UnsupportedError):
        return error.cause, error.remedy
    if refusal := _refusal(error):
        return refusal
    return (cause := cause_of(error)), way_out(cause)


def _refusal(error: Exception) -> tuple[str, str] | None:
    """For an error of Numba's that only means that kernels lack something."""
    if "Unknown attribute '_allocate'" in str(error):  # Only the CPU target has that method.
        return ALLOCATION
    if "Multiple argument raise" in str(error):  # A plain ValueError, as if the kernel had raised.
        return "a kernel cannot use 'raise ... from'.", "Leave out the cause."
    return None


def from_numba(
    name: str, error: Exception, definition: Place, failure: Failure | None, cuda: bool
) -> Exception:
    """The error for a failure while Numba compiled the function `name`, for either front."""
    failure = failure or Failure(*_explained(error), _user_stack(error) or (definition,), "")
    if isinstance(error, errors.ForceLiteralArg):
        cause = f"'{name}' needs the value of an argument while it is compiled."
        return UnsupportedError(cause, "Make it a global or a closure variable.", failure.stack)
    if isinstance(error, UnsupportedError) or _refusal(error):
        return UnsupportedError(failure.cause, failure.remedy, failure.stack)
    cause = f"'{name}' cannot be compiled: {failure.cause}"
    if isinstance(error, errors.TypingError):
        summary = describe(cause, failure.stack, failure.remedy)
        account = [str(error)] if config.FULL_TRACEBACKS else excerpts(error, summary, cuda)
        error.patch_message(
            "\n".join([summary, "\nNumba's account:", *account]) if account else summary
        )
        return error
    if isinstance(error, errors.NumbaError | NotImplementedError | errors.UnsupportedBytecodeError):
        return UnsupportedError(cause, failure.remedy, failure.stack)
    error.add_note(describe(f"While compiling '{name}'", failure.stack))
    return error

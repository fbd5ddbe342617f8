"""Turns the failures of Numba and of the compiler into errors that speak of the user's source."""

from __future__ import annotations

import re
import traceback
from typing import TYPE_CHECKING, Any

from numba.core import errors, ir, types

from numba_vulkan.base.errors import UnsupportedError, describe, places
from numba_vulkan.frontend.target.options import is_user_source

if TYPE_CHECKING:
    from nv_compiler import CompileError


_SEE_LANGUAGE = "The manual's page on the kernel language lists what a kernel can use."
ALLOCATION = (
    "a kernel cannot allocate memory, as new arrays, array expressions and strings do.",
    "Loop over the elements, use local.array, or pass in an array made on the host.",
)
#: The way out of some common mistakes, by a pattern in their cause.
_HINTS = {
    r"'autotune' of module 'numba_vulkan'": "To fork a kernel, use nv_autotune.forks.autotune.",
    r"'(u?int|float|complex)\d+' of module 'numba_vulkan": "Take types from NumPy, as np.float32.",
    r"of module 'numba_vulkan'": "Use global_id, local_id and barrier, or numba_vulkan.cuda.",
    r"of module '(numpy\.)?random'": "Use numba_vulkan.cuda.random.",
    r"_random_state": "Kernels have neither hash nor random. See numba_vulkan.cuda.random.",
    r"cannot be an index": "Use // in place of /, or convert it with int.",
    r"\d+ indices are given": "Give at most one index for each axis.",
    r"cannot allocate": ALLOCATION[1],
    r"(?i)cannot unify .*Dispatcher|getitem\(Tuple\(.*Dispatcher": (
        "Vulkan has no function pointers: call each function in a branch of its own."
    ),
    r"cannot import": "Import at the top of the module.",
    r"cannot assign to a global": "Write the value into an array.",
    r"numba_(xx|ez_)": "Write the linear algebra as loops.",
}


def _way_out(cause: str) -> str:
    hints = (hint for pattern, hint in _HINTS.items() if re.search(pattern, cause))
    return next(hints, _SEE_LANGUAGE)


def check_returns_none(name: str, result: Any) -> None:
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
    name: str, error: CompileError, remedy: str, definition: ir.Loc
) -> UnsupportedError:
    """The error for a `nv_compiler.CompileError`."""
    cause = error.cause
    if (symbol := error.symbol or "").startswith("NRT_"):
        cause, remedy = ALLOCATION
    elif symbol.startswith(("numba_", "Py", "_Py")) and not symbol.startswith("numba_vulkan"):
        cause = f"this needs a part of Numba's runtime that exists only on the host ({symbol})."
        remedy = _way_out(cause)
    stack = places(error.stack) or [definition]
    return UnsupportedError(f"kernel '{name}': {cause}", remedy, stack)


def _user_stack(error: BaseException) -> list[ir.Loc]:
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
    return [at for at in known if is_user_source(at.filename)]


def _bad_index(axes: int, index: str) -> str | None:
    """`index` is the name of a type."""
    if real := re.search(r"(float|complex)\d+", index):
        return f"a {real[0]} cannot be an index."
    repeated = re.search(r" x (\d+)", index)
    count = len(re.findall(r"int\d+|slice", index)) * (int(repeated[1]) if repeated else 1)
    if count > axes:
        return f"{count} indices are given for an array with ndim {axes}."
    return None


def _reason(error: BaseException) -> str:
    """The sentence of Numba's message that says most."""
    text = re.sub(r"\x1b\[[\d;]*m", "", str(error))
    text = re.sub(r"type Module\(<module ('[\w.]+').*", r"module \1", text)
    text = re.sub(r"Literal\[int\]\(-?\d+\)", "int64", text)
    specific = re.findall(r"raised a specific error:\s+\w+: (.+)", text)
    if ours := [reason for reason in specific if reason.endswith(".")]:
        return ours[-1]
    indexing = r">>> (?:get|set)item\([a-z ]*array\(\w+, (\d+)d, \w\), (\w+(?:\([^)]*\))?)"
    if (found := re.search(indexing, text)) and (fault := _bad_index(int(found[1]), found[2])):
        return fault
    if opcode := re.search(r"unsupported opcode \((IMPORT_NAME|STORE_GLOBAL)\)", text):
        return (
            f"a kernel cannot {'import' if opcode[1] == 'IMPORT_NAME' else 'assign to a global'}."
        )
    if call := re.search(r">>> (.+)", text):
        return f"there is no implementation of {call[1]}."
    if plain := re.search(r"Untyped global name ('\w+'):.*<class 'function'>", text):
        return f"{plain[1]} is a plain Python function. Decorate it with jit."
    lines = (line.strip() for line in text.splitlines())
    return next((line for line in lines if line and not line.startswith("Failed in")), text)


def from_numba(name: str, error: Exception, definition: Any) -> Exception:
    """The error for a failure while Numba compiled the function `name`."""
    stack = _user_stack(error)
    if isinstance(error, UnsupportedError):
        own = [place for place in error.stack if is_user_source(place.file)]
        return UnsupportedError(error.cause, error.remedy, [*own, *stack] or [definition])
    if isinstance(error, errors.ForceLiteralArg):
        cause = f"'{name}' needs the value of an argument while it is compiled."
        return UnsupportedError(
            cause, "Make it a global or a closure variable.", stack or [definition]
        )
    if "Unknown attribute '_allocate'" in str(error):  # Only the CPU target has that method.
        return UnsupportedError(*ALLOCATION, stack or [definition])
    if "Multiple argument raise" in str(error):  # A plain ValueError, as if the kernel had raised.
        return UnsupportedError(
            "a kernel cannot use 'raise ... from'.", "Leave out the cause.", stack or [definition]
        )
    cause = f"'{name}' cannot be compiled: {_reason(error)}"
    if isinstance(error, errors.TypingError):
        summary = describe(cause, places(stack or [definition]), _way_out(cause))
        error.patch_message(f"{summary}\n\nNumba's account:\n{error}")
        return error
    if isinstance(error, errors.NumbaError | NotImplementedError | errors.UnsupportedBytecodeError):
        return UnsupportedError(cause, _way_out(cause), stack or [definition])
    error.add_note(describe(f"While compiling '{name}'", places(stack or [definition])))
    return error

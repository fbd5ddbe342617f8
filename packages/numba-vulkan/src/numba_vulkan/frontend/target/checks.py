"""Passes that refuse what no kernel can do, before Numba stumbles over it less clearly."""

from __future__ import annotations

import linecache
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from numba.core import ir, types
from numba.core.compiler_machinery import AnalysisPass, register_pass
from numba.core.ir_utils import get_definition, guard
from numba.core.unsafe import eh

from numba_vulkan.base import limits
from numba_vulkan.base.errors import Place, UnsupportedError
from numba_vulkan.frontend.target.callees import as_callee
from numba_vulkan.frontend.target.options import is_user_source
from numba_vulkan.frontend.target.remedies import BREAKPOINT, way_out
from numba_vulkan.frontend.target.texts import shows_an_array

USE_LOCAL_ARRAY = "Use a tuple or local.array, or pass in an array made on the host."
_CONTAINERS = {"build_set": "a set", "build_map": "a dict"}
_ALLOCATED = {types.List: "a list", types.ListType: "a list", types.DictType: "a dict"}


def recursion_error(name: str, stack: Sequence[Any] = ()) -> UnsupportedError:
    return UnsupportedError(
        f"'{name}' calls itself, and Vulkan has no recursion.",
        "Write it as a loop, with a local.array as its stack if it needs one.",
        stack,
    )


def check_size(function: Callable[..., Any], args: Sequence[Any]) -> None:
    code = function.__code__
    here = [Place(code.co_filename, code.co_firstlineno)]
    # Most instructions are followed by cache entries, which are zero.
    opcodes = code.co_code[::2]
    if (size := len(opcodes) - opcodes.count(0)) > limits.MAX_BYTECODE:
        raise UnsupportedError(
            f"'{code.co_name}' has {size:,} bytecode instructions; "
            f"the limit is {limits.MAX_BYTECODE:,}.",
            "Turn repeated lines into a loop, or split it into several kernels.",
            here,
        )
    for arg in args:
        if isinstance(arg, types.Array) and arg.ndim > limits.MAX_DIMENSIONS:
            raise UnsupportedError(
                f"'{code.co_name}' is given an array of {arg.ndim} dimensions; "
                f"the limit is {limits.MAX_DIMENSIONS}.",
                "Merge some axes with reshape.",
                here,
            )


def _try_above(body: ir.Loc) -> Place:
    """Numba gives a ``try`` the line of its first statement."""
    lines = (Place(body.filename, line) for line in range(body.line, 0, -1))
    tries = (at for at in lines if linecache.getline(*at).lstrip().startswith("try"))
    return next(tries, Place(body.filename, body.line))


def _statements(state: Any) -> Iterator[ir.Stmt]:
    for block in state.func_ir.blocks.values():
        yield from block.body


@register_pass(mutates_CFG=False, analysis_only=True)
class CheckSyntax(AnalysisPass):
    _name = "vulkan_check_syntax"

    def __init__(self) -> None:
        super().__init__()

    def run_pass(self, state: Any) -> bool:
        if "@pytest_ar" in state.func_id.code.co_names:
            raise UnsupportedError(
                f"pytest has rewritten an assert in '{state.func_id.func_name}'.",
                "Use 'if' and 'raise', or put PYTEST_DONT_REWRITE in the module's docstring.",
                [state.func_ir.loc],
            )
        for statement in _statements(state):
            here = [statement.loc]
            value = statement.value if isinstance(statement, ir.Assign) else None
            if isinstance(statement, ir.EnterWith):
                raise UnsupportedError(
                    "a kernel cannot use 'with'.", "Do that part on the host.", here
                )
            if isinstance(value, ir.Expr) and value.op in _CONTAINERS:
                raise UnsupportedError(
                    f"a kernel cannot make {_CONTAINERS[value.op]}.", USE_LOCAL_ARRAY, here
                )
            if isinstance(value, ir.Global | ir.FreeVar):
                if value.value is eh.mark_try_block:
                    raise UnsupportedError(
                        "a kernel cannot use 'try': an exception ends its thread.",
                        "Test for the condition with 'if'.",
                        [_try_above(statement.loc)],
                    )
                if value.value is breakpoint:
                    raise UnsupportedError(*BREAKPOINT, here)
                # With a signature, a function is compiled before its name is bound.
                if value.value is ir.UNDEFINED and value.name == state.func_id.func_name:
                    raise recursion_error(value.name, here)
                callee = as_callee(value.value)
                if callee is not None and callee.is_compiling:
                    raise recursion_error(callee.__name__, here)
        return False


@register_pass(mutates_CFG=False, analysis_only=True)
class CheckRaises(AnalysisPass):
    """Numba takes whatever a ``raise`` calls for an exception. Dead branches must be gone."""

    _name = "vulkan_check_raises"

    def __init__(self) -> None:
        super().__init__()

    def run_pass(self, state: Any) -> bool:
        function = state.func_ir
        for end in (block.terminator for block in function.blocks.values()):
            if not isinstance(end, ir.Raise) or end.exception is None:
                continue
            raised = guard(get_definition, function, end.exception)
            if isinstance(raised, ir.Expr) and raised.op == "call":
                raised = guard(get_definition, function, raised.func)
            if not isinstance(raised, ir.Global | ir.FreeVar):
                continue
            if raised.value is ir.UNDEFINED:
                cause = f"name '{raised.name}' is not defined."
                raise UnsupportedError(cause, way_out(cause), [end.loc])
            if not (isinstance(raised.value, type) and issubclass(raised.value, BaseException)):
                raise UnsupportedError(
                    f"a kernel cannot raise '{raised.name}', which is no class of exceptions.",
                    'Name the class in the statement itself, as in raise ValueError("too large").',
                    [end.loc],
                )
        return False


@register_pass(mutates_CFG=False, analysis_only=True)
class CheckTypes(AnalysisPass):
    _name = "vulkan_check_types"

    def __init__(self) -> None:
        super().__init__()

    def run_pass(self, state: Any) -> bool:
        if not is_user_source(state.func_ir.loc.filename):
            return False
        for statement in _statements(state):
            if isinstance(statement, ir.Assign):
                ty = state.typemap.get(statement.target.name)
                if not statement.target.is_temp and shows_an_array(ty):
                    raise UnsupportedError(
                        "an f-string that shows an array cannot be kept in a variable, since the "
                        "array could change before it is printed.",
                        "Write the f-string within the call of print.",
                        [statement.loc],
                    )
                if kind := _ALLOCATED.get(type(ty)):
                    raise UnsupportedError(
                        f"a kernel cannot make or use {kind}.", USE_LOCAL_ARRAY, [statement.loc]
                    )
        return False

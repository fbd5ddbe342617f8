"""What the source calls an array, for the messages of a checked kernel."""

from __future__ import annotations

from numba.core import ir, types

from numba_vulkan.frontend.target.dataflow import Dataflow

_UNNAMED = "an array"


def _own_name(variable: ir.Var) -> str | None:
    name = variable.unversioned_name
    return name if name.isidentifier() else None


def declared_name(flow: Dataflow, statement: ir.Stmt) -> str:
    """The variable that gets the result of `statement`."""
    if not isinstance(statement, ir.Assign):
        return _UNNAMED
    copies = (use for use in flow.uses[statement.target.name] if isinstance(use, ir.Assign))
    targets = [statement.target, *(use.target for use in copies if isinstance(use.value, ir.Var))]
    return next(filter(None, map(_own_name, targets)), _UNNAMED)


def indexed_name(flow: Dataflow, typemap: dict[str, types.Type], statement: ir.Stmt) -> str:
    """The array that `statement` takes or sets an element of. For a call it is the first one."""
    value = getattr(statement, "value", None)
    if isinstance(statement, ir.SetItem | ir.StaticSetItem):
        return _spelt(flow, statement.target)
    if isinstance(value, ir.Expr) and value.op in ("getitem", "static_getitem"):
        return _spelt(flow, value.value)
    arguments = value.args if isinstance(value, ir.Expr) and value.op == "call" else ()
    arrays = (arg for arg in arguments if isinstance(typemap.get(arg.name), types.Array))
    return next((_spelt(flow, array) for array in arrays), _UNNAMED)


def _spelt(flow: Dataflow, variable: ir.Var) -> str:
    if name := _own_name(variable):
        return name
    sources = list(flow.sources(variable))
    source = sources[0] if len(sources) == 1 else None
    if isinstance(source, ir.Global | ir.FreeVar | ir.Arg):
        return source.name
    if not isinstance(source, ir.Expr) or source.op not in ("getattr", "getitem", "static_getitem"):
        return _UNNAMED
    if (owner := _spelt(flow, source.value)) == _UNNAMED:
        return owner
    if source.op == "getattr":
        return f"{owner}.{source.attr}"
    if isinstance(source.index, ir.Var):
        return f"{owner}[{_own_name(source.index) or '...'}]"
    return f"{owner}[{repr(source.index) if isinstance(source.index, int | str) else '...'}]"

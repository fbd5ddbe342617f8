"""The calling convention. A ``raise`` ends its thread on the spot, so no call ever fails."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from llvmlite import ir
from numba.core import callconv, cgutils, types

from numba_vulkan.base.errors import UnsupportedError
from numba_vulkan.base.faults import MAX_VALUES, DeviceValue, Raise
from numba_vulkan.frontend.target.options import is_user_source
from numba_vulkan.frontend.target.texts import Formatted, Text

if TYPE_CHECKING:
    from numba_vulkan.frontend.target.builder import KernelBuilder


I64 = ir.IntType(64)
_REPORTED = (types.Integer, types.Float, types.Boolean)

Typed = tuple[types.Type, ir.Value]


class Convention(callconv.MinimalCallConv):
    """The status that a function returns only tells a value from None and from exhaustion."""

    def _get_return_status(self, builder: KernelBuilder, code: ir.Value) -> callconv.Status:
        stopped = builder.icmp_signed("==", code, callconv.RETCODE_STOPIT)
        return callconv.Status(
            code=code,
            is_ok=builder.not_(stopped),
            is_none=builder.icmp_signed("==", code, callconv.RETCODE_NONE),
            is_stop_iteration=stopped,
            is_error=cgutils.false_bit,
            is_python_exc=cgutils.false_bit,
            is_user_exc=cgutils.false_bit,
            excinfoptr=None,
        )

    def return_user_exc(
        self,
        builder: KernelBuilder,
        exc: type[BaseException] | None,
        exc_args: tuple[Any, ...] | None = None,
        loc: Any = None,
        func_name: str | None = None,
    ) -> None:
        if exc is None:
            exc, exc_args = RuntimeError, ("No active exception to reraise",)
        self.stop(builder, Raise(exc, exc_args or ()))

    def return_dynamic_user_exc(
        self,
        builder: KernelBuilder,
        exc: type[BaseException],
        exc_args: tuple[Any, ...],
        nb_types: tuple[Any, ...],
        loc: Any = None,
        func_name: str | None = None,
    ) -> None:
        given = list(zip(nb_types, exc_args, strict=True))
        templated = len(given) == 1 and isinstance(nb_types[0], Text)
        if templated:
            numbers: list[Typed] = []
            given = [(None, _template(builder, *given[0], numbers)), *numbers]
        args, values = [], []
        for argtype, arg in given:
            if argtype is None:
                args.append(arg)
            elif isinstance(argtype, types.Literal):
                args.append(argtype.literal_value)
            elif isinstance(argtype, _REPORTED):
                format, bits = _as_bits(builder, argtype, arg)
                args.append(DeviceValue(format))
                values.append(bits)
            elif not is_user_source(loc.filename):
                args.append(f"raised by Numba's {func_name}")
            else:
                raise _cannot_carry(f"a computed value of type {argtype}")
        if len(values) > MAX_VALUES:
            raise UnsupportedError(
                f"an exception can carry {MAX_VALUES} computed values, not {len(values)}.",
                "Leave some out, or print them first.",
            )
        self.stop(builder, Raise(exc, tuple(args), templated), values)

    def stop(self, builder: KernelBuilder, raised: Raise, values: Sequence[ir.Value] = ()) -> None:
        """End the block, and the thread, with an exception."""
        # Calls with one name could be merged by LLVM, which would lose their lines.
        exception = raised.exception
        identity = (exception.__module__, exception.__qualname__, raised.args, builder.place)
        key = hashlib.sha256(repr(identity).encode()).hexdigest()[:16]
        self.context.active_code_library.raises[key] = raised
        signature = ir.FunctionType(ir.VoidType(), [I64] * len(values))
        function = cgutils.get_or_insert_function(builder.module, signature, f"nv.raise.{key}")
        builder.call(function, values)
        builder.unreachable()

    def require(
        self,
        builder: KernelBuilder,
        condition: ir.Value,
        exception: type[BaseException],
        template: str,
        *values: ir.Value,
    ) -> None:
        """Raise unless `condition` holds. The values, signed and of 64 bits, fill the template."""
        with builder.if_then(builder.not_(condition), likely=False):
            args = (template, *(DeviceValue("q") for _ in values))
            self.stop(builder, Raise(exception, args, templated=True), values)


def _as_bits(builder: KernelBuilder, ty: types.Type, value: ir.Value) -> tuple[str, ir.Value]:
    """A number in 64 bits, after the character of :mod:`struct` that reads it from those."""
    if isinstance(ty, types.Float):
        bits = builder.bitcast(value, ir.IntType(ty.bitwidth))
        return {16: "e", 32: "f", 64: "d"}[ty.bitwidth], builder.zext(bits, I64)
    if isinstance(ty, types.Boolean):
        return "?", builder.zext(value, I64)
    return ("q", builder.sext(value, I64)) if ty.signed else ("Q", builder.zext(value, I64))


def _template(builder: KernelBuilder, ty: types.Type, value: ir.Value, numbers: list[Typed]) -> str:
    """An f-string, or a part of one, as a template. What fills it is added to `numbers`."""
    if isinstance(ty, types.StringLiteral):
        return str(ty.literal_value).replace("{", "{{").replace("}", "}}")
    if isinstance(ty, _REPORTED):
        numbers.append((ty, value))
        return "{}"
    if isinstance(ty, Formatted):
        shown, conversion, spec = ty.parts
        template = _template(builder, shown, builder.extract_value(value, 0), numbers)
        letter, text = conversion.literal_value, getattr(spec, "literal_value", None)
        # Of a number, repr gives what str does. Of a text it does not.
        if text == "" and not (letter and isinstance(shown, types.StringLiteral | Text)):
            return template
        if isinstance(shown, _REPORTED) and text and not letter and _formats(shown, text):
            return f"{{:{text}}}"
        raise _cannot_carry(f"a value of type {shown} with this format")
    if not isinstance(ty, Text | types.BaseAnonymousTuple):
        raise _cannot_carry(f"an f-string that shows a value of type {ty}")
    inner = ty.parts if isinstance(ty, Text) else ty.types
    items = zip(inner, cgutils.unpack_tuple(builder, value), strict=True)
    parts = [_template(builder, *item, numbers) for item in items]
    return (
        "".join(parts) if isinstance(ty, Text) else f"({', '.join(parts)}{',' * (len(parts) == 1)})"
    )


def _formats(ty: types.Type, spec: str) -> bool:
    try:
        format(0.0 if isinstance(ty, types.Float) else 0, spec)
    except ValueError:
        return False
    return True


def _cannot_carry(what: str) -> UnsupportedError:
    return UnsupportedError(
        f"an exception cannot carry {what}.",
        'Give it constants and numbers, as in ValueError("too large", x), or one f-string of '
        'them, as in ValueError(f"{x:.2f} is too large").',
    )

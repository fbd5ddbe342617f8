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

if TYPE_CHECKING:
    from numba_vulkan.frontend.target.builder import KernelBuilder


I64 = ir.IntType(64)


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
        args, values = [], []
        for arg, argtype in zip(exc_args, nb_types, strict=True):
            if argtype is None:
                args.append(arg)
            elif isinstance(argtype, types.Literal):
                args.append(argtype.literal_value)
            elif isinstance(argtype, types.Integer | types.Float | types.Boolean):
                reported, bits = self._report(builder, arg, argtype)
                args.append(reported)
                values.append(bits)
            elif not is_user_source(loc.filename):
                args.append(f"raised by Numba's {func_name}")
            else:
                raise UnsupportedError(
                    f"an exception cannot carry a computed value of type {argtype}.",
                    'Give it constants and numbers, as in ValueError("too large", x).',
                )
        if len(values) > MAX_VALUES:
            raise UnsupportedError(
                f"an exception can carry {MAX_VALUES} computed values, not {len(values)}.",
                "Leave some out, or print them first.",
            )
        self.stop(builder, Raise(exc, tuple(args)), values)

    def _report(
        self, builder: KernelBuilder, value: ir.Value, argtype: Any
    ) -> tuple[DeviceValue, ir.Value]:
        if isinstance(argtype, types.Float):
            bits = builder.bitcast(value, ir.IntType(argtype.bitwidth))
            return DeviceValue({16: "e", 32: "f", 64: "d"}[argtype.bitwidth]), builder.zext(
                bits, I64
            )
        if isinstance(argtype, types.Boolean):
            return DeviceValue("?"), builder.zext(value, I64)
        if argtype.signed:
            return DeviceValue("q"), builder.sext(value, I64)
        return DeviceValue("Q"), builder.zext(value, I64)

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

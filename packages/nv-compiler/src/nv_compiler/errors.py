"""The compiler's exceptions."""

from __future__ import annotations

from nv_compiler.shader import Location


class CompileError(Exception):
    """The input cannot be compiled.

    `cause` says why and `remedy` what to do about it. `stack` holds the source lines, innermost
    first, if the IR has line tables. `needs` names the field of `Features` that falls short, and
    `symbol` the function or global at fault, where there is one.
    """

    def __init__(
        self,
        cause: str,
        remedy: str = "",
        stack: tuple[Location, ...] = (),
        needs: str | None = None,
        symbol: str | None = None,
    ) -> None:
        super().__init__(cause, remedy, stack, needs, symbol)
        self.cause, self.remedy, self.stack = cause, remedy, stack
        self.needs, self.symbol = needs, symbol

    def __str__(self) -> str:
        lines = [f"  {at.file}:{at.line}, in {at.function}" for at in self.stack]
        return "\n".join(filter(None, [self.cause, *lines, self.remedy]))


class InvalidIR(Exception):
    """The compiler's own IR breaks a rule. This is a fault of the compiler, not of its input."""

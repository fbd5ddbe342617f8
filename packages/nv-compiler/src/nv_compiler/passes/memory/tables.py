"""Puts the data that came beside the LLVM text with the kernel's other constants."""

from __future__ import annotations

from collections.abc import Iterable

from nv_compiler.ir.builder import Builder
from nv_compiler.ir.kernel import Kernel
from nv_compiler.ir.nodes import Block, Const, Param, Value
from nv_compiler.ir.rewriting import substitute
from nv_compiler.ir.types import I64, PTR


def attach_tables(kernel: Kernel, tables: Iterable[tuple[str, bytes]]) -> None:
    """`tables` has the names and the contents of external globals."""
    used = {x.source: x for i in kernel.function for x in i.args if isinstance(x, Param)}
    b, places = Builder(kernel.function, Block()), dict[Value, Value]()
    for name, content in dict(tables).items():
        if name in used:
            start = Const(I64, kernel.add_constant(content))
            places[used[name]] = b.emit("ptradd", PTR, kernel.hidden("nv.constants", PTR), start)
    substitute(b, places)

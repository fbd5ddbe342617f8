"""Python functions of numbers, compiled by Numba, as operations of an expression."""

from __future__ import annotations

import functools
import hashlib
import weakref
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from llvmlite import ir
from numba.core import config, types

from numba_vulkan.algorithms.elementwise import terms
from numba_vulkan.algorithms.elementwise.terms import Term, Value, Writer
from numba_vulkan.algorithms.library import LibraryDispatcher
from numba_vulkan.base.parameters import flatten
from numba_vulkan.base.records import element_type
from numba_vulkan.kernels.specialization import Specialization
from numba_vulkan.launch.dispatcher import VulkanDispatcher

if TYPE_CHECKING:
    from numba_vulkan.frontend.target.library import Library
    from nv_compiler import CompileError


class Callee:
    """`function` on numbers of `dtypes`, converted to `result`. A kernel may hold one of them.

    Numba compiles a shim that takes each number, and gives the result, in an array without axes.
    So its own rules read and write them, and LLVM then keeps them in registers.
    """

    def __init__(
        self, function: VulkanDispatcher, dtypes: Sequence[np.dtype], result: np.dtype
    ) -> None:
        self.function, self.dtypes, self.result = function, tuple(dtypes), result
        self.name = function.__name__
        self._libraries: dict[Specialization, Library] = {}
        #: The places in the devices' tables that hold its kernels.
        self.entries: list[tuple[dict[object, object], object]] = []

    def owned_by(self, owner: object) -> Callee:
        """Let go of the function, its kernels and the arrays that they name, when `owner` goes.

        The tables of forms may hold this object for much longer.
        """
        weakref.finalize(owner, self._release).atexit = False
        return self

    def _release(self) -> None:
        for table, key in self.entries:
            table.pop(key, None)
        for name in ("function", "shim", "_libraries", "entries"):
            vars(self).pop(name, None)

    def __repr__(self) -> str:
        return f"Callee({self.dtypes}, {self.result})"

    @functools.cached_property
    def shim(self) -> VulkanDispatcher:
        names = [f"x{i}" for i in range(len(self.dtypes))]
        values = ", ".join(f"{name}[()]" for name in names)
        source = f"def kernel({', '.join(['out', *names])}):\n    out[()] = function({values})"
        return kernel_around(self.function, source)

    def library(self, spec: Specialization) -> Library:
        from numba_vulkan.frontend.translation.entry import build_entry

        if spec not in self._libraries:
            compiled = self.shim.compile_in_mode(spec.mode, spec.argtypes)
            self._libraries[spec] = build_entry(compiled, spec, flatten(spec.argtypes), None)
        return self._libraries[spec]

    @property
    def argtypes(self) -> tuple[types.Type, ...]:
        return tuple(types.Array(element_type(d), 0, "C") for d in (self.result, *self.dtypes))

    def digest(self, spec: Specialization) -> str | None:
        """What tells its code from any other, in any process. None if it is not to be kept."""
        from numba_vulkan.kernels.caching.fingerprint import Fingerprint, Uncacheable

        if isinstance(self.function, LibraryDispatcher):
            key = Fingerprint()
            try:
                key.add((self.function, config.BOUNDSCHECK))
            except Uncacheable:
                return None
            return None if key.device_arrays else key.hexdigest()
        if not self.function.cache or (library := self.library(spec)).captured:
            return None
        sources = [source for each in library.closure() for source in each.sources]
        return hashlib.sha256(repr(sources).encode()).hexdigest()

    def refusal(self, error: CompileError, spec: Specialization) -> Exception:
        """The compiler's error, with the user's line and the way out."""
        from numba_vulkan.frontend.target import diagnostics

        start = self.shim.compile_in_mode(spec.mode, spec.argtypes).func_ir.loc
        return diagnostics.from_compiler(
            self.name, error, self.shim.dialect.remedy_for(error), start
        )

    def call(self, b: Writer, operands: Sequence[Value]) -> Value:
        from numba_vulkan.frontend.target.lines import LineTable
        from numba_vulkan.frontend.translation.entry import ENTRY

        if b.debug_metadata is None:  # A callee keeps its lines only if its caller has a table.
            table = LineTable(b.function, b.function.name, *self.function._definition[:2])
            b.debug_metadata = table.location(0)
        cells = [_cell(b, self.result)]
        for value, dtype in zip(operands, self.dtypes, strict=True):
            if isinstance(value, Term) and terms.is_opaque(dtype):
                cells.append(value.value)
            else:
                cells.append(_cell(b, dtype))
                terms.write(b, cells[-1], value, dtype.alignment)
        b.outside(ENTRY, ir.VoidType(), *cells)
        return terms.read(b, cells[0], self.result, self.result.alignment)


def _cell(b: Writer, dtype: np.dtype) -> ir.Value:
    return b.cell(ir.ArrayType(ir.IntType(64), -(-dtype.itemsize // 8)))


def kernel_around(function: VulkanDispatcher, source: str, **names: object) -> VulkanDispatcher:
    """The ``kernel`` that `source` defines, with the class and options of its ``function``."""
    scope: dict[str, Any] = {"__name__": __name__, "function": function, **names}
    exec(compile(source, "<ufunc loop>", "exec"), scope)
    kernel = scope["kernel"]
    kernel.__name__ = kernel.__qualname__ = function.__name__
    return type(function)(kernel, function.targetoptions)

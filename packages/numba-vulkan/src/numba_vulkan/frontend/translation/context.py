"""The lowering context: which implementations kernels get, and how they reach each other."""

from __future__ import annotations

import contextlib
import functools
import importlib
from collections import defaultdict
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import llvmlite.binding as llvm
from llvmlite import ir
from numba.core import base, callconv, cgutils, datamodel, entrypoints, errors, imputils, types
from numba.core.compiler_lock import global_compiler_lock
from numba.core.runtime.context import NRTContext
from numba.np import ufunc_db

from numba_vulkan.base.errors import UnsupportedError
from numba_vulkan.base.handing import Handed
from numba_vulkan.base.records import Subarray
from numba_vulkan.frontend.target.convention import Convention
from numba_vulkan.frontend.target.descriptor import lowering_registry
from numba_vulkan.frontend.target.diagnostics import ALLOCATION
from numba_vulkan.frontend.target.library import Library
from numba_vulkan.frontend.target.options import FunctionOptions
from numba_vulkan.frontend.target.typing import TypingContext
from nv_compiler import DATA_LAYOUT

if TYPE_CHECKING:
    from numba_vulkan.frontend.target.builder import KernelBuilder
    from numba_vulkan.frontend.translation.pipeline import VulkanCompileResult


#: Modules that register implementations as they are imported.
_COMMON = (
    "numba.core.optional",
    "numba.cpython.enumimpl",
    "numba.cpython.iterators",
    "numba.cpython.numbers",
    "numba.cpython.rangeobj",
    "numba.cpython.slicing",
    "numba.cpython.tupleobj",
    "numba.misc.literal",
    "numba.np.arrayobj",
    "numba_vulkan.frontend.lowering",
    # A kernel may be the first to ask for ``nv.barrier``, and that is too late to declare it.
    *(
        f"numba_vulkan.frontend.intrinsics.{name}"
        for name in ("atomic", "grid", "local", "matrix", "shared", "subgroup", "sync", "vectors")
    ),
)
#: These keep a registry of their own.
_REGISTRIES = ("numba.cpython.mathimpl", "numba.cpython.cmathimpl", "numba.np.npyimpl")
#: These take several times as long to import as a kernel takes to compile, and few need them.
_RARE = (
    "numba.cpython.charseq",
    "numba.cpython.unicode",
    "numba.np.arraymath",
    "numba.np.npdatetime",
    "numba.np.unsafe.ndarray",
)
_compile_function: Handed[Callable[..., VulkanCompileResult]] = Handed("function compiler")


class _Selector(base.OverloadSelector):
    """Tries this target's implementations before Numba's."""

    def __init__(self) -> None:
        super().__init__()
        self._own = base.OverloadSelector()

    def prefer(self, implementation: Any, signature: tuple[Any, ...]) -> None:
        self._own.append(implementation, signature)
        self._cache.clear()

    def _find(self, sig: tuple[Any, ...]) -> Any:
        try:
            return self._own.find(sig)
        except errors.NumbaNotImplementedError:
            return self.stock(sig)

    def stock(self, sig: tuple[Any, ...]) -> Any:
        return super()._find(sig)


class _NoCounting(NRTContext):
    """Views need no reference counts. An allocation that survives optimisation is refused."""

    def incref(self, builder: KernelBuilder, typ: Any, value: Any) -> None:
        pass

    def decref(self, builder: KernelBuilder, typ: Any, value: Any) -> None:
        pass


class _FloatModel(datamodel.models.PrimitiveModel):
    def __init__(self, manager: Any, fe_type: Any) -> None:
        real = {16: ir.HalfType, 32: ir.FloatType, 64: ir.DoubleType}[fe_type.bitwidth]
        super().__init__(manager, fe_type, real())


class TargetContext(base.BaseContext):
    """One instance holds the tables; each function lowers in a shallow copy with its options."""

    enable_nrt = True  # Without it, Numba lets no function return a view.
    options = FunctionOptions()

    def init(self) -> None:
        self._defns: Any = defaultdict(_Selector)
        self._getattrs: Any = defaultdict(_Selector)
        self._setattrs: Any = defaultdict(_Selector)
        self._casts, self._get_constants = _Selector(), _Selector()
        self._own = imputils.RegistryLoader(lowering_registry)
        self._shared: dict[str, Any] = {"refreshing": False, "registries": None, "rare": False}
        self._target_data = llvm.create_target_data(DATA_LAYOUT)
        self._layouts: dict[str, tuple[int, int]] = {}
        own_models = datamodel.DataModelManager(
            {types.Float: _FloatModel, Subarray: datamodel.models.NestedArrayModel}
        )
        self.data_model_manager = own_models.chain(datamodel.default_manager)
        self.error_model = callconv.create_error_model("numpy", self)

    def refresh(self) -> None:
        # Installing a template asks for a refresh in its turn.
        if self._shared["refreshing"]:
            return
        self._shared["refreshing"] = True
        try:
            if self._shared["registries"] is None:
                for name in _COMMON:
                    importlib.import_module(name)
                found = [importlib.import_module(name).registry for name in _REGISTRIES]
                self._shared["registries"] = [imputils.builtin_registry, *found]
                self.install_registry(imputils.builtin_registry)
            self.typing_context.refresh()
            for registry in self._shared["registries"]:
                self.install_registry(registry)
            self._install_own()
        finally:
            self._shared["refreshing"] = False

    def _install_own(self) -> None:
        tables = {"functions": self._defns, "getattrs": self._getattrs, "setattrs": self._setattrs}
        for kind, table in tables.items():
            for implementation, key, signature in self._own.new_registrations(kind):
                table[key].prefer(implementation, signature)
        for kind, selector in {"casts": self._casts, "constants": self._get_constants}.items():
            for implementation, signature in self._own.new_registrations(kind):
                selector.prefer(implementation, signature)

    def load_rare_implementations(self) -> bool:
        """Load the rest of Numba's library and its plug-ins. Returns whether that was news."""
        if self._shared["rare"]:
            return False
        self._shared["rare"] = True
        for name in _RARE:
            importlib.import_module(name)
        with contextlib.suppress(ModuleNotFoundError):  # Older releases keep it with the rest.
            importlib.import_module("numba.np.types.datetime_registry")
        entrypoints.init_all()
        self.refresh()
        return True

    @property
    def call_conv(self) -> Convention:
        return Convention(self)

    @property
    def nrt(self) -> NRTContext:
        return _NoCounting(self, True)

    @property
    def target_data(self) -> Any:
        return self._target_data

    def codegen(self) -> None:
        """There is no machine code generator: a function's result is its `Library`."""

    def create_module(self, name: str) -> ir.Module:
        return Library(name).create_ir_module(name)

    def get_abi_sizeof(self, ty: ir.Type) -> int:
        return self._layout(ty)[0]

    def get_abi_alignment(self, ty: ir.Type) -> int:
        return self._layout(ty)[1]

    def _layout(self, ty: ir.Type) -> tuple[int, int]:
        # llvmlite parses a module for each answer.
        if (key := str(ty)) not in self._layouts:
            self._layouts[key] = super().get_abi_sizeof(ty), super().get_abi_alignment(ty)
        return self._layouts[key]

    def call_stock(
        self, builder: KernelBuilder, function: Any, signature: Any, args: Any
    ) -> ir.Value:
        """Emit Numba's own implementation, from the one that replaces it."""
        return self._defns[function].stock(signature.args)(self, builder, signature, args)

    def get_ufunc_info(self, ufunc_key: Any) -> Any:
        from numba_vulkan.frontend.lowering.complex_numbers import UFUNC_LOOPS

        return ufunc_db.get_ufunc_info(ufunc_key) | UFUNC_LOOPS.get(ufunc_key, {})

    def get_constant_generic(self, builder: KernelBuilder, ty: Any, val: Any) -> ir.Value:
        if hasattr(type(val), "lower_value"):  # A name for something that the device computes.
            return val.lower_value(self, builder)
        if isinstance(ty, types.Dispatcher):  # Numba's own lowering takes its address on the host.
            return self.get_dummy_value()
        return super().get_constant_generic(builder, ty, val)

    def add_dynamic_addr(self, builder: KernelBuilder, intaddr: int, info: str) -> ir.Value:
        raise UnsupportedError(
            "a kernel cannot use an address on the host.",
            "Call Python functions that Numba can compile, in place of ctypes or cffi ones.",
        )

    def build_list(self, builder: KernelBuilder, *description: Any) -> ir.Value:
        raise UnsupportedError(*ALLOCATION)

    build_set = build_map = build_list

    def compile_subroutine(
        self,
        builder: KernelBuilder,
        impl: Callable[..., Any],
        sig: Any,
        locals: dict[str, Any] | None = None,
        flags: Any = None,
        caching: bool = True,
    ) -> Any:
        """Compile a piece of Numba's library, under the options of the function that needs it."""
        cells = tuple(cell.cell_contents for cell in impl.__closure__ or ())
        key = (impl.__code__, sig, self.options, cells)
        result = self.cached_internal_func.get(key) if caching else None
        if result is None:
            result = _compile_function.value(impl, sig.args, sig.return_type, self.options, locals)
            if caching:
                self.cached_internal_func[key] = result
        self.active_code_library.add_linking_library(result.library)
        return result

    def insert_const_bytes(self, mod: ir.Module, bytes: bytes, name: str | None = None) -> Any:
        # Numba's default name is a hash that differs from process to process.
        text = cgutils.make_bytearray(bytes)
        constant = cgutils.global_constant(mod, mod.get_unique_name(".bytes"), text)
        return constant.bitcast(cgutils.voidptr_t)


@global_compiler_lock
@functools.cache
def shared_context() -> TargetContext:
    """The context of both targets. Its tables are filled by the first `refresh`."""
    return TargetContext(TypingContext(), "vulkan")

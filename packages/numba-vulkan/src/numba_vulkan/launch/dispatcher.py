"""`jit`, and the object that it returns."""

from __future__ import annotations

import difflib
import functools
import os
import sys
import uuid
import warnings
import weakref
from collections.abc import Callable, Iterable, Mapping, Sequence
from inspect import Parameter
from types import ModuleType
from typing import IO, TYPE_CHECKING, Any, ClassVar

from numba.core import sigutils, types
from numba.core.compiler_lock import global_compiler_lock
from numba.core.options import DefaultOptions
from numba.core.serialize import ReduceMixin
from numba.core.target_extension import dispatcher_registry, jit_registry

from numba_vulkan.base.faults import Filter
from numba_vulkan.base.handing import Handed
from numba_vulkan.base.modes import Mode, Narrow
from numba_vulkan.base.tracebacks import shorten, shortening
from numba_vulkan.frontend.forks.references import reaches_fork
from numba_vulkan.frontend.target.callees import inheriting_jit
from numba_vulkan.frontend.target.descriptor import VulkanDescriptor, cuda_target
from numba_vulkan.frontend.translation.function import DeviceFunction
from numba_vulkan.kernels.compiled import CompiledKernel
from numba_vulkan.kernels.compiling import compile_kernel
from numba_vulkan.kernels.specialization import (
    DEFAULT_LOCAL_SIZES,
    Specialization,
    portable_features,
)
from numba_vulkan.launch.dialect import NATIVE, Dialect
from numba_vulkan.launch.forks import Forks, Variants

if TYPE_CHECKING:
    from numba_vulkan.device.devices import Which
    from numba_vulkan.device.streams import StreamLike
    from numba_vulkan.kernels.caching.kernels import Capture
    from numba_vulkan.launch.binding import LaunchCache
    from nv_compiler import Features


_forks: Handed[Forks] = Handed("forks")
_NUMBA_OPTIONS = {*vars(DefaultOptions), "locals", "pipeline_class", "signature_or_function"}


@functools.cache
def _binding() -> ModuleType:
    # It brings in the runtime, which importing this package must not pay for.
    from numba_vulkan.launch import binding

    return binding


def _argument_types(signature: Any) -> tuple[Any, ...]:
    """From a signature, its text, or a sequence of types."""
    given = tuple(signature) if isinstance(signature, list) else signature
    return tuple(sigutils.normalize_signature(given)[0])


class VulkanDispatcher(ReduceMixin, DeviceFunction):
    """A function that runs on a Vulkan device: launched as a kernel, or called from one.

    It compiles when it is first used with new argument types.
    """

    dialect: ClassVar[Dialect] = NATIVE
    #: Objects whose ``prepare_args`` sees each argument first.
    extensions: Sequence[Any] = ()
    #: Every launch waits for the kernel, so that it is the one to raise.
    synchronous = False
    #: The user is warned of what makes the kernel slow.
    advised = True
    #: One module may serve several sizes of workgroup.
    shares_sizes = True

    _unpickled: ClassVar[weakref.WeakValueDictionary[str, VulkanDispatcher]] = (
        weakref.WeakValueDictionary()
    )

    def __init__(
        self, py_func: Callable[..., Any], targetoptions: Mapping[str, Any] | None = None
    ) -> None:
        super().__init__(py_func, targetoptions, self.dialect.contract)
        #: Every kernel compiled so far.
        self.kernels: dict[Specialization, CompiledKernel] = {}
        #: With ``cache=True``, what each mode and tuple of types captured. None if it has no key.
        self._captures: dict[tuple[Mode, tuple[types.Type, ...]], Capture | None] = {}
        self._warned_of_floats = False

    # Launching

    def forall(
        self,
        extent: int | Sequence[int],
        device: Which = None,
        local_size: int | Sequence[int] | None = None,
        stream: StreamLike = None,
    ) -> Any:
        """Bind a grid, and return the callable that launches the kernel on it.

        `extent` counts threads on up to three axes, and is rounded up to whole workgroups.
        `device` is an index or part of a name. `local_size` is the workgroup: by default
        ``(64,)``, ``(8, 8)`` or ``(4, 4, 4)``.
        """
        try:
            if self._forked:
                return self._forked.forall(extent, device, local_size, stream)
            return _binding().forall(self, extent, device, local_size, stream)
        except Exception as error:
            shorten(error)
            raise

    def __getitem__(self, configuration: Any) -> Any:
        """``kernel[groups, local]`` or ``kernel[groups, local, stream]`` binds that grid."""
        try:
            if self._forked:
                return self._forked[configuration]
            return _binding().configure(self, configuration)
        except Exception as error:
            shorten(error)
            raise

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        name = self.__name__
        raise ValueError(
            f"kernel '{name}' needs a grid. Launch it as {name}.forall(n)(...) or "
            f"{name}[groups, local](...). Within 'with numba_vulkan.simulate():', a launch runs "
            "in Python."
        )

    @functools.cached_property
    def _launches(self) -> LaunchCache:
        return _binding().LaunchCache()

    def fold_arguments(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> tuple[Any, ...]:
        """One value for each parameter, with defaults filled in and star arguments as a tuple."""
        try:
            bound = self._pysig.bind(*args, **kwargs)
        except TypeError as error:
            raise TypeError(f"kernel '{self.__name__}{self._pysig}': {error}") from None
        bound.apply_defaults()
        return tuple(bound.arguments.values())

    def launch_types(self, argtypes: Sequence[Any]) -> tuple[Any, ...]:
        """The types that arguments of these types are converted to."""
        if self._can_compile:
            return tuple(argtypes)
        typing = self.targetdescr.typing_context
        chosen = typing.resolve_overload(
            self.py_func, self.declared_for(argtypes), tuple(argtypes), {}, allow_ambiguous=False
        )
        if chosen is None:
            offered = "; ".join(str(signature.args) for signature in self._declared)
            raise TypeError(
                f"No matching definition for argument type(s) {', '.join(map(str, argtypes))}: "
                f"kernel '{self.__name__}' was declared for {offered}."
            )
        return tuple(chosen.args)

    # Forking

    #: In a variant that `forks` returned, the value taken at each fork.
    values: tuple[Any, ...] = ()

    @functools.cached_property
    def _forked(self) -> Variants | None:
        """None for a kernel that does not fork, and for a variant."""
        if "fork_path" in self.targetoptions or not reaches_fork(self.py_func):
            return None
        # Threads that arrive together must share one, or each would tune.
        return self.__dict__.setdefault("_forked", _forks.value.Forked(self))

    @shortening
    def forks(self, *args: Any) -> list[VulkanDispatcher]:
        """The variants that compile for these arguments, each a kernel with its `values`."""
        variants = list(self._forked.variants.values()) if self._forked else [self]
        return _forks.value.launchable(variants, args)

    @property
    def choices(self) -> dict[Any, Any]:
        """The values that won, for each grid and arguments that a forking kernel has run on."""
        return self._forked.tuned.choices if self._forked else {}

    def __operation_count__(self) -> int:
        """What `nv_autotune.forks.cost_of` returns: the count of the kernel last compiled."""
        return _forks.value.last_compiled(self).__operation_count__()

    # Compiling

    def kernel_mode(self, features: Features) -> Mode:
        """What the option `narrow` comes to on a device with these features."""
        mode = self.dialect.mode_for(self.narrow, features.float64 or self.soft_float64)
        return Mode(mode.ints, mode.floats, checked=True) if features.checked else mode

    @property
    def fault_filter(self) -> Filter | None:
        reword = self.dialect.reword
        return reword and functools.partial(reword, self)

    @shortening
    def compile(
        self,
        argtypes: Any,
        ndim: int = 1,
        mode: Mode = Mode(),  # noqa: B008 (it is frozen)
        local_size: int | Sequence[int] | None = None,
        aliases: Iterable[tuple[int, int]] = (),
    ) -> CompiledKernel:
        """Compile or fetch the kernel for a signature or a tuple of types, with no device.

        `aliases` holds ``(index, earlier)`` for array arguments that share memory.
        """
        if ndim not in DEFAULT_LOCAL_SIZES:
            raise ValueError(f"ndim must be 1, 2 or 3, not {ndim!r}")
        if local_size is None:
            local_size = DEFAULT_LOCAL_SIZES[ndim]
        sizes = tuple(local_size) if isinstance(local_size, Sequence) else (local_size,)
        if not 1 <= len(sizes) <= 3 or min(sizes) < 1:
            raise ValueError(f"local_size must be 1 to 3 positive integers, not {local_size!r}")
        x, y, z, *_ = (*map(int, sizes), 1, 1)
        spec = Specialization(
            argtypes=self._one_for_each_parameter(_argument_types(argtypes)),
            mode=mode,
            features=portable_features(mode),
            local_size=(x, y, z),
            aliases=tuple(sorted((index, earlier) for index, earlier in aliases)),
            small=mode.ints,
        )
        return self.kernel_for(spec)

    def _one_for_each_parameter(self, args: Sequence[Any]) -> tuple[Any, ...]:
        kinds = [parameter.kind for parameter in self._pysig.parameters.values()]
        folded = len(args) == len(kinds) and all(
            kind != Parameter.VAR_POSITIONAL or isinstance(arg, types.BaseTuple)
            for kind, arg in zip(kinds, args, strict=True)
        )
        return tuple(args) if folded else self.fold_argument_types(args, {})[1]

    def kernel_for(self, spec: Specialization) -> CompiledKernel:
        """The kernel for `spec`, compiled once however many threads ask."""
        if (kernel := self.kernels.get(spec)) is not None:
            return kernel
        with global_compiler_lock:
            if spec not in self.kernels:
                self.kernels[spec] = self._load_or_compile(spec)
                self._warn_of_narrowed_floats(self.kernels[spec])
            return self.kernels[spec]

    def _load_or_compile(self, spec: Specialization) -> CompiledKernel:
        if not self.cache:
            return compile_kernel(self, spec)
        from numba_vulkan.kernels.caching.kernels import cached_kernel

        return cached_kernel(self, spec)

    def _warn_of_narrowed_floats(self, kernel: CompiledKernel) -> None:
        spec = kernel.specialization
        on_a_device = spec.features != portable_features(spec.mode)
        unasked = self.narrow is None and spec.mode.floats and on_a_device
        if unasked and kernel.uses_float64 and not self._warned_of_floats:
            self._warned_of_floats = True
            warnings.warn_explicit(
                f"the device has no float64, so kernel '{self.__name__}' computes float64 in "
                "32 bits. Say narrow=True to accept that, narrow='ints' to get an error, or "
                "soft_float64=True to compute it exactly in software.",
                RuntimeWarning,
                *self._definition,
            )

    @shortening
    def export(
        self,
        path: str | os.PathLike[str],
        *example_args: Any,
        local_size: int | Sequence[int] | None = None,
    ) -> None:
        """Write the kernel for arguments of these types to a file, for `nv_runtime.load_kernel`.

        `local_size` is the workgroup of every launch of it, by default ``(64,)``.
        """
        from numba_vulkan.launch.exporting import export

        if self._forked:
            raise TypeError(f"kernel '{self.__name__}' forks. Export one of its forks(*args).")
        export(self, path, example_args, local_size)

    # Inspecting

    def inspect_types(self, file: IO[str] | None = None) -> None:
        """Print the source with the type of each value, for every signature compiled."""
        for args, result in self.overloads.items():
            rule = "-" * 80
            print(self.__name__, args, file=file or sys.stdout)
            print(rule, result.type_annotation, rule, sep="\n", file=file or sys.stdout)

    def inspect_llvm(self, signature: Any = None) -> Any:
        """The optimised LLVM IR for a signature, or a dict of it by argument types."""
        if signature is None:
            return {args: self.inspect_llvm(args) for args in self._compiled_types()}
        callee = self.overloads.get(_argument_types(signature))
        if callee is not None and callee.signature.return_type != types.none:
            return callee.library.get_llvm_str()  # It is optimised only as part of a kernel.
        return self._latest(signature).llvm_ir

    def inspect_spirv(self, signature: Any = None) -> Any:
        """The SPIR-V, as bytes, for a signature, or a dict of it by argument types."""
        if signature is None:
            return {args: self.inspect_spirv(args) for args in self._compiled_types()}
        return self._latest(signature).spirv

    def _compiled_types(self) -> list[tuple[Any, ...]]:
        return [*self.overloads, *(spec.argtypes for spec in self.kernels)]

    def _latest(self, signature: Any) -> CompiledKernel:
        args = _argument_types(signature)
        kernels = [kernel for spec, kernel in self.kernels.items() if spec.argtypes == args]
        return kernels[-1] if kernels else self.compile(args, mode=self._mode)

    # Pickling. A process keeps one dispatcher for each original, so that it compiles once.

    @functools.cached_property
    def _identity(self) -> str:
        identity = uuid.uuid4().hex
        self._unpickled[identity] = self
        return identity

    def _reduce_states(self) -> dict[str, Any]:
        return {
            "identity": self._identity,
            "py_func": self.py_func,
            "targetoptions": self.targetoptions,
            "declared": self._declared,
            "can_compile": self._can_compile,
        }

    @classmethod
    def _rebuild(
        cls, identity: str, py_func: Any, targetoptions: Any, declared: Any, can_compile: bool
    ) -> VulkanDispatcher:
        if (known := cls._unpickled.get(identity)) is not None:
            return known
        self = cls._unpickled[identity] = cls(py_func, targetoptions)
        self._identity, self._declared, self._can_compile = identity, declared, can_compile
        _keep_alive(self)
        return self


#: A worker drops each task's copy of a kernel before the next arrives.
_keep_alive = functools.lru_cache(maxsize=128)(lambda dispatcher: None)


def jit(
    pyfunc: Any = None,
    *,
    fastmath: bool = False,
    narrow_math: bool = False,
    boundscheck: bool = False,
    error_model: str = "numpy",
    narrow: Narrow = None,
    cache: bool = False,
    soft_float64: bool = False,
    **options: Any,
) -> Any:
    """Compile a function for Vulkan, as a kernel or as a function that kernels call.

    A signature, or a list of them, in place of the function compiles those at once and no others.

    :param fastmath: use the device's own float32 math, and let the driver reorder arithmetic.
    :param narrow_math: evaluate float64 transcendental functions in float32.
    :param boundscheck: raise `IndexError` for an index out of bounds in this function.
    :param error_model: ``"python"`` makes division by zero raise `ZeroDivisionError`.
    :param narrow: which 64-bit types are computed in 32 bits: ``"ints"``, ``"floats"``, both
        (True) or neither (False). By default integers are, and floats if the device lacks float64.
        **Narrowed arithmetic wraps at 32 bits.**
    :param cache: keep Numba's own work on disk too, so that later processes compile nothing.
    :param soft_float64: on a device that lacks float64, compute it exactly in software.
    :param options: those of ``numba.jit``, which are ignored.
    """
    targetoptions = {
        **options,
        "fastmath": fastmath,
        "narrow_math": narrow_math,
        "boundscheck": boundscheck,
        "error_model": error_model,
        "narrow": narrow,
        "cache": cache,
        "soft_float64": soft_float64,
    }
    for name in options.keys() - _NUMBA_OPTIONS:
        near = difflib.get_close_matches(name, targetoptions.keys() - options.keys(), n=1)
        hint = f" Did you mean {near[0]!r}?" if near else ""
        warnings.warn(f"jit has no option {name!r}, so it is ignored.{hint}", stacklevel=2)
    explicit = isinstance(pyfunc, list) or sigutils.is_signature(pyfunc)
    signatures = [] if not explicit else pyfunc if isinstance(pyfunc, list) else [pyfunc]

    @shortening
    def decorate(function: Any) -> VulkanDispatcher:
        dispatcher = VulkanDispatcher(getattr(function, "py_func", function), targetoptions)
        for signature in signatures:
            dispatcher.declare(signature)
        if signatures:
            dispatcher.disable_compile()
        return dispatcher

    return decorate if pyfunc is None or explicit else decorate(pyfunc)


def register_target(
    dispatcher: type[VulkanDispatcher], descriptor: VulkanDescriptor | None = None
) -> None:
    """Make `dispatcher` the class with which Numba compiles overloads for its target."""
    target = (descriptor or dispatcher.targetdescr).target
    for registry, entry in ((dispatcher_registry, dispatcher), (jit_registry, inheriting_jit)):
        registry.pop(target, None)
        registry[target] = entry


register_target(VulkanDispatcher)
# The shared typing context reads declarations as this target, with or without the drop-in.
register_target(VulkanDispatcher, cuda_target)

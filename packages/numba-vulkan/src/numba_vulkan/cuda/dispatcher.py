"""`cuda.jit`, and the dispatcher that gives kernels numba.cuda's semantics."""

from __future__ import annotations

import dataclasses
import functools
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from numba.core import config, errors, sigutils, types
from numba.core.typing import Signature

from numba_vulkan.base.modes import Mode, foreseen
from numba_vulkan.base.tracebacks import shortening
from numba_vulkan.cuda import cg
from numba_vulkan.cuda.cudadrv.visibility import visible_device
from numba_vulkan.cuda.dialect import CUDA, mode_of_process
from numba_vulkan.cuda.nvidia_only import REWRITE, SPIRV, refusal, refused
from numba_vulkan.kernels.compiled import CompiledKernel
from numba_vulkan.kernels.specialization import Specialization
from numba_vulkan.launch import binding, launcher
from numba_vulkan.launch.arguments import typeof
from numba_vulkan.launch.dispatcher import VulkanDispatcher, register_target

if TYPE_CHECKING:
    from numba_vulkan.device.streams import StreamLike
    from nv_compiler import Shader


FORALL_THREADS = 256


def _with_integers_of(declared: types.Type, given: types.Type) -> types.Type:
    both = declared, given
    if all(isinstance(t, types.Array) and isinstance(t.dtype, types.Integer) for t in both):
        return declared.copy(dtype=given.dtype)
    return declared


class CUDADispatcher(VulkanDispatcher):
    """A kernel or a device function. Its 64-bit types are exact, and multiply-add may fuse."""

    dialect = CUDA
    targetdescr = CUDA.target

    def __init__(
        self, py_func: Callable[..., Any], targetoptions: Mapping[str, Any] | None = None
    ) -> None:
        super().__init__(py_func, {**(targetoptions or {}), "narrow": False, "soft_float64": True})
        self._last_mode = foreseen(mode_of_process())
        #: Objects whose ``prepare_args`` sees each argument of a launch first.
        self.extensions = list(self.targetoptions.get("extensions") or ())
        #: What `specialize` has returned, by argument types.
        self.specializations: dict[tuple[Any, ...], CUDADispatcher] = {}
        #: A launch waits for the kernel, so that it is the one to raise.
        self.synchronous = bool(self.targetoptions.get("debug"))

    # Launching

    def configure(
        self, griddim: Any, blockdim: Any, stream: StreamLike = 0, sharedmem: int = 0
    ) -> launcher.Launcher:
        """The same as ``kernel[griddim, blockdim, stream, sharedmem]``."""
        return self[griddim, blockdim, stream, sharedmem]

    def forall(  # type: ignore[override]
        self, ntasks: int, tpb: int = 0, stream: StreamLike = 0, sharedmem: int = 0
    ) -> launcher.Launcher:
        """Bind a grid of at least `ntasks` threads, in blocks of `tpb` if that is given."""
        if ntasks < 0:
            raise ValueError(f"Can't create ForAll with negative task count: {ntasks}")
        tpb = tpb or min(FORALL_THREADS, visible_device().features.max_invocations)
        return binding.forall(self, ntasks, None, tpb, stream, shared=sharedmem)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        name = self.__name__
        raise ValueError(
            f"Kernel launch configuration was not specified. Call {name}[blocks, threads](...)."
        )

    def launch_types(self, argtypes: Sequence[Any]) -> tuple[Any, ...]:
        if self.targetoptions.get("device"):
            raise RuntimeError(
                f"Cannot compile a device function as a kernel: call '{self.__name__}' from one."
            )
        if self.specialized and (fitted := self.declared_for(argtypes)) != self._declared:
            pairs = zip(self._pysig.parameters, self._declared[0].args, fitted[0].args, strict=True)
            for name, declared, given in pairs:
                if declared != given:
                    message = (
                        f"argument '{name}' of kernel '{self.__name__}' is declared as an array of "
                        f"{declared.dtype}, and is one of {given.dtype}. It is read as what it is, "
                        "where CUDA would take its bytes for the other. Make the two agree."
                    )
                    self._launches.advice.forgive(message, message)
        return super().launch_types(argtypes)

    def declared_for(self, args: Sequence[types.Type]) -> list[Signature]:
        """numba.cuda does not check arguments against a single signature, and programs slip."""
        if not self.specialized or len(args) != len((only := self._declared[0]).args):
            return self._declared
        return [only.replace(args=tuple(map(_with_integers_of, only.args, args)))]

    @functools.cached_property
    def _launches(self) -> binding.LaunchCache:
        visible_device()
        return binding.LaunchCache()

    @property
    def specialized(self) -> bool:
        """Whether it is compiled for one signature and will be for no other."""
        return len(self._declared) == 1 and not self._can_compile

    @shortening
    def specialize(self, *args: Any) -> CUDADispatcher:
        """A copy compiled for these arguments, or types, which converts later ones to them."""
        if self.specialized:
            raise RuntimeError("Dispatcher already specialized")
        argtypes = tuple(a if isinstance(a, types.Type) else typeof(a) for a in args)
        if argtypes not in self.specializations:
            copy = type(self)(self.py_func, {**self.targetoptions, "extensions": self.extensions})
            copy.declare(argtypes)
            copy.disable_compile()
            self.specializations[argtypes] = copy
        return self.specializations[argtypes]

    # What the compiler and the launch ask of a dispatcher

    def kernel_for(self, spec: Specialization) -> CompiledKernel:
        # Another variant than the one that gave max_cooperative_grid_blocks might fit fewer times.
        if any(cg.SYMBOL in kernel.symbols for kernel in list(self.kernels.values())):
            spec = dataclasses.replace(spec, alignments=(), multiples=(), contiguous=())
            spec = dataclasses.replace(spec, merge=1, sparse_grid=False, span=16, frugal=False)
        return super().kernel_for(spec)

    def compile_in_mode(self, mode: Mode, args: Sequence[Any], return_type: Any = None) -> Any:
        result: Any = super().compile_in_mode(mode, args, return_type)
        if not hasattr(result, "cooperative"):
            result.cooperative = any(cg.SYMBOL in x.symbols for x in result.library.closure())
            result.max_cooperative_grid_blocks = functools.partial(cg.max_blocks, self, tuple(args))
        return result

    inspect_asm = refused("inspect_asm", "PTX", SPIRV)
    inspect_sass = refused("inspect_sass", "a CUDA binary", SPIRV)
    inspect_sass_cfg = refused("inspect_sass_cfg", "a CUDA binary", SPIRV)
    get_regs_per_thread = refused("get_regs_per_thread", "a CUDA binary")
    get_local_mem_per_thread = refused("get_local_mem_per_thread", "a CUDA binary")

    def get_max_threads_per_block(self, signature: Any = None) -> Any:
        """The largest block, by signature unless there is only one."""
        return self._by_signature(signature, lambda _: visible_device().features.max_invocations)

    def get_shared_mem_per_block(self, signature: Any = None) -> Any:
        """The bytes of shared arrays with a fixed shape, by signature unless there is only one."""
        return self._by_signature(signature, lambda args: self._shader(args).shared_bytes)

    def get_const_mem_size(self, signature: Any = None) -> Any:
        """The bytes of constant arrays, by signature unless there is only one."""
        return self._by_signature(signature, lambda args: len(self._shader(args).constants))

    def _shader(self, argtypes: tuple[Any, ...]) -> Shader:
        return self.compile(argtypes, mode=mode_of_process()).shader

    def _by_signature(self, signature: Any, figure: Callable[[Any], int]) -> Any:
        if signature is not None:
            return figure(tuple(sigutils.normalize_signature(signature)[0]))
        figures = {argtypes: figure(argtypes) for argtypes in list(self.overloads)}
        return figures.popitem()[1] if self.specialized else figures


register_target(CUDADispatcher)


def jit(
    func_or_sig: Any = None,
    device: bool = False,
    inline: Any = False,
    link: Sequence[Any] | None = None,
    debug: bool | None = None,
    opt: bool = True,
    lineinfo: bool = False,
    cache: bool = False,
    **options: Any,
) -> Any:
    """Compile a function as a kernel, or with `device` as a function that only kernels call.

    A signature, or a list of them, in place of the function compiles those at once and no others.
    With `debug`, a launch waits and raises what the kernel raised, and division by zero raises.
    `cache`, ``fastmath``, ``boundscheck`` and ``extensions`` work too. Every call is inlined and
    optimised and every line is tracked, so the other options change nothing.
    """
    if link:
        raise refusal("link=", "linking with PTX or CUDA C", REWRITE)
    debug = bool(config.CUDA_DEBUGINFO_DEFAULT) if debug is None else debug
    if debug and opt:
        warnings.warn(
            "debug=True with opt=True works here, but is not supported by CUDA: add opt=False.",
            errors.NumbaInvalidConfigWarning,
            stacklevel=2,
        )
    options = {
        "error_model": "python" if debug else "numpy",
        **options,
        "device": device,
        "debug": debug,
        "cache": cache,
    }
    if isinstance(func_or_sig, list):
        signatures = func_or_sig
    else:
        signatures = [func_or_sig] if sigutils.is_signature(func_or_sig) else []

    @shortening
    def decorate(function: Any) -> CUDADispatcher:
        dispatcher = CUDADispatcher(getattr(function, "py_func", function), options)
        for signature in signatures:
            if not device and sigutils.normalize_signature(signature)[1] not in (None, types.void):
                raise TypeError("CUDA kernel must have void return type; or say device=True.")
            dispatcher.declare(signature)
        if signatures:
            dispatcher.disable_compile()
        return dispatcher

    is_function = func_or_sig is not None and not signatures and not isinstance(func_or_sig, list)
    return decorate(func_or_sig) if is_function else decorate

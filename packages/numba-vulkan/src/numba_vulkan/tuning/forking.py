"""A kernel that forks: its variants, and the launch that tunes among them."""

from __future__ import annotations

import contextlib
import functools
import zlib
from collections.abc import Callable, Hashable, Iterator
from pathlib import Path
from types import CodeType, FunctionType
from typing import TYPE_CHECKING, Any

from numba_vulkan.base.tracebacks import shortening
from numba_vulkan.frontend.forks.references import reached
from numba_vulkan.kernels.compiled import CompiledKernel
from numba_vulkan.kernels.specialization import Specialization
from numba_vulkan.tuning.launches import autotune
from numba_vulkan.tuning.naming import named_values

if TYPE_CHECKING:
    from numba_vulkan.device.devices import Which
    from numba_vulkan.device.streams import StreamLike
    from numba_vulkan.launch.dispatcher import VulkanDispatcher

#: How many arguments the tuned generator takes before those of the kernel.
_LEADING = 3
#: Gives a variant the grid of one launch.
Bind = Callable[["VulkanDispatcher"], Callable[..., None]]


def compiled_for(kernel: VulkanDispatcher, args: tuple[Any, ...]) -> CompiledKernel:
    """Compile for these arguments on the current device, ahead of knowing the grid."""
    from numba_vulkan.device.devices import get_device
    from numba_vulkan.launch.arguments import typeof

    features = get_device().features
    argtypes = kernel.launch_types(tuple(map(typeof, kernel.fold_arguments(args, {}))))
    mode = kernel.kernel_mode(features)
    return kernel.kernel_for(
        Specialization(
            argtypes=argtypes, mode=mode, features=features, local_size=(64, 1, 1), small=True
        )
    )


def launchable(variants: list[VulkanDispatcher], args: tuple[Any, ...]) -> list[VulkanDispatcher]:
    """Those that compile for these arguments on the current device. There is at least one."""
    from numba.core.errors import NumbaError

    from nv_autotune import TuningError

    usable, causes = [], []
    for variant in variants:
        try:
            compiled_for(variant, args)
        except NumbaError as error:
            if len(variants) == 1:
                raise
            causes.append(f"\n  {variant.values}: " + str(error).replace("\n", "\n    "))
        else:
            usable.append(variant)
    if not usable:
        raise TuningError(f"no variant of '{variants[0].__name__}' compiles:{''.join(causes)}")
    return usable


def last_compiled(kernel: VulkanDispatcher) -> CompiledKernel:
    if kernel.kernels:
        return next(reversed(kernel.kernels.values()))
    if kernel.signatures and not kernel._forked:
        return kernel.compile(kernel.signatures[-1], mode=kernel._mode)
    raise ValueError(
        f"kernel '{kernel.__name__}' has no cost before it is compiled. Take the cost of each of "
        f"{kernel.__name__}.forks(*args)."
    )


class Forked:
    def __init__(self, kernel: VulkanDispatcher) -> None:
        from numba_vulkan.frontend.forks.elaboration import variant, ways

        self._kernel = kernel
        self.variants: dict[Hashable, VulkanDispatcher] = {}
        for path, taken in ways(kernel.py_func):
            made = self.variants.setdefault(named_values(taken), variant(kernel, path))
            made.values = tuple(fork.options[fork.position] for fork in taken)
        self.configure()

    def configure(self, key: Callable[..., Hashable] | None = None, **options: Any) -> None:
        """Takes the options of `autotune`, in which arguments are those of the kernel."""
        from numba_vulkan.arrays import DeviceArray
        from nv_autotune.arguments import Parameters, default_key, rounded_up

        kernel, given = self._kernel, options.get("restore")
        parameters = Parameters(kernel.py_func)
        captured = [value for value in reached(kernel.py_func) if isinstance(value, DeviceArray)]
        own_key = parameters.adapter(key or default_key)
        own_restore = parameters.adapter(given) if callable(given) else None

        def grouping(
            _: VulkanDispatcher, bind: Bind, grid: tuple, /, *args: Any, **kwargs: Any
        ) -> Hashable:
            # The workgroup comes last. It stays exact, since a variant may depend on it.
            args, kwargs = parameters.completed(args, kwargs)
            return rounded_up(grid[:-1]), grid[-1], own_key(*args, **kwargs)

        def restore(
            _: VulkanDispatcher, bind: Bind, grid: tuple, /, *args: Any, **kwargs: Any
        ) -> Any:
            args, kwargs = parameters.completed(args, kwargs)
            return captured, own_restore(*args, **kwargs) if own_restore else given

        for option in options.keys() & {"ignore", "outputs"}:
            options[option] = parameters.shifted(option, options[option], _LEADING)
        title = f"{Path(kernel.py_func.__code__.co_filename).stem}.{kernel.__name__}"
        options = {"name": title} | options | {"restore": restore}
        self.tuned = autotune(self._candidates, key=grouping if key else _key, **options)

    def forall(
        self, extent: Any, device: Which, local_size: Any, stream: StreamLike
    ) -> Callable[..., None]:
        def bind(variant: VulkanDispatcher) -> Callable[..., None]:
            return variant.forall(_for(variant, extent), device, _for(variant, local_size), stream)

        where = getattr(stream, "device", device)
        return functools.partial(self._launch, bind, ("forall", extent, local_size), where)

    def __getitem__(self, configuration: Any) -> Callable[..., None]:
        parts = configuration if isinstance(configuration, tuple) else (configuration,)

        def bind(variant: VulkanDispatcher) -> Callable[..., None]:
            if callable(configuration):
                return variant[_for(variant, configuration)]
            return variant[tuple(_for(variant, part) for part in parts)]

        where = getattr(parts[2], "device", None) if len(parts) > 2 else None
        return functools.partial(self._launch, bind, parts[:2], where)

    @shortening
    def _launch(self, bind: Bind, grid: tuple, device: Which, /, *args: Any, **kwargs: Any) -> None:
        from numba_vulkan.device.devices import get_device

        with contextlib.nullcontext() if device is None else get_device(device):
            # The kernel goes along so that an edit of its code drops the stored choice.
            self.tuned(self._kernel, bind, tuple(map(_hashable, grid)), *args, **kwargs)

    def _candidates(
        self, kernel: VulkanDispatcher, bind: Bind, grid: tuple, /, *args: Any, **kwargs: Any
    ) -> Iterator[tuple[Hashable, Callable[[], None]]]:
        for name, variant in self.variants.items():
            yield name, lambda: bind(variant)(*args, **kwargs)  # noqa: B023 (called at the yield)


def _key(
    kernel: VulkanDispatcher, bind: Bind, grid: tuple, /, *args: Any, **kwargs: Any
) -> Hashable:
    values = (*args, *(kwargs[name] for name in sorted(kwargs)))
    return grid, tuple(map(_shape_and_type, values))


def _shape_and_type(value: Any) -> Hashable:
    if isinstance(value, tuple):
        return tuple(map(_shape_and_type, value))
    return (tuple(value.shape), value.dtype) if hasattr(value, "dtype") else type(value).__name__


def _for(variant: VulkanDispatcher, part: Any) -> Any:
    """A part of a grid, which may be a function of the forks' values."""
    return part(*variant.values) if callable(part) else part


def _hashable(part: Any) -> Hashable:
    if isinstance(part, FunctionType):
        return _function_name(part.__code__)
    if callable(part):
        return type(part).__name__
    return tuple(part) if isinstance(part, list) else part


@functools.lru_cache(maxsize=256)
def _function_name(code: CodeType) -> str:
    """The same for a lambda that is made anew at each launch, and in each process."""
    from nv_autotune.reading.source import code_text

    return f"{code.co_name} {zlib.crc32(code_text(code).encode()):08x}"

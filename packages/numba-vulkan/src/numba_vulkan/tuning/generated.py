"""Tuning kernels whose Python source is generated."""

from __future__ import annotations

import functools
import hashlib
import linecache
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from types import ModuleType
from typing import TYPE_CHECKING, Any

import numpy as np

from numba_vulkan.arrays import to_device
from numba_vulkan.base.handing import Handed
from numba_vulkan.launch.dispatcher import VulkanDispatcher, jit
from numba_vulkan.tuning.backend import VulkanBackend
from numba_vulkan.tuning.forking import compiled_for
from nv_autotune import (
    KernelAutotuner,
    KernelGenerationError,
    KernelInfos,
    KernelStatistics,
    TunableKernel,
    TunedKernel,
)
from nv_autotune.store.spelling import spell

if TYPE_CHECKING:
    from numba_vulkan.device.devices import Which


Sizes = tuple[int, ...]
_package: Handed[ModuleType] = Handed("package")


@dataclass
class BoundKernel:
    """A dispatcher, and the arguments that it is launched on."""

    dispatcher: VulkanDispatcher
    args: Sequence[Any] = ()


class VulkanKernelAutotuner(KernelAutotuner):
    """Tunes a `TunableKernel` whose source is a Python module that defines the kernel.

    The source sees ``nv``, ``np`` and ``math``. A kernel that it leaves undecorated is compiled
    with the dict that ``build_options()`` returns as the options of `jit`.
    """

    SOURCE_SUFFIX = ".py"

    def __init__(
        self, name: str, tunable_kernel: TunableKernel, *, device: Which = None, **kwds: Any
    ) -> None:
        super().__init__(name, tunable_kernel, backend=VulkanBackend(device), **kwds)
        self.device = self.backend.device
        # Local sizes often share one source, which Numba then types only once.
        self._module = functools.lru_cache(maxsize=4)(self._run_source)

    def launch(self, tuned: TunedKernel) -> None:
        """Launch a tuned kernel on its arguments."""
        self._launch(tuned.kernel, tuned.global_work_size, tuned.local_work_size)

    def autotuner_config_key(self) -> Any:
        return "vulkan", self.device.features

    def build_from_source(
        self,
        kernel_name: str,
        kernel_src: str,
        build_options: Any,
        force_verbose: bool,
        force_debug: bool,
    ) -> tuple[Any, BoundKernel]:
        if build_options and not isinstance(build_options, Mapping):
            raise TypeError(
                f"build options are a dict of the options of jit, not {build_options!r}"
            )
        options: dict[str, Any] = dict(build_options) | (
            {"boundscheck": True} if force_debug else {}
        )
        module = self._module(kernel_src, spell(options, strict=False))
        if not callable(module.get(kernel_name)):
            raise NameError(f"the source defines no function {kernel_name!r}")
        if not isinstance(module[kernel_name], VulkanDispatcher):
            module[kernel_name] = jit(module[kernel_name], **options)
        return module, BoundKernel(module[kernel_name])

    def bench_one_from_binary(
        self,
        kernel: BoundKernel,
        global_work_size: Sizes,
        local_work_size: Sizes,
        target_nruns: int,
        old_stats: KernelStatistics | None,
        best_stats: KernelStatistics | None,
        force_verbose: bool,
        force_debug: bool,
    ) -> tuple[BoundKernel, KernelStatistics, bool]:
        launch = functools.partial(self._launch, kernel, global_work_size, local_work_size)
        return kernel, *self.measure(launch, target_nruns, old_stats, best_stats)

    def check_kernel(
        self, tkernel: TunableKernel, kernel: Any, global_work_size: Sizes, local_work_size: Sizes
    ) -> None:
        features = self.device.features
        axes = zip(local_work_size, features.max_local_size, strict=False)
        if math.prod(local_work_size) > features.max_invocations or any(n > m for n, m in axes):
            raise KernelGenerationError(
                f"{self.device.name} runs groups of at most {features.max_invocations} threads "
                f"and {features.max_local_size} by axis, not {local_work_size}"
            )

    def check_kernel_args(self, kernel: BoundKernel, args_list: Sequence[Any]) -> None:
        # Only now are the types known, so this is where a faulty source shows.
        with self.device:
            compiled_for(kernel.dispatcher, tuple(args_list))
        kernel.args = args_list

    def collect_kernel_infos(
        self, tkernel: TunableKernel, extra_parameters: dict[str, Any], extra_kwds: dict[str, Any]
    ) -> KernelInfos:
        features = self.device.features
        work_size = tkernel.work_size(extra_parameters, extra_kwds)
        return KernelInfos(work_size, features.max_local_size, features.max_invocations, 32)

    def _run_source(self, source: str, options: str) -> dict[str, Any]:
        """The source's names. `options` only keeps builds with different ones apart."""
        file = f"<{self.name} {hashlib.sha256(source.encode()).hexdigest()[:8]}>"
        # So that errors can quote the line.
        linecache.cache[file] = len(source), None, source.splitlines(keepends=True), file
        module = {"__name__": "generated", "nv": _package.value, "np": np, "math": math}
        exec(compile(source, file, "exec"), module)
        return module

    def _launch(self, kernel: BoundKernel, global_work_size: Sizes, local_work_size: Sizes) -> None:
        kernel.dispatcher.forall(global_work_size, self.device, local_work_size)(*kernel.args)

    def _zeros(self, shape: Sizes, dtype: np.dtype) -> Any:
        with self.device:
            return to_device(np.zeros(shape, dtype))

"""Tuning generated OpenCL C through PyOpenCL."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from nv_autotune.backends.opencl import OpenCLBackend
from nv_autotune.generated.autotuner import Benched, KernelAutotuner
from nv_autotune.generated.tunable import (
    KernelGenerationError,
    KernelInfos,
    Keywords,
    Sizes,
    TunableKernel,
    TunedKernel,
    listed,
)
from nv_autotune.measuring.statistics import KernelStatistics


class OpenCLKernelAutotuner(KernelAutotuner):
    """Tunes on `queue`. Arguments are PyOpenCL's arrays and buffers, and NumPy's scalars."""

    SOURCE_SUFFIX = ".cl"

    def __init__(
        self, name: str, tunable_kernel: TunableKernel, *, queue: Any, **kwds: Any
    ) -> None:
        import pyopencl
        import pyopencl.array

        super().__init__(name, tunable_kernel, backend=OpenCLBackend(queue), **kwds)
        self._cl: Any = pyopencl
        self.queue = queue
        # Local sizes often share one source.
        self._program = functools.lru_cache(maxsize=4)(self._build)

    def launch(self, tuned: TunedKernel) -> Any:
        """Enqueues a tuned kernel on its arguments, and returns the event."""
        return self._enqueue(tuned.kernel, tuned.global_work_size, tuned.local_work_size)

    def autotuner_config_key(self) -> Any:
        return "opencl", self.queue.device.version

    def build_from_source(
        self,
        kernel_name: str,
        kernel_src: str,
        build_options: Any,
        force_verbose: bool,
        force_debug: bool,
    ) -> tuple[Any, Any]:
        program = self._program(kernel_src, tuple(listed(build_options)))
        return program, self._cl.Kernel(program, kernel_name)

    def bench_one_from_binary(
        self,
        kernel: Any,
        global_work_size: Sizes,
        local_work_size: Sizes,
        target_nruns: int,
        old_stats: KernelStatistics | None,
        best_stats: KernelStatistics | None,
        force_verbose: bool,
        force_debug: bool,
    ) -> Benched:
        launch = functools.partial(self._enqueue, kernel, global_work_size, local_work_size)
        return kernel, *self.measure(launch, target_nruns, old_stats, best_stats)

    def check_kernel(
        self, tkernel: TunableKernel, kernel: Any, global_work_size: Sizes, local_work_size: Sizes
    ) -> None:
        device, about = self.queue.device, self._cl.kernel_work_group_info
        threads = kernel.get_work_group_info(about.WORK_GROUP_SIZE, device)
        axes = zip(local_work_size, device.max_work_item_sizes, strict=False)
        if math.prod(local_work_size) > threads or any(size > limit for size, limit in axes):
            raise KernelGenerationError(
                f"{device.name} runs this kernel in groups of at most {threads} threads and "
                f"{device.max_work_item_sizes} by axis, not {local_work_size}"
            )
        memory = kernel.get_work_group_info(about.LOCAL_MEM_SIZE, device)
        if memory > device.local_mem_size:
            raise KernelGenerationError(
                f"it needs {memory:,} bytes of local memory; {device.name} has "
                f"{device.local_mem_size:,}"
            )

    def check_kernel_args(self, kernel: Any, args_list: Sequence[Any]) -> None:
        if len(args_list) != kernel.num_args:
            raise TypeError(
                f"{kernel.function_name} takes {kernel.num_args} arguments, not {len(args_list)}"
            )
        for position, value in enumerate(args_list):
            if isinstance(value, int | float | np.ndarray) and not isinstance(value, np.generic):
                raise TypeError(
                    f"argument {position} is a host {type(value).__name__}: give a device array, "
                    "or a scalar with a size, such as np.int32(n)"
                )
        kernel.set_args(*(a.data if isinstance(a, self._cl.array.Array) else a for a in args_list))

    def collect_kernel_infos(
        self, tkernel: TunableKernel, extra_parameters: Keywords, extra_kwds: Keywords
    ) -> KernelInfos:
        device = self.queue.device
        return KernelInfos(
            tkernel.work_size(extra_parameters, extra_kwds),
            tuple(device.max_work_item_sizes),
            min(device.max_work_group_size, 1024),
            min_invocations=32,
        )

    def _build(self, source: str, options: tuple[str, ...]) -> Any:
        return self._cl.Program(self.queue.context, source).build(list(options))

    def _enqueue(self, kernel: Any, global_work_size: Sizes, local_work_size: Sizes) -> Any:
        return self._cl.enqueue_nd_range_kernel(
            self.queue, kernel, global_work_size, local_work_size
        )

    def _zeros(self, shape: Sizes, dtype: np.dtype) -> Any:
        return self._cl.array.zeros(self.queue, shape, dtype)

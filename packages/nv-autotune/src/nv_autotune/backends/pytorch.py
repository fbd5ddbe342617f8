"""PyTorch's tensors, and so Triton's kernels."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Hashable
from typing import Any, ClassVar

import numpy as np

from nv_autotune.backends.host import HostBackend
from nv_autotune.backends.markers import MARKER, this_thread
from nv_autotune.backends.nvidia import driver_version
from nv_autotune.backends.protocol import FLUSH_BYTES, Backend, Identity, derives_from
from nv_autotune.backends.tolerance import Tolerance

_ALLOCATORS = frozenset(
    ["empty", "empty_like", "empty_permuted", "empty_strided", "new_empty", "new_empty_strided"]
)


class TorchBackend(Backend):
    """Times by events on the current stream, or by the host's clock on a device without them.

    `device` is whatever `torch.device` takes.
    """

    name = "torch"
    libraries = ("torch", "triton")
    kernel_attributes: ClassVar = {"triton": ("fn", "value")}

    def __init__(self, device: Any = None) -> None:
        import torch

        super().__init__(device)
        self.device = torch.device(self.device)
        self._torch, self._module = torch, getattr(torch, self.device.type)

    @classmethod
    def handles(cls, kind: type) -> bool:
        return derives_from(kind, "torch", "Tensor")

    @staticmethod
    def current_device() -> Hashable:
        import torch

        if torch.cuda.is_available():
            return torch.device("cuda", torch.cuda.current_device())
        return torch.device("cpu")

    @classmethod
    def device_of(cls, array: Any) -> Hashable:
        return array.device

    def identity(self) -> Identity:
        if self.device.type != "cuda":
            host = HostBackend().identity()
            return Identity(self.name, f"{self.device.type} of {host.name}", host.driver)
        properties = self._module.get_device_properties(self.device)
        driver = driver_version(self._torch.version.cuda or self._torch.version.hip)
        return Identity(self.name, properties.name, driver, str(properties.uuid))

    def wait(self) -> None:
        if self.device.type == "mps":
            self._module.synchronize()
        else:
            self._module.synchronize(self.device)

    def time(self, launch: Callable[[], object]) -> float:
        if self.device.type not in ("cuda", "xpu"):
            return super().time(launch)
        stream = self._module.current_stream(self.device)
        start, end = (self._module.Event(enable_timing=True) for _ in range(2))
        start.record(stream)
        launch()
        end.record(stream)
        self.wait()
        return start.elapsed_time(end) / 1e3

    def flush_cache(self) -> None:
        self._torch.zeros(FLUSH_BYTES, dtype=self._torch.uint8, device=self.device)

    def writable(self, array: Any) -> bool:
        if array.layout != self._torch.strided:
            return False
        expanded = any(n > 1 and not s for n, s in zip(array.shape, array.stride(), strict=True))
        return not expanded

    def save(self, array: Any) -> Any:
        try:
            return array.detach().clone()
        except self._torch.cuda.OutOfMemoryError as error:
            raise MemoryError(str(error)) from error

    def to_host(self, array: Any) -> np.ndarray:
        host = array.detach().to("cpu", copy=True).resolve_conj().resolve_neg()
        # NumPy lacks bfloat16 and the 8-bit floats; float32 holds each of their values.
        return (host.float() if self._lacks_numpy_type(host) else host).numpy()

    def restore(self, array: Any, saved: Any) -> None:
        if isinstance(saved, np.ndarray):
            saved = self._torch.from_numpy(saved).to(array.dtype)
        # Through `data`, since autograd must not take this for a change of the tensor.
        with self._torch.inference_mode(array.is_inference()):
            array.data.copy_(saved)

    def compare(self, array: Any, saved: Any, tolerance: Tolerance) -> str | None:
        if self._lacks_numpy_type(array):
            tolerance = tolerance.for_epsilon(self._torch.finfo(array.dtype).eps)
        try:
            if not isinstance(saved, np.ndarray) and self._torch.equal(array, saved):
                return None
        except RuntimeError:  # No room, or no such operation for the type: the host decides.
            pass
        return super().compare(array, saved, tolerance)

    def mark(self, array: Any) -> None:
        if array.element_size() != 2:
            super().mark(array)
            return
        # bfloat16 would not keep the marker on its way from the host.
        with self._torch.inference_mode(array.is_inference()):
            array.data.view(self._torch.int16).fill_(int(MARKER))

    def marking_new_memory(self) -> contextlib.AbstractContextManager[None]:
        torch = self._torch

        class Marking(torch.overrides.TorchFunctionMode):  # type: ignore[name-defined]
            def __torch_function__(
                self, function: Any, _: Any, args: Any = (), kwargs: Any = None
            ) -> Any:
                made = function(*args, **(kwargs or {}))
                is_new = getattr(function, "__name__", "") in _ALLOCATORS and "out" not in (
                    kwargs or ()
                )
                is_new &= not this_thread.is_timing
                # Subclasses such as the compiler's fake tensors have no memory.
                if is_new and type(made) is torch.Tensor and made.layout == torch.strided:
                    memory = made.untyped_storage()
                    words = torch.empty(0, dtype=torch.int16, device=made.device)
                    words.set_(memory, 0, (memory.nbytes() // 2,)).fill_(int(MARKER))
                return made

        return Marking()

    def _lacks_numpy_type(self, array: Any) -> bool:
        narrow = array.is_floating_point() and array.element_size() < 4
        return narrow and array.dtype != self._torch.float16

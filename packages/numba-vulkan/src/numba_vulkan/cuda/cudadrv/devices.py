"""The list of devices, and the context of the one in use."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from typing import Any, ParamSpec, TypeVar

from numba_vulkan.cuda.cudadrv.driver import Context, Device, driver
from numba_vulkan.cuda.cudadrv.visibility import visible_device, visible_devices
from numba_vulkan.device import devices
from numba_vulkan.device.current import current
from nv_runtime import DeviceLostError

__all__ = ["get_context", "gpus", "require_context", "reset"]

P = ParamSpec("P")
R = TypeVar("R")


class DeviceList:
    """Every device. ``with gpus[1]:`` works on the second."""

    @property
    def lst(self) -> list[Device]:
        return [Device(info) for info in visible_devices()]

    @property
    def current(self) -> Device | None:
        """This thread's device, if it has used one."""
        device = current.device
        return None if device is None or device.closed else Context(device).device

    def __getitem__(self, index: Any) -> Any:
        return self.lst[index]

    def __iter__(self) -> Iterator[Device]:
        return iter(self.lst)

    def __len__(self) -> int:
        return len(self.lst)

    def __repr__(self) -> str:
        return ", ".join(map(repr, self))


gpus = DeviceList()


def get_context(devnum: int | None = None) -> Context:
    """The context of this thread's device. `devnum` selects another first."""
    if devnum is not None:
        devices.select_device(driver.get_device(devnum)._index)
    return Context(visible_device())


def require_context(fn: Callable[P, R]) -> Callable[P, R]:
    """Decorates a function, so that a device is open when it runs."""

    @functools.wraps(fn)
    def with_context(*args: P.args, **kwargs: P.kwargs) -> R:
        visible_device()
        return fn(*args, **kwargs)

    return with_context


def reset() -> None:
    """Finish this thread's work and let go of its device. Arrays stay valid, unless it is lost."""
    device, current.device = current.device, None
    if device is not None and not device.closed:
        try:
            Context(device).reset()
        except DeviceLostError:
            device.close()

"""Devices, numbered as under the numba.cuda drop-in.

An array's `device` is the package's own, and programs ask it what they would ask CuPy's. So those
are the devices here too, and importing this module teaches them the answers.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from numba_vulkan.cuda.cudadrv import driver
from numba_vulkan.cuda.cudadrv.error import CudaAPIError
from numba_vulkan.cupy.modules import missing_from
from numba_vulkan.device import devices


class CUDARuntimeError(RuntimeError):
    """A device was asked for that is not there."""


class _StandsForOurs(type):
    def __call__(cls, device: int | devices.Device | None = None) -> devices.Device:
        if device is None or isinstance(device, devices.Device):
            return devices.get_device(device)
        try:
            return devices.get_device(driver.driver.get_device(device)._index)
        except CudaAPIError as error:
            raise CUDARuntimeError(str(error)) from None

    def __instancecheck__(cls, value: object) -> bool:
        return isinstance(value, devices.Device)


#: ``Device(number)``, or by default this thread's. ``with device:`` works on it.
Device: Any = _StandsForOurs("Device", (), {})


def _described(device: devices.Device) -> driver.Device:
    return driver.Context(device).device


def _limits(device: devices.Device) -> dict[str, int]:
    """Those that Vulkan tells, under the names of CUDA's runtime."""
    described = _described(device)
    spelt = {
        name: name.replace("MULTIPROCESSOR_C", "MULTI_PROCESSOR_C").title().replace("_", "")
        for name in dir(described)
        if name.isupper()
    }
    return {new: getattr(described, name) for name, new in spelt.items()}


_ANSWERS: dict[str, Callable[[devices.Device], object]] = {
    "id": lambda device: _described(device).id,
    "attributes": _limits,
    "compute_capability": lambda device: "".join(map(str, driver.COMPUTE_CAPABILITY)),
    "mem_info": devices.Device.memory_info,
    "use": lambda device: functools.partial(devices.select_device, device),
}


def _answer(device: devices.Device, name: str) -> object:
    if name not in _ANSWERS:
        raise AttributeError(f"a device has no attribute {name!r}")
    return _ANSWERS[name](device)


devices.Device.__getattr__ = _answer  # type: ignore[attr-defined]
devices.Device.__int__ = _ANSWERS["id"]  # type: ignore[attr-defined]


def get_device_id() -> int:
    return Device().id


__getattr__ = missing_from("cupy.cuda.device")

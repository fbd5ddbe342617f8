"""The calls of CUDA's runtime with which programs look at their devices."""

from __future__ import annotations

from typing import Any

from numba_vulkan.cuda.cudadrv.driver import COMPUTE_CAPABILITY, driver
from numba_vulkan.cupy.cuda.device import CUDARuntimeError, Device, get_device_id
from numba_vulkan.cupy.modules import missing_from

__all__ = [
    "CUDARuntimeError",
    "deviceSynchronize",
    "driverGetVersion",
    "getDevice",
    "getDeviceCount",
    "getDeviceProperties",
    "is_hip",
    "memGetInfo",
    "runtimeGetVersion",
    "setDevice",
]

is_hip = False
getDevice, getDeviceCount = get_device_id, driver.get_device_count


def setDevice(device: int) -> None:
    Device(device).use()


def deviceSynchronize() -> None:
    Device().synchronize()


def memGetInfo() -> tuple[int, int]:
    return Device().mem_info


def runtimeGetVersion() -> int:
    major, minor = driver.get_version()
    return 1000 * major + 10 * minor


driverGetVersion = runtimeGetVersion


def getDeviceProperties(device: int) -> dict[str, Any]:
    """Those that Vulkan tells."""
    chosen = Device(device)
    limits = chosen.attributes
    return {
        **{name[0].lower() + name[1:]: value for name, value in limits.items()},
        **dict(zip(("major", "minor"), COMPUTE_CAPABILITY, strict=True)),
        "name": chosen.name.encode(),
        "totalGlobalMem": chosen.mem_info[1],
        "sharedMemPerBlock": limits["MaxSharedMemoryPerBlock"],
        "maxThreadsDim": tuple(limits[f"MaxBlockDim{axis}"] for axis in "XYZ"),
        "maxGridSize": tuple(limits[f"MaxGridDim{axis}"] for axis in "XYZ"),
    }


__getattr__ = missing_from("cupy.cuda.runtime")

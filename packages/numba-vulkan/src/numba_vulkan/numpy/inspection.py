"""What the array API standard lets a library ask about a namespace."""

from __future__ import annotations

import numpy as np

from numba_vulkan.device.devices import Device, Which, get_device, list_devices

__all__ = ["__array_api_version__", "__array_namespace_info__"]

VERSIONS = ("2021.12", "2022.12", "2023.12", "2024.12", "2025.12")
__array_api_version__ = VERSIONS[-1]


class __array_namespace_info__:
    """Every device has NumPy's types, since those that it lacks are emulated."""

    def capabilities(self) -> dict[str, bool | int]:
        return {"boolean indexing": True, "data-dependent shapes": True, "max dimensions": 32}

    def default_device(self) -> Device:
        return get_device()

    def devices(self) -> tuple[Device, ...]:
        listed = [get_device(info.index) for info in list_devices()]
        return tuple(dict.fromkeys([*listed, get_device()]))

    def default_dtypes(self, *, device: Which = None) -> dict[str, np.dtype]:
        get_device(device)
        return dict(np.__array_namespace_info__().default_dtypes())  # type: ignore[arg-type]

    def dtypes(
        self, *, device: Which = None, kind: str | tuple[str, ...] | None = None
    ) -> dict[str, np.dtype]:
        get_device(device)
        return dict(np.__array_namespace_info__().dtypes(kind=kind))  # type: ignore[arg-type]

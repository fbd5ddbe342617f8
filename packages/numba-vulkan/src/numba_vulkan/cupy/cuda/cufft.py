"""cuFFT's plan for transforms of contiguous rows, over `numba_vulkan.numpy.fft`."""

from __future__ import annotations

import numpy as np

from numba_vulkan.cupy.modules import missing_from
from numba_vulkan.numpy import fft, ndarray

CUFFT_FORWARD, CUFFT_INVERSE = -1, 1
CUFFT_C2C, CUFFT_R2C, CUFFT_C2R = 0x29, 0x2A, 0x2C
CUFFT_Z2Z, CUFFT_D2Z, CUFFT_Z2D = 0x69, 0x6A, 0x6C
#: The dtypes of the source and of the result.
_DTYPES = {
    CUFFT_C2C: "FF",
    CUFFT_R2C: "fF",
    CUFFT_C2R: "Ff",
    CUFFT_Z2Z: "DD",
    CUFFT_D2Z: "dD",
    CUFFT_Z2D: "Dd",
}


class Plan1d:
    """``with plan:`` changes nothing, since no transform needs one."""

    def __init__(self, nx: int, fft_type: int, batch: int) -> None:
        if fft_type not in _DTYPES:
            raise ValueError(f"{fft_type!r} is none of cuFFT's types, such as CUFFT_C2C")
        self.nx, self.fft_type, self.batch = nx, fft_type, batch

    def fft(self, a: ndarray, out: ndarray, direction: int) -> None:
        """Transform `batch` rows of `a` into `out`. Neither direction divides by the length."""
        dtypes = _DTYPES[self.fft_type]
        if a.dtype.char + out.dtype.char != dtypes:
            raise TypeError(f"the plan takes {np.dtype(dtypes[0])} to {np.dtype(dtypes[1])}")
        rows = a.reshape(self.batch, self.nx // 2 + 1 if dtypes[1].islower() else self.nx)
        if dtypes[0].islower():
            result = fft.rfft(rows)
        elif dtypes[1].islower():
            result = fft.irfft(rows, self.nx, norm="forward")
        else:
            result = fft.fft(rows) if direction == CUFFT_FORWARD else fft.ifft(rows, norm="forward")
        out[...] = result.reshape(out.shape)

    def __enter__(self) -> Plan1d:
        return self

    def __exit__(self, *exception: object) -> None:
        pass


__getattr__ = missing_from("cupy.cuda.cufft")

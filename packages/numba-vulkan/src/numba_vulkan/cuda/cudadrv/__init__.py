"""The modules of ``numba.cuda.cudadrv`` that libraries import from."""

from numba_vulkan.cuda.cudadrv import devicearray, devices, driver, error, runtime

__all__ = ["devicearray", "devices", "driver", "error", "runtime"]

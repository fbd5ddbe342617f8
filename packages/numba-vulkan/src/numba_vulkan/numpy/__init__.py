"""NumPy's arrays and functions on any GPU, and a namespace of the Python array API standard."""

# ruff: noqa: F401, F403
from types import ModuleType as _Module

import numpy as _numpy

if not hasattr(_numpy, "__array_namespace_info__"):
    raise ImportError(f"numba_vulkan.numpy needs NumPy 2.1 or later, not {_numpy.__version__}.")

from numba_vulkan.numpy import absent as _absent
from numba_vulkan.numpy import ecosystem as _ecosystem
from numba_vulkan.numpy import fft, lib, linalg, random
from numba_vulkan.numpy.array import asarray, asnumpy, evaluate, ndarray
from numba_vulkan.numpy.bits import *
from numba_vulkan.numpy.borrowing import HostWarning
from numba_vulkan.numpy.creation import *
from numba_vulkan.numpy.cumulative import *
from numba_vulkan.numpy.data_types import *
from numba_vulkan.numpy.differences import *
from numba_vulkan.numpy.einstein import *
from numba_vulkan.numpy.files import *
from numba_vulkan.numpy.functional import *
from numba_vulkan.numpy.histograms import *
from numba_vulkan.numpy.index_tricks import *
from numba_vulkan.numpy.indexing import *
from numba_vulkan.numpy.inspection import *
from numba_vulkan.numpy.joining import *
from numba_vulkan.numpy.logic import *
from numba_vulkan.numpy.mathematics import *
from numba_vulkan.numpy.matrices import *
from numba_vulkan.numpy.memory import *
from numba_vulkan.numpy.padding import *
from numba_vulkan.numpy.polynomials import *
from numba_vulkan.numpy.products import *
from numba_vulkan.numpy.quantiles import *
from numba_vulkan.numpy.ranges import *
from numba_vulkan.numpy.rearranging import *
from numba_vulkan.numpy.reductions import *
from numba_vulkan.numpy.searching import *
from numba_vulkan.numpy.sets import *
from numba_vulkan.numpy.shapes import *
from numba_vulkan.numpy.sorting import *
from numba_vulkan.numpy.statistics import *
from numba_vulkan.numpy.ufuncs import *
from numba_vulkan.numpy.ufuncs import ufunc
from numba_vulkan.numpy.windows import *

# Importing a module makes it an attribute here. Only those that NumPy has too are public.
__all__ = [
    name
    for name, value in globals().copy().items()
    if not name.startswith("_") and (name in _numpy.__all__ or not isinstance(value, _Module))
]
__getattr__ = _absent.refusing(_numpy)
_ecosystem.register()


def __dir__() -> list[str]:
    return __all__

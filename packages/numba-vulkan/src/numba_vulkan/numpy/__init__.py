"""NumPy on the device."""

from numba_vulkan.numpy.array import asarray, asnumpy, evaluate, ndarray  # noqa: F401
from numba_vulkan.numpy.elementwise import clip, where  # noqa: F401
from numba_vulkan.numpy.reductions import *  # noqa: F403
from numba_vulkan.numpy.ufuncs import *  # noqa: F403

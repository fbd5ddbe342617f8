"""Random numbers, drawn on the device.

One seed gives the same integers and uniform numbers on every device. They are not NumPy's.
"""

import numpy as np
from numpy.random import SeedSequence

from numba_vulkan.numpy.absent import refusing
from numba_vulkan.numpy.random.counters import Philox
from numba_vulkan.numpy.random.generators import Generator, RandomState, default_rng

#: NumPy's older functions are the methods of one generator that the process shares.
_shared = RandomState()
_functions = {name: getattr(_shared, name) for name in np.random.__all__ if hasattr(_shared, name)}
_functions |= dict.fromkeys(("ranf", "sample"), _shared.random_sample)
globals().update(_functions)

__all__ = ["Generator", "Philox", "RandomState", "SeedSequence", "default_rng", *_functions]
__getattr__ = refusing(np.random)

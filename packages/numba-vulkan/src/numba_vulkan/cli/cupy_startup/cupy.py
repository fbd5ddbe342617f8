"""``numba-vulkan run --cupy`` puts this folder on PYTHONPATH, ahead of any real CuPy."""

from numba_vulkan.cupy.redirect import take_the_place_of

take_the_place_of(__name__)

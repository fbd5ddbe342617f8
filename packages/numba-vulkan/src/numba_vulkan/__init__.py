"""A Vulkan target for Numba, and a drop-in for numba.cuda."""

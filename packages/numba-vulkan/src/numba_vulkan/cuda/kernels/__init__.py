"""The ready-made kernels of numba.cuda."""

"""Numba's passes and lowering context, put together from the other folders."""

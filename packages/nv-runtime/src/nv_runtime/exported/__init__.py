"""Kernels that a compiler has written to a file, to run where that compiler is not installed."""

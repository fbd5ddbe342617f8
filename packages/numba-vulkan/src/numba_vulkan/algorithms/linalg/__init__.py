"""Factorisations and solvers for stacks of square matrices of float32, float64 or complex numbers.

All work in blocks: a small kernel deals with a block on the diagonal, and matrix products do the
rest. In those kernels a team of threads takes one matrix, so small matrices share a workgroup.
"""

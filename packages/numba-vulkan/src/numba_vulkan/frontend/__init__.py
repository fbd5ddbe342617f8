"""Numba's side: from a Python function to LLVM IR."""

"""Numba's compiler, set up to produce LLVM IR for Vulkan. Its internals are used here."""

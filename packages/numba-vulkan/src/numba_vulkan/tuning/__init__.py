"""The Vulkan side of nv-autotune: its back end, forks in kernels, and generated kernels."""

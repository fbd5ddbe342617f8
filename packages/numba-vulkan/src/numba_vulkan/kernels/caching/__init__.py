"""``cache=True``: compiled kernels on disk."""

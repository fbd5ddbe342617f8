"""Work on whole arrays, written as kernels."""

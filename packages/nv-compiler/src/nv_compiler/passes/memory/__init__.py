"""Pointers, accesses, atomics, and the order in which threads see them."""

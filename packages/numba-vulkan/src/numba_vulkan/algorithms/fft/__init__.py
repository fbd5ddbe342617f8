"""Discrete Fourier transforms of any length.

A length is split into factors that fit shared memory, and each is one pass over the array, in
Stockham's order, which needs no sorting. Within a pass the same is done again, in stages. A length
with a large prime factor becomes a convolution of a better length, by Bluestein's method.
"""

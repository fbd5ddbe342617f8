"""Results on disk: those of nv-compiler always, and with ``cache=True`` those of Numba too."""

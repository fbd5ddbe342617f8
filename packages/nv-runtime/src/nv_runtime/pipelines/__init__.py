"""Modules that the driver has compiled, and how their buffers are bound."""

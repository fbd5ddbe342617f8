"""Tuning kernels whose source is generated, after HySoP."""

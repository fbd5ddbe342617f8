"""Arithmetic that the device lacks, or does otherwise than the kernel means."""

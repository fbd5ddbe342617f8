"""Resolving a kernel's forks into compile-time constants."""

"""Allocations, the pools that cut them up, and buffers."""

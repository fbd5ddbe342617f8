"""Measure, search, check and remember, for any GPU library."""

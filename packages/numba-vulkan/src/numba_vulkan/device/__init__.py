"""Devices and streams, and what is reported or recorded of their work."""

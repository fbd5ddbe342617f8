"""What tuning remembers, and how it tells whether that still holds."""

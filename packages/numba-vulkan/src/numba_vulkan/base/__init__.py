"""What every layer shares: errors, settings, limits, and the forms that values travel in."""

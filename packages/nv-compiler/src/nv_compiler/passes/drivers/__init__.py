"""Ways around the known faults of drivers."""

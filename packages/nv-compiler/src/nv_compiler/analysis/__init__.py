"""Facts about a function, which change nothing in it."""

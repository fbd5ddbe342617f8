"""Reading a function without running it: what it refers to, and what its code says."""

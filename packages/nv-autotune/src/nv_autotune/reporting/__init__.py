"""The store as people read it: a command line, exports and an HTML report."""

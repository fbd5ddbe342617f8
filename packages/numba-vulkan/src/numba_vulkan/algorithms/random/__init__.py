"""Random numbers as pure functions of a key, the number of a draw and an element's index."""

"""Reading, writing and updating the elements that arrays of indices select."""

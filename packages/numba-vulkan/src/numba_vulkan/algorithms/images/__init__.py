"""Work on the neighbourhoods of elements: correlation, interpolation and connected regions."""

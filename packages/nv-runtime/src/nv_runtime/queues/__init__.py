"""Streams, recordings and events, and the batches of commands under them."""

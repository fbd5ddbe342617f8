"""The one measuring loop: run from the same state, check, time."""

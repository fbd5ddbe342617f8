"""Writing: from our IR to SPIR-V."""

"""Control flow as SPIR-V needs it, and the end of a thread that fails."""

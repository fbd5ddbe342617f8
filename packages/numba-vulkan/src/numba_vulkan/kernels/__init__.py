"""From LLVM IR and what a launch knows, to a compiled kernel."""

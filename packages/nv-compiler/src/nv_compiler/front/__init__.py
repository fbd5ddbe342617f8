"""Reading: from LLVM IR to ours."""

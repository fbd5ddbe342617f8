"""Each pass changes a function in place; `nv_compiler.pipeline` gives their order."""

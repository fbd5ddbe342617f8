def compile_llvm(sources, entry, features, options):
    raise NotImplementedError("being written")

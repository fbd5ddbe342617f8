"""Keeps the compiler's results on disk, under a digest of all that it was given.

An entry cannot go stale, since any change to a kernel changes its LLVM IR, and so the digest.
"""

from __future__ import annotations

import dataclasses
import hashlib
import json
from collections.abc import Sequence

import nv_compiler
from numba_vulkan.base import cache
from numba_vulkan.kernels.caching.encoding import encode, from_entry
from nv_compiler import CompileError, Features, Options, Shader
from nv_compiler import settings as compiler_settings


def cached_shader(
    sources: Sequence[str], entry: str, features: Features, options: Options
) -> Shader:
    """Like `nv_compiler.compile_llvm`."""
    # Whoever watches the passes wants them to run.
    watched = compiler_settings.verifies() or compiler_settings.dumped_passes()
    path = None if watched else cache.entry(_digest(sources, entry, features, options), "shader")
    if path is None:
        return nv_compiler.compile_llvm(sources, entry, features, options)
    match from_entry(cache.load(path)):
        case Shader() as shader:
            return shader
        case str(cause):
            raise CompileError(cause, needs="local_size")
    try:
        shader = nv_compiler.compile_llvm(sources, entry, features, options)
    except CompileError as error:
        if error.needs == "local_size":  # The caller goes on without, in each process.
            cache.store(path, json.dumps(error.cause).encode())
        raise
    cache.store(path, json.dumps(encode(shader)).encode())
    return shader


def _digest(sources: Sequence[str], entry: str, features: Features, options: Options) -> str:
    tables = [(name, len(content)) for name, content in options.tables]
    choices = spelt(features), spelt(dataclasses.replace(options, tables=()))
    head = cache.compiler(), entry, choices, tables, [len(source) for source in sources]
    digest = hashlib.sha256(repr(head).encode())
    for source in sources:
        digest.update(source.encode(errors="surrogatepass"))
    for _, content in options.tables:
        digest.update(content)
    return digest.hexdigest()


def spelt(record: Features | Options) -> list[object]:
    """Its fields, in a form whose ``repr`` is the same in every process."""
    values = vars(record).values()
    return [sorted(value, key=repr) if isinstance(value, frozenset) else value for value in values]

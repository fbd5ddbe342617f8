"""Modules as MoltenVK sees them: translated to source text by SPIRV-Cross.

    python -m drivers.metal translate [--quick]  the corpus, to Metal's language
    python -m drivers.metal compare FIRST COUNT  random programs, run after a round trip

Metal's compiler runs only on a Mac. SPIRV-Cross forwards expressions in the same way when it writes
GLSL, which can be compiled again and run here. As a pytest plugin, this module does that to all.
"""

import dataclasses
import re
import struct
import subprocess
import sys
import tempfile
from pathlib import Path

import nv_compiler
import nv_runtime
from drivers import corpus
from drivers.unpacking import translators, within
from nv_compiler import pipeline
from nv_compiler.back.opcodes import CAPABILITIES, EXECUTION_MODES, OPCODES, Decoration

#: What MoltenVK reports of an M1.
APPLE = nv_compiler.Features(
    **dict.fromkeys(["int8", "int16", "int64", "float16", "storage8", "storage16"], True),
    **dict.fromkeys(["memory_model", "subgroup_extended_types", "through_metal"], True),
    **dict.fromkeys(
        ["float_atomic_add", "preserve_specials", "fused_multiply_add"], frozenset({32})
    ),
    subgroup_size=32,
    subgroup_operations=frozenset({"vote", "ballot", "shuffle", "arithmetic"}),
    max_push_constant_bytes=4096,
    max_shared_bytes=32768,
    max_invocations=1024,
    max_local_size=(1024, 1024, 1024),
)
#: What must not stand in the translation, and why.
FLAWS = {
    r"\boptnone\b": "an unoptimised call",
    r"\bkernel\s*\(": "a function that is named as a keyword",
    r"\bsimd_(?!shuffle|ballot)\w+\(\w*ulong": "a 64-bit subgroup function",
}
_ROUNDED = {OPCODES[name] for name in ("FAdd", "FSub", "FMul", "FDiv", "FNegate")}
_FMA = 50
#: The mode by which our modules have MoltenVK turn fast math off.
_SPECIALS = "SignedZeroInfNanPreserve"


def _tool(name, *arguments, data):
    command = [*within(translators(), translators() / "usr/bin" / name), *arguments]
    run = subprocess.run(command, input=data, capture_output=True)
    if run.returncode:
        raise RuntimeError(f"{name}: {(run.stdout + run.stderr).decode()[-600:]}")
    return run.stdout


def to_metal(spirv):
    return _tool("spirv-cross", "-", "--msl", "--msl-version", "30200", data=spirv).decode()


def _instructions(spirv):
    words, at = struct.unpack(f"<{len(spirv) // 4}I", spirv), 5
    while at < len(words):
        yield words[at : (at := at + (words[at] >> 16))]


def _first(code, name):
    return next(i for i, words in enumerate(code) if words[0] & 0xFFFF == OPCODES[name])


def _without_fast_math(spirv):
    """Metal keeps the order of float operations here, and NaN. GLSL has no way to say so."""
    code = list(_instructions(spirv))
    is_fma = lambda words: words[0] & 0xFFFF == OPCODES["ExtInst"] and words[4] == _FMA  # noqa: E731
    at = _first(code, "TypeVoid")
    code[at:at] = [
        (3 << 16 | OPCODES["Decorate"], words[2], Decoration.NO_CONTRACTION)
        for words in code
        if words[0] & 0xFFFF in _ROUNDED or is_fma(words)
    ]
    at = _first(code, "ExecutionMode")
    code.insert(
        at, (4 << 16 | OPCODES["ExecutionMode"], code[at][1], EXECUTION_MODES[_SPECIALS], 32)
    )
    code.insert(0, (2 << 16 | OPCODES["Capability"], CAPABILITIES[_SPECIALS]))
    words = [word for part in code for word in part]
    return spirv[:20] + struct.pack(f"<{len(words)}I", *words)


def round_trip(spirv):
    glsl = _tool("spirv-cross", "-", "--vulkan-semantics", "--version", "460", data=spirv)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "module.spv")
        stage = "--stdin", "-S", "comp", "--target-env", "vulkan1.2"
        _tool("glslang", *stage, "-o", path, data=glsl)
        return _without_fast_math(path.read_bytes())


def send_every_module_round():
    compile = pipeline.compile_optimised

    def compile_and_translate(text, entry, features, options, **more):
        # As on a Mac, float64 is computed in software, and subnormals are not kept.
        features = dataclasses.replace(
            features, through_metal=True, float64=False, preserve_subnormals=frozenset()
        )
        options = dataclasses.replace(options, soft_floats=True)
        shader = compile(text, entry, features, options, **more)
        return dataclasses.replace(shader, spirv=round_trip(shader.spirv))

    pipeline.compile_optimised = compile_and_translate


def pytest_configure(config):
    send_every_module_round()


def translate(quick=False):
    translated = refused = failed = 0
    for sample in corpus.samples(quick):
        try:
            text = to_metal(sample.compile(APPLE, merge=None).spirv)
            flaws = [what for pattern, what in FLAWS.items() if re.search(pattern, text)]
        except nv_compiler.CompileError:
            refused += 1
            continue
        except RuntimeError as error:
            flaws = [str(error)]
        translated, failed = translated + (not flaws), failed + bool(flaws)
        for flaw in flaws:
            print(f"{sample.test}: {flaw}", flush=True)
    print(f"Metal: {translated} translated, {refused} refused by us, {failed} failed")
    return bool(failed or not translated)


def compare(first, count):
    import differential

    send_every_module_round()
    seeds = range(int(first), int(first) + int(count))
    reports = [report for seed in seeds if (report := differential.report(seed))]
    print(*reports, f"{len(seeds)} programs compared on {nv_runtime.find_device().name}", sep="\n")
    print(f"after the round trip, {len(reports)} differ")
    return bool(reports)


if __name__ == "__main__":
    sys.exit({"translate": translate, "compare": compare}[sys.argv[1]](*sys.argv[2:]))

"""Has a driver's compiler build the corpus. Nothing is launched.

It also looks for kernels that spill registers only because of what we did to them for speed.
"""

import collections
import dataclasses

import nv_compiler
import nv_runtime
from drivers import corpus
from drivers.compilers import Compiler, Crash

FAILED, SLOWED = "failed", "spill by our doing"


def features_of(compiler):
    """A shim runs no probe, so its findings are taken to be those of a sound GPU."""
    widths = frozenset({32, 64} if compiler.features.float64 else {32})
    found = {"fused_multiply_add": widths, "rounds_doubles": True}
    return nv_compiler.Features.of(compiler.features, **found)


def outcome(compiler, sample):
    """A word for what became of the sample, and for a failure the details."""
    features = features_of(compiler)
    try:
        # A GPU's launch leaves merging to the compiler, and goes on as `least_spilling` does.
        usual = compiler.spills(sample.compile(features, merge=None))
        if not usual or sample.checked:
            return "built", None
        frugal = compiler.spills(shader := sample.compile(features, frugal=True))
        if not frugal:
            return "built, with nothing merged or unrolled so as not to spill", None
        # A processor is spared every pass that is only for speed. It is no measure for a kernel
        # whose local arrays it would keep elsewhere.
        plain = sample.compile(dataclasses.replace(features, is_cpu=True), frugal=True)
        if plain.scratch_bytes != shader.scratch_bytes or compiler.spills(plain):
            return "built, and spill as they were written", None
    except (nv_compiler.CompileError, nv_runtime.LimitError) as error:
        return f"refused by us for {getattr(error, 'needs', None) or 'a limit'}", None
    except (nv_runtime.VulkanError, Crash) as error:
        return FAILED, str(error)
    return SLOWED, f"{usual} spills, and {frugal} with nothing merged or unrolled"


def build(vendor, gpu, quick, part, parts):
    """Whether all went well with that part of the corpus."""
    compiler, counts = Compiler(vendor, gpu), collections.Counter()
    for sample in corpus.samples(quick)[part::parts]:
        verdict, details = outcome(compiler, sample)
        counts[verdict] += 1
        if details:
            print(f"{sample.test}: {verdict}: {details}", flush=True)
    complaints = compiler.close()
    print(f"{compiler.name}: " + ", ".join(f"{n} {what}" for what, n in counts.most_common()))
    return bool(counts["built"]) and not (counts[FAILED] or counts[SLOWED] or complaints)

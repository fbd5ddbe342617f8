"""Has a driver's compiler build the corpus, and counts what it spills. Nothing is launched."""

import collections

import nv_compiler
import nv_runtime
from drivers import corpus
from drivers.compilers import Compiler, Crash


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
        usual = sample.compile(features, merge=None)
        if not compiler.spills(usual) or sample.checked:
            return "built", None
        frugal = sample.compile(features, frugal=True)
        if frugal.spirv == usual.spirv or compiler.spills(frugal):
            return "built, and spill even with nothing merged or unrolled", None
    except (nv_compiler.CompileError, nv_runtime.LimitError) as error:
        return f"refused by us for {getattr(error, 'needs', None) or 'a limit'}", None
    except (nv_runtime.VulkanError, Crash) as error:
        return "failed", str(error)
    return "built, with nothing merged or unrolled so as not to spill", None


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
    return bool(counts["built"]) and not (counts["failed"] or complaints)

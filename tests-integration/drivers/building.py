"""Has a driver's compiler build the corpus. Nothing is launched.

It also looks for kernels that spill registers only because of what we did to them for speed.
"""

import collections
import dataclasses
from types import SimpleNamespace
from unittest import mock

import nv_compiler
import nv_runtime
from drivers import corpus
from drivers.compilers import Compiler, Crash
from numba_vulkan.base.modes import Mode
from numba_vulkan.kernels.specialization import Specialization
from numba_vulkan.launch.variants import least_spilling
from nv_compiler import pipeline

BUILT, FAILED, SLOWED = "built", "failed", "spill by our doing"


def features_of(compiler):
    """A shim runs no probe, so its findings are taken to be those of a sound GPU."""
    widths = frozenset({32, 64} if compiler.features.float64 else {32})
    found = {"fused_multiply_add": widths, "rounds_doubles": True}
    return nv_compiler.Features.of(compiler.features, **found)


def _as_launched(compiler, sample, features):
    """The shader that a launch would choose, its spills, and whether it is the frugal one."""

    def compiled(spec):
        shader = sample.compile(features, merge=None, frugal=spec.frugal)
        return SimpleNamespace(shader=shader, frugal=spec.frugal)

    def ready(kernel):
        pipeline = SimpleNamespace(spills=compiler.spills(kernel.shader))
        return SimpleNamespace(kernel=kernel, pipeline=pipeline)

    checked = dataclasses.replace(features, checked=sample.checked)
    spec = Specialization(argtypes=(), mode=Mode(), features=checked, local_size=(1, 1, 1))
    chosen = least_spilling(compiled, ready, spec)
    return chosen.kernel.shader, chosen.pipeline.spills, chosen.kernel.frugal


def _as_written(sample, features):
    """The shader with no loop unrolled by LLVM, and without our passes that move or copy code."""
    dropped = [step for step in pipeline.FOR_SPEED if step.name != "ranges"]
    needed = [step for step in pipeline.PASSES if step not in dropped]
    with mock.patch.object(pipeline, "PASSES", needed):
        return sample.compile(features, frugal=True)


def outcome(compiler, sample):
    """A word for what became of the sample, and for a failure the details."""
    features = features_of(compiler)
    try:
        shader, spills, is_frugal = _as_launched(compiler, sample, features)
        if not spills or sample.checked:
            return "built, with nothing merged or unrolled" if is_frugal else BUILT, None
        plain = _as_written(sample, features)
        if plain.spirv == shader.spirv or compiler.spills(plain):
            return "built, and spill as they were written", None
    except (nv_compiler.CompileError, nv_runtime.LimitError) as error:
        return f"refused by us for {getattr(error, 'needs', None) or 'a limit'}", None
    except (nv_runtime.VulkanError, Crash) as error:
        return FAILED, str(error)
    return SLOWED, f"{spills} spills, and none without the passes for speed"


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
    # Mali's figure is a cost that counts local arrays too, so it does not tell whose doing that is.
    slowed = counts[SLOWED] and vendor.driver != "panfrost"
    return bool(counts[BUILT]) and not (counts[FAILED] or slowed or complaints)

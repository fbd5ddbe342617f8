"""Has the default device's compiler build the whole corpus. Nothing is launched.

    python -m drivers.building PART OF_PARTS [--quick]

It also looks for kernels that spill registers only because of what we did to them for speed.
"""

import collections
import dataclasses
import os
import sys

import nv_compiler
import nv_runtime
from drivers import corpus


def features_of(device):
    """A shim runs no probe, so its findings are taken to be those of a sound GPU."""
    widths = frozenset({32, 64} if device.features.float64 else {32})
    return nv_compiler.Features.of(device.features, fused_multiply_add=widths, rounds_doubles=True)


def spills(device, shader):
    pipeline = device.pipeline(
        shader.spirv,
        argument_bytes=shader.size,
        subgroup_size=shader.subgroup_size,
        constants={0: 64} if shader.dynamic_shared else None,
        check_loops=False,
    )
    return pipeline.spills


def outcome(device, features, sample):
    """A word for what became of the sample, and for a failure the details."""
    try:
        # A GPU's launch leaves merging to the compiler, and goes on as `least_spilling` does.
        usual = spills(device, sample.compile(features, merge=None))
        if not usual or sample.checked:
            return "built", None
        frugal = spills(device, sample.compile(features, frugal=True))
        if not frugal:
            return "built, with nothing merged or unrolled so as not to spill", None
        # A processor is spared every pass that is only for speed.
        plain = sample.compile(dataclasses.replace(features, is_cpu=True), frugal=True)
        if spills(device, plain):
            return "built, and spills as it was written", None
    except (nv_compiler.CompileError, nv_runtime.LimitError) as error:
        return f"refused by us for {getattr(error, 'needs', None) or 'a limit'}", None
    except nv_runtime.VulkanError as error:
        return "failed", str(error)
    return "spills by our doing", f"{usual} spills, and {frugal} with nothing merged or unrolled"


def main(part, parts, quick=False):
    device = nv_runtime.open_device()
    features, counts = features_of(device), collections.Counter()
    for sample in corpus.samples(quick)[int(part) :: int(parts)]:
        verdict, details = outcome(device, features, sample)
        counts[verdict] += 1
        if details:
            print(f"{sample.test}: {verdict}: {details}", flush=True)
    print(f"{device.name}: " + ", ".join(f"{n} {what}" for what, n in counts.most_common()))
    slowed = counts["spills by our doing"] and not quick
    return bool(counts["failed"] or slowed or not counts["built"])


if __name__ == "__main__":
    status = main(*sys.argv[1:])
    sys.stdout.flush()
    os._exit(status)  # Closing the device would wait for work that a shim never does.

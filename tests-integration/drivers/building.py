"""Has the default device's compiler build the whole corpus. Nothing is launched.

    python -m drivers.building PART OF_PARTS [--quick]

It also looks for kernels that spill registers only because we merged or unrolled them.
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
    return {name: n for name, n in pipeline.statistics().items() if "spill" in name.lower() and n}


def outcome(device, features, sample):
    """A word for what became of the sample, and for a failure the details."""
    try:
        # A GPU's launch leaves merging to the compiler.
        shader = sample.compile(features, merge=None)
        spilled = spills(device, shader)
    except (nv_compiler.CompileError, nv_runtime.LimitError) as error:
        return f"refused by us for {getattr(error, 'needs', None) or 'a limit'}", None
    except nv_runtime.VulkanError as error:
        return "failed", str(error)
    if not spilled:
        return "built", None
    plain = sample.compile(dataclasses.replace(features, is_cpu=True), merge=1)
    if spills(device, plain):
        return "built, and spills as it was written", None
    details = f"{spilled}, with {shader.merged} threads merged"
    # These move values of AMD's and NVK's scalar registers to others, and not to memory.
    if spilled.keys() <= {"Spilled SGPRs", "Spills to reg"}:
        return "built, and spills scalar registers by our doing", details
    return "spills by our doing", details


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

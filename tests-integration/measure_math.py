"""Measure the math library on the default device, and print the table of docs/numerics.md.

    python tests-integration/measure_math.py [--samples N] [--rounds N] [NAME ...]

The exit status is 1 if an error exceeds its bound.
"""

import argparse
import itertools
import multiprocessing
import random
import sys

import numpy as np

from math_cases import CASES, any_bits, operands, signed, spread
from math_device import VARIANTS, device, differences, evaluate, features, flushes
from numba_vulkan.device.probing import hard_quotients, hard_roots
from ulp_errors import worst_error

DTYPES = (np.float32, np.float64)
#: mpmath alone judges the functions that NumPy lacks, so they get this share of the samples.
UNSCREENED_SHARE = 40


def largest_error(name, dtype, seed, options):
    screened = CASES[name].screen is not None
    count = options.samples if screened else options.samples // UNSCREENED_SHARE
    arrays = operands(name, count, dtype, seed)
    results = evaluate(name, *arrays, variant=options.variant)
    return worst_error(name, arrays, results, 200 if screened else count, flushes(dtype))


def misrounded(name, dtype, seed, options):
    """The number of results that differ from NumPy's, and of operands."""
    rng, bits, n = np.random.default_rng(seed), np.finfo(dtype).nmant + 1, options.samples // 2
    hard = hard_quotients(bits, random.Random(seed)) if name == "div" else zip(hard_roots(bits))
    hard = np.array(list(itertools.islice(hard, n // 50)), dtype).T
    arrays = [
        np.concatenate([any_bits(rng, n, dtype), signed(rng, spread(rng, n, dtype, -20, 20)), x])
        for x in hard
    ]
    with np.errstate(all="ignore"):
        if name == "sqrt":
            arrays = [abs(arrays[0])]
        expected = (np.divide if name == "div" else np.sqrt)(*arrays)
    found = evaluate(name, *arrays, variant=options.variant)
    return len(differences(found, expected)), len(found)


def measure(job):
    name, dtype, options = job
    seeds = range(options.rounds)
    if name in CASES:
        error, at = max(largest_error(name, dtype, seed, options) for seed in seeds)
        within = error <= CASES[name].bounds[DTYPES.index(dtype)]
        return f"{error:.2f}" + ("" if within else f" at {at}"), within
    wrong, total = np.sum([misrounded(name, dtype, seed, options) for seed in seeds], axis=0)
    return f"{wrong} of {total:,} misrounded", wrong == 0


def describe_device(variant):
    found = features(variant)
    print(device().name, device().info.driver)
    print("fused multiply-add:", sorted(found.fused_multiply_add))
    print("exact division:", sorted(found.exact_division))
    print("exact square root:", sorted(found.exact_sqrt))
    print("flushes subnormals:", [dtype.__name__ for dtype in DTYPES if flushes(dtype)])
    print("so does its fma:", [dtype.__name__ for dtype in DTYPES if flushes(dtype, True)], "\n")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*", default=["div", "sqrt", *CASES])
    parser.add_argument("--samples", type=int, default=1_000_000, help="for each round")
    parser.add_argument("--rounds", type=int, default=1)
    parser.add_argument("--variant", choices=VARIANTS, default="as-probed")
    parser.add_argument("--jobs", type=int)
    options = parser.parse_args()
    describe_device(options.variant)
    print("| function | float32 | float64 | bounds |\n| --- | --- | --- | --- |")
    jobs, passed = itertools.product(options.names, DTYPES, [options]), True
    with multiprocessing.get_context("spawn").Pool(options.jobs) as pool:
        results = pool.imap(measure, jobs)
        for name in options.names:
            texts, verdicts = zip(next(results), next(results), strict=True)
            bounds = ", ".join(map(str, CASES[name].bounds)) if name in CASES else "exact"
            print(f"| `{name}` | {texts[0]} | {texts[1]} | {bounds} |", flush=True)
            passed &= all(verdicts)
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())

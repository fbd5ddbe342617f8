"""Time `forall` with no options against the best of many launches picked by hand."""

import argparse
import functools
import itertools

import numpy as np

import numba_vulkan as nv
from stopwatch import duration, per_call, print_table

#: Checking each element after each launch would take far longer than the timing.
SAMPLE = 37


@nv.jit
def saxpy(scale, x, y, result):
    i = nv.global_id(0)
    if i < len(result):
        result[i] = scale * x[i] + y[i]


@nv.jit
def stencil(old, new):
    x, y = nv.global_id(0), nv.global_id(1)
    if 0 < y < old.shape[0] - 1 and 0 < x < old.shape[1] - 1:
        new[y, x] = (old[y - 1, x] + old[y + 1, x] + old[y, x - 1] + old[y, x + 1]) * np.float32(
            0.25
        )


def compare(kernel, extent, local_sizes, merges, arguments, expected, calls):
    def seconds(launch):
        result = nv.to_device(np.zeros_like(expected))
        run = functools.partial(launch, *arguments, result)
        time = per_call(run, nv.synchronize, calls)
        np.testing.assert_allclose(result[::SAMPLE].copy_to_host(), expected[::SAMPLE], rtol=1e-6)
        return time

    picked = {
        (size, merge): seconds(kernel.forall(extent, local_size=size).with_options(merge=merge))
        for size, merge in itertools.product(local_sizes, merges)
    }
    plain = seconds(kernel.forall(extent))
    (size, merge), best = min(picked.items(), key=lambda item: item[1])
    times = duration(plain), duration(best)
    return kernel.__name__, *times, f"{size}, merge {merge}", f"{plain / best:.2f}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--small", action="store_true", help="sizes for a driver on the CPU")
    side, merges, calls = (40, [1], 1) if parser.parse_args().small else (8192, [1, 2, 4, 8], 20)

    image = np.random.default_rng(0).random((side, side), np.float32)
    around = image[:-2, 1:-1] + image[2:, 1:-1] + image[1:-1, :-2] + image[1:-1, 2:]
    x, y = image.ravel(), image.ravel()[::-1].copy()
    vectors = np.float32(2), nv.to_device(x), nv.to_device(y)
    shapes = [(32, 4), (32, 8), (64, 4), (128, 2), (256, 1)]
    sizes = [n for n in (128, 256, 512) if n <= nv.get_device().features.max_invocations]
    rows = [
        compare(saxpy, x.size, sizes, merges, vectors, 2 * x + y, calls),
        compare(
            stencil,
            (side, side),
            shapes,
            merges,
            [nv.to_device(image)],
            np.pad(around / 4, 1),
            calls,
        ),
    ]
    print(f"On {nv.get_device().name}\n")
    print_table(["kernel", "plain `forall`", "best by hand", "which is", "ratio"], rows)


if __name__ == "__main__":
    main()

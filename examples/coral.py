"""Grow a coral pattern by Gray-Scott reaction and diffusion, and draw it. Needs Pillow.

python examples/coral.py [--size 256] [--steps 6000] [--output coral.png]
"""

import argparse

import numpy as np
from PIL import Image

import numba_vulkan as nv

FEED, KILL = 0.055, 0.062
#: Colours for rising amounts of the second chemical.
PALETTE = np.array([(8, 24, 58), (20, 96, 130), (250, 128, 100), (255, 240, 205)], np.float32)


@nv.jit
def spread(field, y, x):
    """The Laplacian, on a grid whose edges meet."""
    down, right = (y + 1) % field.shape[0], (x + 1) % field.shape[1]
    return field[y - 1, x] + field[down, x] + field[y, x - 1] + field[y, right] - 4 * field[y, x]


@nv.jit(narrow=True)  # Python's floats are computed in 32 bits too.
def react(old, new):
    x, y = nv.global_id(0), nv.global_id(1)
    if y < old.shape[1] and x < old.shape[2]:
        u, v = old[0, y, x], old[1, y, x]
        turned = u * v * v
        new[0, y, x] = u + 0.2 * spread(old[0], y, x) - turned + FEED * (1 - u)
        new[1, y, x] = v + 0.1 * spread(old[1], y, x) + turned - (FEED + KILL) * v


@nv.jit(narrow=True)
def paint(field, pixels):
    x, y = nv.global_id(0), nv.global_id(1)
    if y < field.shape[0] and x < field.shape[1]:
        position = min(max(field[y, x] / 0.38, 0.0), 0.999) * (len(PALETTE) - 1)
        lower = int(position)
        for channel in range(3):
            first, second = PALETTE[lower, channel], PALETTE[lower + 1, channel]
            pixels[y, x, channel] = first + (position - lower) * (second - first)


def seeded(size):
    chemicals = np.zeros((2, size, size), np.float32)
    chemicals[0] = 1
    for y, x in np.random.default_rng(0).integers(0, size - 8, (size // 16, 2)):
        chemicals[:, y : y + 8, x : x + 8] = [[[0.5]], [[0.25]]]
    return chemicals


def grow(chemicals, steps):
    """The chemicals after an even number of steps, as a device array."""
    even, odd = nv.to_device(chemicals), nv.device_array_like(chemicals)
    step = react.forall(chemicals.shape[:0:-1])
    with nv.record() as two_steps:
        step(even, odd)
        step(odd, even)
    for _ in range(steps // 2):
        two_steps.replay()
    return even


def main():
    parser = argparse.ArgumentParser(description="Grow a coral pattern, and draw it.")
    parser.add_argument("--size", type=int, default=256)
    parser.add_argument("--steps", type=int, default=6000)
    parser.add_argument("--output", default="coral.png")
    options = parser.parse_args()

    chemicals = grow(seeded(options.size), options.steps)
    pixels = np.empty((options.size, options.size, 3), np.uint8)
    paint.forall((options.size, options.size))(chemicals[1], pixels)
    Image.fromarray(pixels).save(options.output)
    print(f"Drew {options.output} on {nv.get_device().name}")


if __name__ == "__main__":
    main()

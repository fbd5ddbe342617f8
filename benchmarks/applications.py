"""Kernels in the manner of real programs: float64 and Python's integers, signatures, local arrays.

They were not chosen to favour either implementation. `workloads.py` has the plainer ones.
"""

import functools
import math

import numpy as np
from numba import cuda, float64, int32

from workloads import Workload, covering, random

NEIGHBOURS = np.array([(dy, dx) for dy in (-1, 0, 1) for dx in (-1, 0, 1) if dy or dx])


def declaring(signature, function, extent, block):
    """A launch that applies the signature in its first call, so that the compiling is timed."""
    bound = functools.cache(lambda: covering(cuda.jit(signature)(function), extent, block))
    return lambda *arguments: bound()(*arguments)


@cuda.jit
def next_generation(cells, following):
    x, y = cuda.grid(2)
    height, width = cells.shape
    if y < height and x < width:
        alive = 0
        for k in range(len(NEIGHBOURS)):
            alive += cells[(y + NEIGHBOURS[k, 0]) % height, (x + NEIGHBOURS[k, 1]) % width]
        following[y, x] = alive == 3 or (alive == 2 and cells[y, x] == 1)


def life(large):
    """Conway's game on a torus, with a table of offsets."""
    cells = random.integers(0, 2, (6000, 6000) if large else (19, 45), np.int8)
    alive = sum(np.roll(cells, offset, (0, 1)) for offset in NEIGHBOURS)
    expected = ((alive == 3) | (alive == 2) & (cells == 1)).astype(np.int8)
    launch = covering(next_generation, cells.shape[::-1], (32, 8))
    return Workload(launch, (cells, np.zeros_like(cells)), expected)


@cuda.jit
def pool_flat(pixels, height, width, pooled):
    n = cuda.grid(1)
    if n < pooled.size:
        x, y = n % (width // 2), n // (width // 2) % (height // 2)
        corner = (n // (width // 2 * (height // 2)) * height + 2 * y) * width + 2 * x
        upper = max(pixels[corner], pixels[corner + 1])
        pooled[n] = max(upper, pixels[corner + width], pixels[corner + width + 1])


def pooling(large):
    """The largest of each 2 x 2 pixels, in flat arrays whose indices are unravelled by hand."""
    count, height, width = (700, 300, 260) if large else (3, 10, 14)
    pixels = random.random(count * height * width, np.float32)
    rows = pixels.reshape(-1, 2, width).max(axis=1).ravel()
    expected = np.maximum(rows[::2], rows[1::2])
    launch = covering(pool_flat, expected.shape, (256,))
    return Workload(launch, (pixels, height, width, np.zeros_like(expected)), expected)


@cuda.jit
def raise_modulo(bases, exponent, modulus, results):
    i = cuda.grid(1)
    if i < len(bases):
        square, result = bases[i] % modulus, 1
        while exponent:
            if exponent & 1:
                result = result * square % modulus
            square = square * square % modulus
            exponent >>= 1
        results[i] = result


def inverses(large):
    """Inverses modulo a prime that is an argument, by Fermat's theorem."""
    prime, distinct = 1_000_000_007, random.integers(1, 10**9, 1024)
    expected = np.array([pow(int(base), -1, prime) for base in distinct])
    bases, expected = (np.tile(each, 4096 if large else 1) for each in (distinct, expected))
    launch = covering(raise_modulo, bases.shape, (256,))
    return Workload(launch, (bases, prime - 2, prime, np.zeros_like(bases)), expected)


@cuda.jit
def nearest_centre(points, centres, labels):
    i = cuda.grid(1)
    if i < points.shape[0]:
        least = math.inf
        for c in range(centres.shape[0]):
            distance = 0.0
            for axis in range(points.shape[1]):
                distance += (points[i, axis] - centres[c, axis]) ** 2
            if distance < least:
                least, labels[i] = distance, c


def clusters(large):
    """The step of k-means that assigns points."""
    points, centres = random.random((2**20 if large else 300, 6)), random.random((24, 6))
    expected = ((centres**2).sum(axis=1) - 2 * points @ centres.T).argmin(axis=1)
    launch = covering(nearest_centre, (len(points),), (128,))
    return Workload(launch, (points, centres, np.zeros_like(expected)), expected)


def pair_energies(positions, partners, box, energies):
    i = cuda.grid(1)
    if i >= positions.shape[0]:
        return
    total = 0.0
    for k in range(partners.shape[0]):
        j, square = partners[k, i], 0.1
        for axis in range(3):
            gap = positions[i, axis] - positions[j, axis]
            gap -= box * math.floor(gap / box + 0.5)
            square += gap * gap
        sixth = 1 / square**3
        total += 4 * sixth * (sixth - 1)
    energies[i] = total


def molecules(large):
    """Lennard-Jones energies over a list of neighbours in a periodic box, with a signature."""
    count, box = 2**18 if large else 200, 3.0
    positions = box * random.random((count, 3))
    partners = (np.arange(count) + random.integers(1, 100, (32, count))) % count
    gaps = positions - positions[partners]
    sixth = (0.1 + ((gaps - box * np.floor(gaps / box + 0.5)) ** 2).sum(axis=2)) ** -3
    arguments = (positions, partners.astype(np.int32), box, np.zeros(count))
    signature = "void(float64[:, :], int32[:, :], float64, float64[:])"
    launch = declaring(signature, pair_energies, (count,), (128,))
    return Workload(launch, arguments, (4 * sixth * (sixth - 1)).sum(axis=0))


def solve_columns(heat, rate, levels, solved):
    column = cuda.grid(1)
    if column >= heat.shape[1]:
        return
    upper, right = cuda.local.array(64, float64), cuda.local.array(64, float64)
    upper[0], right[0] = -rate / (1 + 2 * rate), heat[0, column] / (1 + 2 * rate)
    for k in range(1, levels):
        pivot = 1 + 2 * rate + rate * upper[k - 1]
        upper[k], right[k] = -rate / pivot, (heat[k, column] + rate * right[k - 1]) / pivot
    value = 0.0
    for k in range(levels - 1, -1, -1):
        solved[k, column] = value = right[k] - upper[k] * value


def tridiagonal(large):
    """Implicit diffusion down each column, in local arrays that cannot be registers."""
    levels, rate = 48, 0.7
    heat = random.random((levels, 2**18 if large else 70))
    matrix = (1 + 2 * rate) * np.eye(levels) - rate * (np.eye(levels, k=1) + np.eye(levels, k=-1))
    signature = "void(float64[:, :], float64, int32, float64[:, :])"
    launch = declaring(signature, solve_columns, heat.shape[1:], (128,))
    arguments = (heat, rate, levels, np.zeros_like(heat))
    return Workload(launch, arguments, np.linalg.inv(matrix) @ heat)


@cuda.jit
def interpolate(knots, heights, points, values):
    i = cuda.grid(1)
    if i < len(points):
        low, high = 0, len(knots) - 1
        while high - low > 1:
            middle = (low + high) // 2
            if knots[middle] <= points[i]:
                low = middle
            else:
                high = middle
        share = (points[i] - knots[low]) / (knots[high] - knots[low])
        values[i] = heights[low] + share * (heights[high] - heights[low])


def lookup(large):
    """Interpolation in a table, by bisection."""
    knots, heights = np.cumsum(0.5 + random.random(2000)), random.random(2000)
    points = random.uniform(knots[0], knots[-1], 2**23 if large else 500)
    launch = covering(interpolate, points.shape, (256,))
    arguments = (knots, heights, points, np.zeros_like(points))
    return Workload(launch, arguments, np.interp(points, knots, heights))


@cuda.jit
def row_deviations(samples, deviations):
    sums = cuda.shared.array((2, 128), float64)
    row, t, count = cuda.blockIdx.x, cuda.threadIdx.x, samples.shape[1]
    sums[0, t] = sums[1, t] = 0.0
    for j in range(t, count, cuda.blockDim.x):
        sums[0, t] += samples[row, j]
        sums[1, t] += samples[row, j] ** 2
    cuda.syncthreads()
    half = cuda.blockDim.x // 2
    while half > 0:
        if t < half:
            sums[0, t] += sums[0, t + half]
            sums[1, t] += sums[1, t + half]
        cuda.syncthreads()
        half //= 2
    if t == 0:
        deviations[row] = math.sqrt(sums[1, 0] / count - (sums[0, 0] / count) ** 2)


def deviations(large):
    """A block for each row, which sums through a tree in shared memory."""
    samples = random.random((2**16 if large else 3, 300))
    launch = row_deviations[len(samples), 128]
    return Workload(launch, (samples, np.zeros(len(samples))), samples.std(axis=1))


@cuda.jit
def edit_distances(words, wanted, distances):
    i = cuda.grid(1)
    if i < words.shape[0]:
        row = cuda.local.array(33, int32)
        for j in range(len(wanted) + 1):
            row[j] = j
        for k in range(words.shape[1]):
            diagonal, row[0] = row[0], k + 1
            for j in range(len(wanted)):
                changed = diagonal + (words[i, k] != wanted[j])
                diagonal = row[j + 1]
                row[j + 1] = min(changed, row[j] + 1, diagonal + 1)
        distances[i] = row[len(wanted)]


def spelling(large):
    """Levenshtein's distance from many words to one."""
    distinct = random.integers(0, 4, (256, 20), np.uint8)
    wanted = random.integers(0, 4, 24, np.uint8)
    row = np.tile(np.arange(25, dtype=np.int32), (256, 1))
    for letters in distinct.T:
        above, row = row, row + 1
        row[:, 1:] = np.minimum(row[:, 1:], above[:, :-1] + (letters[:, None] != wanted))
        row = np.minimum.accumulate(row - np.arange(25), axis=1) + np.arange(25)
    copies = 2048 if large else 1
    words, expected = np.tile(distinct, (copies, 1)), np.tile(row[:, -1], copies)
    launch = covering(edit_distances, expected.shape, (128,))
    return Workload(launch, (words, wanted, np.zeros_like(expected)), expected)


APPLICATIONS = (
    life, pooling, inverses, clusters, molecules, tridiagonal, lookup, deviations, spelling
)  # fmt: skip

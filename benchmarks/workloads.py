"""Ordinary numba.cuda kernels, each with its input and the NumPy that it must agree with.

Nothing here knows which implementation `numba.cuda` is.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numba import cuda, float32, int32

random = np.random.default_rng(0)


class Workload(NamedTuple):
    #: A kernel with its grid.
    launch: Callable[..., None]
    #: Its arguments. The last one is the output.
    arguments: tuple[Any, ...]
    #: What the output holds after one launch.
    expected: np.ndarray


def covering(kernel, extent, block):
    return kernel[tuple(-(-n // size) for n, size in zip(extent, block, strict=True)), block]


@cuda.jit
def scan_blocks(values, sums):
    running = cuda.shared.array((2, 256), int32)
    i, t = cuda.grid(1), cuda.threadIdx.x
    running[0, t] = values[i] if i < len(values) else 0
    cuda.syncthreads()
    side, reach = 0, 1
    while reach < 256:
        total = running[side, t]
        if t >= reach:
            total += running[side, t - reach]
        side = 1 - side
        running[side, t] = total
        cuda.syncthreads()
        reach *= 2
    if i < len(sums):
        sums[i] = running[side, t]


def scan(large):
    """Prefix sums within blocks of 256, through shared memory."""
    values = random.integers(-100, 100, 2**25 if large else 1024, np.int32)
    expected = values.reshape(-1, 256).cumsum(axis=1, dtype=np.int32).ravel()
    launch = covering(scan_blocks, values.shape, (256,))
    return Workload(launch, (values, np.zeros_like(values)), expected)


@cuda.jit
def convolve(image, weights, blurred):
    x, y = cuda.grid(2)
    if y < blurred.shape[0] and x < blurred.shape[1]:
        total = float32(0)
        for dy in range(weights.shape[0]):
            for dx in range(weights.shape[1]):
                total += weights[dy, dx] * image[y + dy, x + dx]
        blurred[y, x] = total


def convolution(large):
    """A 7 x 7 filter whose size is known only at run time."""
    n = 3072 if large else 45
    image, weights = random.random((n + 6, n + 6), np.float32), random.random((7, 7), np.float32)
    expected = sum(w * image[y : y + n, x : x + n] for (y, x), w in np.ndenumerate(weights))
    launch = covering(convolve, (n, n), (32, 8))
    return Workload(launch, (image, weights, np.zeros_like(expected)), expected)


@cuda.jit
def deposit(positions, density):
    for p in range(cuda.grid(1), len(positions), cuda.gridsize(1)):
        column, row = int(positions[p, 0]), int(positions[p, 1])
        right, below = positions[p, 0] - float32(column), positions[p, 1] - float32(row)
        left, above = float32(1) - right, float32(1) - below
        cuda.atomic.add(density, (row, column), left * above)
        cuda.atomic.add(density, (row, column + 1), right * above)
        cuda.atomic.add(density, (row + 1, column), left * below)
        cuda.atomic.add(density, (row + 1, column + 1), right * below)


def particles(large):
    """Each particle shares its mass among four cells, by atomic adds."""
    count, side, blocks = (2**23, 1024, 2048) if large else (3000, 16, 2)
    positions = random.random((count, 2), np.float32) * (side - 2)
    (right, below), (column, row) = np.modf(positions.T)
    cell = (row * side + column).astype(int)
    expected = sum(
        np.bincount(cell + dy * side + dx, across * down, side * side)
        for dx, across in enumerate((1 - right, right))
        for dy, down in enumerate((1 - below, below))
    ).reshape(side, side)
    return Workload(deposit[blocks, 256], (positions, np.zeros((side, side), np.float32)), expected)


@cuda.jit
def horner(coefficients, points, values):
    i = cuda.grid(1)
    if i < len(points):
        z, value = points[i], coefficients[0]
        for k in range(1, len(coefficients)):
            value = value * z + coefficients[k]
        values[i] = value


def polynomial(large):
    """A complex64 polynomial of degree 15 at many points."""
    coefficients = random.random(32, np.float32).view(np.complex64)
    points = (random.random(2**25 if large else 2002, np.float32) - 0.5).view(np.complex64)
    launch = covering(horner, points.shape, (256,))
    arguments = (coefficients, points, np.zeros_like(points))
    return Workload(launch, arguments, np.polyval(coefficients, points))


BODY = np.dtype([(name, np.float32) for name in ("x", "y", "vx", "vy", "mass")], align=True)


@cuda.jit
def drift(step, bodies, energy):
    i = cuda.grid(1)
    if i < len(bodies):
        body = bodies[i]
        body.x += step * body.vx
        body.y += step * body.vy
        energy[i] = body.mass * (body.y + float32(0.5) * (body.vx**2 + body.vy**2))


def records(large):
    """An array of records, updated in place."""
    count, step = 2**24 if large else 1001, np.float32(0.125)
    bodies = random.random(count * len(BODY), np.float32).view(BODY)
    y, vx, vy = bodies["y"], bodies["vx"], bodies["vy"]
    expected = bodies["mass"] * (y + step * vy + (vx**2 + vy**2) / 2)
    launch = covering(drift, (count,), (256,))
    return Workload(launch, (step, bodies, np.zeros_like(expected)), expected)


@cuda.jit
def diffuse(old, new):
    x, y, z = cuda.grid(3)
    depth, height, width = old.shape
    if 0 < z < depth - 1 and 0 < y < height - 1 and 0 < x < width - 1:
        faces = old[z - 1, y, x] + old[z + 1, y, x] + old[z, y - 1, x] + old[z, y + 1, x]
        faces += old[z, y, x - 1] + old[z, y, x + 1]
        new[z, y, x] = float32(0.4) * old[z, y, x] + float32(0.1) * faces


def stencil3d(large):
    """A step of the heat equation on seven points."""
    old = random.random((384 if large else 13,) * 3, np.float32)
    faces = sum(np.roll(old, shift, axis) for axis in range(3) for shift in (-1, 1))
    expected = np.pad((0.4 * old + 0.1 * faces)[1:-1, 1:-1, 1:-1], 1)
    launch = covering(diffuse, old.shape, (32, 4, 2))
    return Workload(launch, (old, np.zeros_like(old)), expected)


@cuda.jit
def normalise_rows(scores, shares):
    row, lane = cuda.grid(1) // 32, cuda.laneid
    total = float32(0)
    for j in range(lane, scores.shape[1], 32):
        total += math.exp(scores[row, j])
    for distance in (16, 8, 4, 2, 1):
        total += cuda.shfl_xor_sync(0xFFFFFFFF, total, distance)
    for j in range(lane, scores.shape[1], 32):
        shares[row, j] = math.exp(scores[row, j]) / total


def softmax(large):
    """A warp for each row, which sums by shuffles."""
    scores = random.random((2**16, 512) if large else (8, 70), np.float32)
    powers = np.exp(scores)
    launch = covering(normalise_rows, (32 * len(scores),), (128,))
    return Workload(launch, (scores, np.zeros_like(scores)), powers / powers.sum(1, keepdims=True))


WORKLOADS = (scan, convolution, particles, polynomial, records, stencil3d, softmax)


@cuda.jit
def add(x, y, total):
    """Next to no work, so that a launch is all that is timed."""
    i = cuda.grid(1)
    if i < len(total):
        total[i] = x[i] + y[i]

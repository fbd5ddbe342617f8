"""Made-up tuning spaces of different characters, as a check that a strategy is general."""

from __future__ import annotations

import itertools
import math

import numpy as np

#: The parameters' names, and the cost of each valid combination of their values.
Measured = tuple[list[str], dict[tuple, float]]


def matrix_product() -> Measured:
    """A model of a tiled kernel, with occupancy steps, spills, and sizes that do not launch."""
    rng = np.random.default_rng(1)
    tiles, threads = (16, 32, 64, 128), (4, 8, 16, 32)
    costs = {}
    for point in itertools.product(
        tiles, tiles, (8, 16, 32), threads, threads, (1, 2, 4), *[(0, 1)] * 2
    ):
        m, n, k, tx, ty, vector, shared, pad = point
        if m % (tx * vector) or n % ty or tx * ty < 32 or pad > shared:
            continue
        wm, wn = m // tx, n // ty
        registers = 24 + wm * wn + (wm + wn) * vector
        memory = shared * 8 * k * (m + n + 2 * pad)
        groups = min(65536 // (min(registers, 255) * tx * ty), 98304 // max(memory, 1), 16)
        occupancy = min(1, groups * tx * ty / 768)
        traffic = 40 * (1 / m + 1 / n) if shared else 5 * (1 / wm + 1 / wn)
        issue = 1 + (1 / wm + 1 / wn) * (0.5 + 1 / vector) * (1.5 if shared > pad else 1) + 2 / k
        cost = max(traffic, issue) * (1 + max(0, registers - 255) / 60) / (0.3 + 0.7 * occupancy)
        costs[point] = cost * rng.lognormal(0, 0.02) if groups and memory <= 49152 else math.inf
    return ["m", "n", "k", "tx", "ty", "vector", "shared", "pad"], costs


def valley() -> Measured:
    """Smooth, with a slanted valley whose bottom lies at sizes that are no powers of two."""
    rng = np.random.default_rng(2)
    costs = {}
    for point in itertools.product(range(1, 13), range(1, 13), range(3, 15), range(1, 11)):
        a, b, c, d = point
        off = (a + b - 16) ** 2 / 20 + (a - b + 4) ** 2 / 90 + (c - 11) ** 2 / 40 + abs(d - 7) / 9
        costs[point] = (1 + off) * rng.lognormal(0, 0.01)
    return list("abcd"), costs


def rugged() -> Measured:
    """Unordered choices, with random effects alone and in pairs; one in ten fails."""
    rng = np.random.default_rng(3)
    sizes = (5, 4, 4, 3, 3, 3, 2, 2)
    alone = [rng.normal(0, 0.2, size) for size in sizes]
    pairs = {
        (i, j): rng.normal(0, 0.12, (sizes[i], sizes[j]))
        for i, j in itertools.combinations(range(len(sizes)), 2)
        if rng.random() < 0.3
    }
    costs = {}
    for point in itertools.product(*map(range, sizes)):
        effect = sum(effects[i] for effects, i in zip(alone, point, strict=True))
        effect += sum(effects[point[i], point[j]] for (i, j), effects in pairs.items())
        costs[tuple("vwxyz"[i] for i in point)] = (
            math.exp(effect) if rng.random() > 0.1 else math.inf
        )
    return list("abcdefgh"), costs


def stencil() -> Measured:
    """Waves of groups over an odd-sized grid, so that the cost jumps between neighbours."""
    rng = np.random.default_rng(4)
    costs = {}
    for point in itertools.product(
        range(16, 257, 16), (1, 2, 4, 8, 16), *[range(1, 7)] * 2, (1, 2, 3)
    ):
        x, y, tx, ty, steps = point
        if x * y > 1024:
            continue
        width, height = x * tx, y * ty
        memory = 4 * (width + 2 * steps) * (height + 2 * steps)
        warps = math.ceil(x * y / 32)
        resident = max(1, min(48 // warps, 65536 // memory))
        waves = math.ceil(math.ceil(3000 / width) * math.ceil(1800 / height) / (60 * resident))
        work = memory / 4 * (1 + 2 / steps) * warps * 32 / (x * y) + 60 * warps
        cost = waves * resident * work / min(1, 0.25 + resident * warps / 40)
        costs[point] = cost * rng.lognormal(0, 0.02) if memory <= 49152 else math.inf
    return ["x", "y", "tx", "ty", "steps"], costs


def spaces() -> dict[str, Measured]:
    return {make.__name__: make() for make in (matrix_product, valley, rugged, stencil)}

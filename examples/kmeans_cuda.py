"""K-means clustering, written for numba.cuda with no thought of Vulkan.

numba-vulkan run --profile examples/kmeans_cuda.py
"""

import math

import numpy as np
from numba import cuda, float32

CLUSTERS, DIMENSIONS, POINTS = 4, 3, 20_000


@cuda.jit
def gather(points, centres, sums, counts):
    """Add each point to the cluster of its nearest centre."""
    for i in range(cuda.grid(1), len(points), cuda.gridsize(1)):
        nearest, least = 0, float32(math.inf)
        for k in range(len(centres)):
            distance = float32(0)
            for axis in range(DIMENSIONS):
                distance += (points[i, axis] - centres[k, axis]) ** 2
            if distance < least:
                nearest, least = k, distance
        cuda.atomic.add(counts, nearest, 1)
        for axis in range(DIMENSIONS):
            cuda.atomic.add(sums, (nearest, axis), points[i, axis])


@cuda.jit
def move(centres, sums, counts):
    """Put each centre at the mean of its cluster, and empty the cluster."""
    k = cuda.grid(1)
    if k < len(centres) and counts[k] > 0:
        for axis in range(DIMENSIONS):
            centres[k, axis] = sums[k, axis] / float32(counts[k])
            sums[k, axis] = 0
        counts[k] = 0


def main():
    random = np.random.default_rng(0)
    truth = 10 * np.eye(CLUSTERS, DIMENSIONS)
    cloud = np.resize(truth, (POINTS, DIMENSIONS)) + random.normal(size=(POINTS, DIMENSIONS))
    cloud = cloud.astype(np.float32)

    points, centres = cuda.to_device(cloud), cuda.to_device(cloud[:CLUSTERS])
    sums = cuda.to_device(np.zeros((CLUSTERS, DIMENSIONS), np.float32))
    counts = cuda.to_device(np.zeros(CLUSTERS, np.int32))
    for _ in range(10):
        gather[128, 128](points, centres, sums, counts)
        move.forall(CLUSTERS)(centres, sums, counts)

    found = centres.copy_to_host()
    print(found.round(2))
    print(f"The farthest centre is {np.abs(found - truth).max():.3f} from the true one.")


if __name__ == "__main__":
    main()

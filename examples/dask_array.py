"""A Dask array whose chunks live on the workers' devices, so that no device need hold it all.

Needs ``pip install "dask[array,distributed]"``. ``dask_blocks.py`` shows how to give each worker
a GPU of its own.
"""

import dask.array as da
import numpy as np
from distributed import Client, LocalCluster

import numba_vulkan.numpy as xp


def points(rows, block_id):
    """One chunk of points in the unit cube, drawn on the worker's device."""
    return xp.random.default_rng(block_id).random((rows, 3))


def main(chunks=16, rows=2**20):
    """The share of the points that lie in the unit ball, and their mean distance from 0."""
    cloud = da.map_blocks(points, rows, chunks=((rows,) * chunks, 3), meta=xp.empty((0, 0)))
    distance = np.sqrt((cloud**2).sum(axis=1))
    return [float(value) for value in da.compute((distance < 1).mean(), distance.mean())]


def cluster():
    return LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None)


if __name__ == "__main__":
    with cluster() as workers, Client(workers):
        inside, distance = main()
    print(f"pi is about {6 * inside:.4f}, and the mean distance is {distance:.4f}")

"""Map a kernel over the blocks of a Dask array, on worker processes that each use one device.

Needs ``pip install "dask[array,distributed]"``.
"""

import math

import dask.array as da
import numpy as np
from distributed import Client, LocalCluster

import numba_vulkan as nv


@nv.jit
def ripple(radius, height):
    i, j = nv.global_id(0), nv.global_id(1)
    if i < radius.shape[0] and j < radius.shape[1]:
        height[i, j] = math.cos(radius[i, j]) * math.exp(-radius[i, j] / np.float32(8))


def ripple_block(radius):
    height = np.empty_like(radius)
    ripple.forall(radius.shape)(radius, height)
    return height


def claim_device(dask_worker):
    """Give worker n the n-th GPU. Workers share where there are too few, or only a CPU driver."""
    devices = nv.list_devices()
    choices = [device for device in devices if device.kind != "cpu"] or devices
    device = nv.select_device(choices[dask_worker.name % len(choices)].index)
    return f"worker {dask_worker.name} uses device {device.index}, {device.name}"


def main():
    axis = da.linspace(-20, 20, 1000, dtype=np.float32, chunks=250)
    radius = da.hypot(axis[:, None], axis[None, :])
    height = radius.map_blocks(ripple_block, meta=np.empty((0, 0), np.float32))

    local = {"host": "127.0.0.1", "dashboard_address": None}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **local) as cluster,
        Client(cluster) as client,
    ):
        print(*sorted(client.run(claim_device).values()), sep="\n")
        result, r = da.compute(height, radius)

    np.testing.assert_allclose(result, np.cos(r) * np.exp(-r / 8), atol=1e-6)
    print(f"{height.npartitions} blocks agree with NumPy")


if __name__ == "__main__":
    main()

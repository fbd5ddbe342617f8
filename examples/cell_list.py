"""Soft particles in a periodic box. Array functions sort them into cells; a kernel finds forces."""

import math

import numpy as np

import numba_vulkan as nv
import numba_vulkan.numpy as xp

STEP = 0.02


@nv.jit
def repel(position, starts, side, force):
    """Particles closer than 1 push each other apart. Cells are 1 wide, so nine hold them all."""
    i = nv.global_id(0)
    if i >= len(position):
        return
    x, y = position[i]
    fx = fy = np.float32(0)
    for near in range(9):
        cell = (int(x) + near // 3 - 1) % side * side + (int(y) + near % 3 - 1) % side
        for j in range(starts[cell], starts[cell + 1]):
            dx, dy = x - position[j, 0], y - position[j, 1]
            width = np.float32(side)
            dx, dy = dx - width * np.rint(dx / width), dy - width * np.rint(dy / width)
            distance = math.sqrt(dx * dx + dy * dy)
            if 0 < distance < 1:
                fx, fy = fx + dx / distance - dx, fy + dy / distance - dy
    force[i, 0], force[i, 1] = fx, fy


def forces(position, side):
    column, row = (position.astype(xp.int32) % side).T
    cell = column * side + row
    order = xp.argsort(cell)
    starts = xp.searchsorted(cell[order], xp.arange(side * side + 1, dtype=xp.int32))
    in_cell_order, force = xp.empty_like(position), xp.empty_like(position)
    repel.forall(len(position))(position[order], starts, side, in_cell_order)
    force[order] = in_cell_order
    return force


def main(count=20_000, side=128, steps=200):
    position = xp.random.default_rng(0).random((count, 2), xp.float32) * side
    velocity = xp.zeros_like(position)
    for _ in range(steps):
        velocity += STEP * (forces(position, side) - velocity)
        position = (position + STEP * velocity) % side
    return position.get()


if __name__ == "__main__":
    for steps in 0, 200:
        crowding = np.histogram2d(*main(steps=steps).T, bins=64)[0].std()
        print(f"after {steps} steps, the number in a patch varies by {crowding:.2f}")

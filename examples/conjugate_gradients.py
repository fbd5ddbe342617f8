"""Solve Poisson's equation on a square by conjugate gradients, written as for NumPy.

The host sees one number every few steps, to know when to stop, and then the solution.
"""

import numba_vulkan.numpy as xp


def stiffness(u):
    """The five-point Laplacian, negated, of a field whose border is zero. It is one kernel."""
    result = xp.zeros_like(u)
    result[1:-1, 1:-1] = 4 * u[1:-1, 1:-1] - u[2:, 1:-1] - u[:-2, 1:-1] - u[1:-1, 2:] - u[1:-1, :-2]
    return result


def solve(load, tolerance=1e-10):
    u, residual, direction = xp.zeros_like(load), load.copy(), load.copy()
    error = (residual * residual).sum()
    enough = tolerance**2 * float(error)
    for step in range(load.size):
        # Reading a value waits for the device, so do it on one step in eight.
        if step % 8 == 0 and float(error) <= enough:
            break
        pushed = stiffness(direction)
        length = error / (direction * pushed).sum()
        u += length * direction
        residual -= length * pushed
        error, before = (residual * residual).sum(), error
        direction = residual + error / before * direction
    return u


def main(cells=66):
    """The shape of a membrane under an even load."""
    load = xp.pad(xp.full((cells - 2, cells - 2), (cells - 1) ** -2.0), 1)
    return solve(load).get()


if __name__ == "__main__":
    print(f"the membrane sags by {main().max():.5f} at its centre; the exact figure is 0.07367")

"""Linear algebra, as in ``numpy.linalg`` and the array API standard."""

from numpy.linalg import LinAlgError

from numba_vulkan.numpy.linalg.borrowed import (
    eig,
    eigh,
    eigvals,
    eigvalsh,
    lstsq,
    matrix_rank,
    pinv,
    qr,
    svd,
    svdvals,
)
from numba_vulkan.numpy.linalg.norms import cond, matrix_norm, norm, vector_norm
from numba_vulkan.numpy.linalg.products import (
    cross,
    diagonal,
    matrix_power,
    multi_dot,
    outer,
    trace,
)
from numba_vulkan.numpy.linalg.solving import (
    cholesky,
    det,
    inv,
    slogdet,
    solve,
    tensorinv,
    tensorsolve,
)
from numba_vulkan.numpy.products import matmul, tensordot, vecdot
from numba_vulkan.numpy.shapes import matrix_transpose

__all__ = [
    "LinAlgError", "cholesky", "cond", "cross", "det", "diagonal", "eig", "eigh", "eigvals",
    "eigvalsh", "inv", "lstsq", "matmul", "matrix_norm", "matrix_power", "matrix_rank",
    "matrix_transpose", "multi_dot", "norm", "outer", "pinv", "qr", "slogdet", "solve", "svd",
    "svdvals", "tensordot", "tensorinv", "tensorsolve", "trace", "vecdot", "vector_norm",
]  # fmt: skip

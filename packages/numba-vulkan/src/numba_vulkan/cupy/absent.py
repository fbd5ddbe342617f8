"""Stand-ins for the names of CuPy that have no counterpart. They import, and raise when called."""

from __future__ import annotations

import functools
from typing import Any, NoReturn

_ON_HOST = (
    "Write it as a kernel with numba.cuda.jit, or compute it on the host from cupy.asnumpy(a) and "
    "bring the result back with cupy.asarray."
)
_SPARSE = (
    "Sparse matrices are absent. Use dense arrays, scipy.sparse on the host, or a kernel with "
    "numba.cuda.jit over the arrays data, indices and indptr."
)
_NVIDIA = "It belongs to NVIDIA's driver or libraries, and this device is driven by Vulkan."
_RAW = """\
CUDA C cannot run on Vulkan. Write the kernel in Python; it takes the same arrays and grid:

    from numba import cuda

    @cuda.jit
    def add(x, y, out):
        i = cuda.blockDim.x * cuda.blockIdx.x + cuda.threadIdx.x
        if i < out.size:
            out[i] = x[i] + y[i]

    add[blocks, threads](x, y, out)"""
_ELEMENTWISE = """\
CUDA C cannot run on Vulkan. An expression such as (x - y) ** 2 is one kernel already.
For anything else, write the operation in Python:

    import numba_vulkan as nv

    @nv.vectorize
    def squared_difference(x, y):
        return (x - y) ** 2

    z = squared_difference(x, y)"""
_REDUCTION = """CUDA C cannot run on Vulkan. Write it with arrays, and it fuses into one kernel:

    norms = cupy.sqrt((x * x).sum(axis=1))"""

#: What to do instead, by how the full name starts. The first that fits counts.
_REMEDIES = {
    "cupy.ElementwiseKernel": _ELEMENTWISE,
    "cupy.ReductionKernel": _REDUCTION,
    "cupy.Raw": _RAW,
    "cupy.cuda.compile": _RAW,
    "cupy.cuda.function": _RAW,
    "cupyx.jit": _RAW,
    "cupy.sparse": _SPARSE,
    "cupyx.scipy.sparse": _SPARSE,
    "cupyx.cusparse": _SPARSE,
    "cupy.cuda": _NVIDIA,
    "cupy_backends": _NVIDIA,
    "cupy.cublas": "Use the @ operator, or cupy.linalg.",
    "": _ON_HOST,
}


class Absent:
    """A class, so that programs can also name it in `isinstance`, annotations and subclasses."""

    _message: str

    def __new__(cls, *args: Any, **kwargs: Any) -> NoReturn:  # type: ignore[misc]
        raise NotImplementedError(cls._message)


def _is_not(value: object) -> bool:
    return False


@functools.cache
def stand_in(module: str, name: str) -> Any:
    full = f"{module}.{name}"
    remedy = next(text for start, text in _REMEDIES.items() if full.startswith(start))
    if remedy is _SPARSE and name.startswith(("issparse", "isspmatrix")):
        return _is_not
    if name.endswith(("Error", "Exception", "Warning")):  # Never raised, so never caught.
        return type(
            name, (Warning if name.endswith("g") else RuntimeError,), {"__module__": module}
        )
    message = f"numba-vulkan has no {full}. {remedy}"
    return type(name, (Absent,), {"__module__": module, "__doc__": message, "_message": message})

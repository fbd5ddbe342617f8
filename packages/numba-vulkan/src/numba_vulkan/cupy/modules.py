"""CuPy's public modules, and where the names of each come from."""

from __future__ import annotations

import functools
import importlib
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from numba_vulkan.cupy.absent import stand_in

#: Those that have a file in this package.
_WRITTEN = """
    cupy cupy.cuda cupy.cuda.cufft cupy.cuda.device cupy.cuda.memory cupy.cuda.nvtx
    cupy.cuda.runtime cupy.cuda.stream cupy.testing cupyx cupyx.profiler""".split()  # noqa: SIM905
#: Those that show the public names of another module, and which of NumPy's each is like.
_SHOWN = {
    "cupy.exceptions": ("numpy.exceptions", "numpy.exceptions"),
    "cupy.fft": ("numba_vulkan.numpy.fft", "numpy.fft"),
    "cupy.lib": ("numba_vulkan.numpy.lib", "numpy.lib"),
    "cupy.lib.stride_tricks": ("numba_vulkan.numpy.lib.stride_tricks", "numpy.lib.stride_tricks"),
    "cupy.linalg": ("numba_vulkan.numpy.linalg", "numpy.linalg"),
    "cupy.typing": ("numpy.typing", "numpy.typing"),
    "cupy.random": ("numba_vulkan.cupy.draws", None),
    "cupy.fft.config": ("numba_vulkan.cupy.plans", None),
    "cupy.cuda.pinned_memory": ("numba_vulkan.cupy.cuda.memory", None),
    "cupyx.scipy": ("numba_vulkan.cupy.cupyx.dispatching", None),
    "cupyx.scipy.fft": ("numba_vulkan.scipy.fft", None),
    "cupyx.scipy.linalg": ("numba_vulkan.scipy.linalg", None),
    "cupyx.scipy.ndimage": ("numba_vulkan.scipy.ndimage", None),
    "cupyx.scipy.signal": ("numba_vulkan.scipy.signal", None),
    "cupyx.scipy.special": ("numba_vulkan.scipy.special", None),
}
#: Those in which every name is absent.
_EMPTY = """
    cupy.cublas cupy.cuda.compiler cupy.cuda.cub cupy.cuda.cublas cupy.cuda.cudnn
    cupy.cuda.curand cupy.cuda.cusolver cupy.cuda.cusparse cupy.cuda.cutensor cupy.cuda.driver
    cupy.cuda.function cupy.cuda.graph cupy.cuda.memory_hook cupy.cuda.memory_hooks cupy.cuda.nccl
    cupy.cuda.nvrtc cupy.cuda.profiler cupy.cuda.texture cupy.cuda.thrust cupy.polynomial
    cupy.polynomial.polynomial cupy.polynomial.polyutils cupy.sparse cupy.sparse.linalg
    cupy_backends cupy_backends.cuda cupy_backends.cuda.api cupy_backends.cuda.api.driver
    cupy_backends.cuda.api.runtime cupy_backends.cuda.libs cupy_backends.cuda.libs.cublas
    cupy_backends.cuda.libs.cusolver cupy_backends.cuda.libs.cusparse cupyx.cudnn cupyx.cusolver
    cupyx.cusparse cupyx.cutensor cupyx.distributed cupyx.distributed.array cupyx.jit cupyx.lapack
    cupyx.linalg cupyx.linalg.sparse cupyx.optimizing cupyx.scipy.fftpack cupyx.scipy.interpolate
    cupyx.scipy.signal.windows cupyx.scipy.sparse cupyx.scipy.sparse.csgraph
    cupyx.scipy.sparse.linalg cupyx.scipy.spatial cupyx.scipy.spatial.distance cupyx.scipy.stats
    cupyx.signal cupyx.time""".split()  # noqa: SIM905
NAMES = frozenset({*_WRITTEN, *_SHOWN, *_EMPTY})
#: The absent names that modules otherwise like NumPy's have of their own.
_CUPYS_OWN = frozenset(
    f"cupy.{name}"
    for name in """
        ElementwiseKernel RawKernel RawModule ReductionKernel alltrue asfarray cumproduct
        disable_experimental_feature_warning fromDlpack in1d msort product round_ row_stack sometrue
        trapz who""".split()  # noqa: SIM905
)


@functools.cache
def module(name: str) -> ModuleType:
    """The module that stands for one of `NAMES`."""
    if name in _WRITTEN:
        inner = name.removeprefix("cupy") if name.partition(".")[0] == "cupy" else f".{name}"
        return importlib.import_module(f"numba_vulkan.cupy{inner}")
    made = ModuleType(name)
    source, like = (
        path and importlib.import_module(path) for path in _SHOWN.get(name, (None, None))
    )
    names = list(source.__all__) if source else []
    hooks = [each for each in dir(source) if each.startswith("__ua_")]
    vars(made).update(
        {each: getattr(source, each) for each in names + hooks if f"{name}.{each}" not in NAMES},
        __all__=names,
        __getattr__=missing_from(name, like or None),
        __path__=[],
        __spec__=ModuleSpec(name, None, is_package=True),
    )
    return made


def missing_from(parent: str, like: ModuleType | None = None) -> Callable[[str], Any]:
    """A module's ``__getattr__``, which gives its submodules and stand-ins for what it lacks.

    Programs probe for names. So where a module is `like` NumPy's, only its names are stood in for.
    """

    def find(name: str) -> Any:
        full = f"{parent}.{name}"
        if full in NAMES:
            return module(full)
        public = not name.startswith("_") and (
            like is None
            or full in _CUPYS_OWN
            or (name in like.__all__ and callable(getattr(like, name)))
        )
        if not public:
            raise AttributeError(f"module {parent!r} has no attribute {name!r}")
        return stand_in(parent, name)

    return find

"""Making ``numba.cuda`` and its submodules resolve to this package."""

from __future__ import annotations

import importlib
import importlib.util
import sys
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType

import numba
from numba.np.ufunc import GUVectorize, Vectorize

from numba_vulkan.cuda.vectorizers import CUDAGUFuncVectorize, CUDAVectorize

THEIRS, OURS = "numba.cuda", "numba_vulkan.cuda"
#: Submodules of numba.cuda whose names are all at the top of the package too.
FLATTENED = (".api", ".compiler", ".decorators", ".device_init", ".intrinsics", ".stubs")
#: The numba-cuda package has its own copies of these, where Numba's serve here.
VENDORED = (".core", ".core.config", ".core.errors")


class Redirect(MetaPathFinder, Loader):
    """Answers an import of ``numba.cuda.X`` with the very module ``numba_vulkan.cuda.X``."""

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if not name.startswith(THEIRS + "."):
            return None
        if importlib.util.find_spec(counterpart(name)) is None:
            return None
        return ModuleSpec(name, self)

    def exec_module(self, module: ModuleType) -> None:
        # An import returns whatever sys.modules holds once the loader is done.
        sys.modules[module.__name__] = importlib.import_module(counterpart(module.__name__))


def counterpart(name: str) -> str:
    submodule = name.removeprefix(THEIRS)
    if submodule in VENDORED:
        return "numba" + submodule
    return OURS if submodule in FLATTENED else OURS + submodule


REDIRECT = Redirect()


def install() -> None:
    """Make ``numba.cuda``, its submodules and ``target="cuda"`` mean Vulkan in this process.

    Call it before importing the code that uses them: a module that already holds the real
    ``numba.cuda`` keeps it. With ``NUMBA_ENABLE_CUDASIM=1``, Numba's simulator stays in place.
    """
    if numba.config.ENABLE_CUDASIM or REDIRECT in sys.meta_path:
        return
    for name in [name for name in sys.modules if name.startswith(THEIRS + ".")]:
        del sys.modules[name]
    # The finder of the numba-cuda package would recurse for ever on a name that we lack.
    others = [f for f in sys.meta_path if type(f).__module__ != "_numba_cuda_redirector"]
    sys.meta_path[:] = [REDIRECT, *others]
    sys.modules[THEIRS] = numba.cuda = sys.modules[OURS]
    for decorator, builder in (Vectorize, CUDAVectorize), (GUVectorize, CUDAGUFuncVectorize):
        decorator.target_registry.ondemand.pop("cuda", None)
        decorator.target_registry["cuda"] = builder

"""Whatever is listed here is promised to every later release."""

import importlib
import subprocess
import sys

import pytest

PUBLIC = {
    "nv_autotune": """
        Combination KernelAutotuner KernelGenerationError KernelInfos KernelStatistics
        OpenCLKernelAutotuner Result Space Trial TunableKernel TunedKernel TuningError
        TuningWarning autotune backends by_magnitude cache_folder forks tune""",
    "nv_autotune.backends": """
        FLUSH_BYTES MARKER Backend CupyBackend HostBackend Identity NumbaCudaBackend OpenCLBackend
        Tolerance TorchBackend register_backend""",
    "nv_autotune.forks": "autotune autotune_fork cost_of elaborate search",
}


@pytest.mark.parametrize("name", PUBLIC)
def test_the_public_names(name):
    module = importlib.import_module(name)
    assert module.__all__ == PUBLIC[name].split()
    assert all(getattr(module, public).__doc__ for public in module.__all__)


def test_no_gpu_library_is_imported():
    libraries = {"numba", "vulkan", "cupy", "torch", "pyopencl", "distributed", "numba_vulkan"}
    program = f"""
import sys
from nv_autotune import *
autotune(lambda: [("a", int)])(), tune(lambda x: x, dict(x=[1, 2]))
assert not {libraries} & sys.modules.keys()"""
    subprocess.run([sys.executable, "-c", program], check=True)

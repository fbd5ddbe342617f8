import shutil
import subprocess

import pytest

import nv_compiler


@pytest.fixture(autouse=True, scope="session")
def every_module_is_valid():
    """Passes each module that any test compiles through spirv-val."""
    if shutil.which("spirv-val") is None:
        yield
        return
    compile_llvm = nv_compiler.compile_llvm

    def compile_and_validate(*args, **kwargs):
        shader = compile_llvm(*args, **kwargs)
        command = ["spirv-val", "--target-env", "vulkan1.2", "-"]
        verdict = subprocess.run(command, input=shader.spirv, capture_output=True)
        assert verdict.returncode == 0, (verdict.stdout + verdict.stderr).decode()
        return shader

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(nv_compiler, "compile_llvm", compile_and_validate)
        yield


@pytest.fixture(scope="session")
def _small_device():
    from numba_vulkan.runtime import open_device

    none = frozenset()
    return open_device(
        int8=False,
        int16=False,
        int64=False,
        float16=False,
        float64=False,
        storage8=False,
        storage16=False,
        int64_atomics=False,
        shared_int64_atomics=False,
        float_atomic_add=none,
        shared_float_atomic_add=none,
    )


@pytest.fixture
def small_device(_small_device):
    """Makes current a device that has 32-bit types alone, and no float atomics."""
    with _small_device:
        yield _small_device

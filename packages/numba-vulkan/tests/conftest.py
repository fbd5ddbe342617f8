import shutil
import signal
import subprocess

import pytest

import numba_vulkan as nv


@pytest.fixture(autouse=True, scope="session")
def every_module_is_valid():
    """Runs spirv-val on modules compiled with no device. The runtime's plugin sees the others."""
    compile = nv.VulkanDispatcher.compile

    def compile_and_validate(*args, **kwargs):
        kernel = compile(*args, **kwargs)
        command = ["spirv-val", "--target-env", "vulkan1.2", "-"]
        verdict = subprocess.run(command, input=kernel.spirv, capture_output=True)
        assert verdict.returncode == 0, (verdict.stdout + verdict.stderr).decode()
        return kernel

    with pytest.MonkeyPatch.context() as patch:
        if shutil.which("spirv-val"):
            patch.setattr(nv.VulkanDispatcher, "compile", compile_and_validate)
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


@pytest.fixture(scope="session", autouse=True)
def ctrl_c_is_not_ignored():
    """A shell starts a background job with SIGINT ignored, and then no interrupt ever arrives."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session")
def least_device():
    """A GPU with no more than Vulkan promises."""
    from numba_vulkan.runtime import open_device

    limits = {"max_invocations": 128, "max_shared_bytes": 16384, "is_cpu": False}
    lacks = dict.fromkeys(("int8", "int16", "int64", "storage8", "storage16"), False)
    lacks |= {"int64_atomics": False, "shared_int64_atomics": False}
    return open_device(subgroup_operations=frozenset(), **limits, **lacks)


@pytest.fixture(scope="session")
def _as_a_gpu():
    from numba_vulkan.runtime import open_device

    return open_device(is_cpu=False)


@pytest.fixture(params=["own", "gpu"])
def with_both_sets_of_passes(request):
    """Runs a test again with the passes that a driver for processors, such as lavapipe, skips."""
    if request.param == "own":
        yield
    elif not nv.get_device().features.is_cpu:
        pytest.skip("the device's own passes are a GPU's")
    elif {"small_device", "least_device"} & set(request.fixturenames):
        pytest.skip("the test chooses its own device")
    else:
        with request.getfixturevalue("_as_a_gpu"):
            yield

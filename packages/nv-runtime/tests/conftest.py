import signal

import pytest

import nv_runtime as rt
from runtime_rig import AFFINE, PATHS, Census, glsl, intercepted


@pytest.fixture(autouse=True)
def no_cuda_context(monkeypatch):
    """These tests open hundreds of devices, and time nothing."""
    monkeypatch.setenv("NV_RUNTIME_HOLD_CLOCKS", "0")


@pytest.fixture(scope="module")
def device():
    with rt.open_device() as opened:
        yield opened


@pytest.fixture(scope="module", params=PATHS)
def any_path(request):
    """A device for each way in which a copy can travel."""
    with rt.open_device(mask=PATHS[request.param]) as opened:
        yield opened


@pytest.fixture(scope="module")
def affine(device):
    return device.pipeline(glsl(AFFINE))


@pytest.fixture
def census():
    """Counts the Vulkan calls of the devices that the test opens."""
    counter = Census()
    with intercepted(counter):
        yield counter


@pytest.fixture(scope="session", autouse=True)
def ctrl_c_is_not_ignored():
    """A shell starts a background job with SIGINT ignored, and then no interrupt ever arrives."""
    signal.signal(signal.SIGINT, signal.default_int_handler)

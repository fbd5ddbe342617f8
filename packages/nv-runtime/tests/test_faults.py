"""Each Vulkan call that can fail is made to, in each way, at each place that it is called from."""

import gc
import os
import sys
import time

import numpy as np
import pytest

import nv_runtime as rt
from nv_runtime.devices.discovery import _survey
from nv_runtime.vulkan import instance
from nv_runtime.vulkan.loader import VK, Functions, ffi
from runtime_rig import AFFINE, PATHS, SAXPY, Census, glsl, intercepted


def exercise(device):
    """Reaches every call of the runtime that returns a ``VkResult``."""
    stream, other = device.default_stream, device.stream(blocking=True)
    x, affine = device.to_buffer(np.ones(2000, np.uint32)), device.pipeline(glsl(AFFINE))
    recording = device.recording()
    recording.launch(affine, 1, affine.pack(x=x, a=2, b=1, n=2000))
    with other.timer() as timer:
        other.replay(recording)
    stream.launch(affine, (1, 1, 1), affine.pack(x=x, a=2, b=1, n=2000))
    assert set(x.read(np.uint32)) == {7} and timer.seconds > 0
    saxpy, y = device.pipeline(glsl(SAXPY), cache=b""), device.allocate(16, host=True)
    stream.launch(saxpy, 0, bytes(4), [y, y])
    device.recording().launch(saxpy, 1, bytes(4), [y, y])
    if device.features.host_import:
        stream.fill(device.pin(np.ones(10)))
    if device.features.external_memory:
        os.close(x.allocation.export_fd())
    device.trim()


class Saboteur(Census):
    """Notes where each call that can fail comes from, and fails the first from `target`."""

    def __init__(self, target=None, result=0):
        super().__init__()
        self.target, self.result, self.places, self.struck = target, result, set(), False

    def __call__(self, name, function, *arguments):
        if ffi.typeof(function).result.cname == "enum VkResult" and name != "vkDeviceWaitIdle":
            frame = sys._getframe(1)
            while frame.f_code.co_name in ("call", "create"):
                frame = frame.f_back
            place = (name, frame.f_code.co_name, frame.f_lineno, frame.f_back.f_code.co_name)
            self.places.add(place)
            if place == self.target and not self.struck:
                self.struck = True
                return self.result
        return super().__call__(name, function, *arguments)


MASK = {**PATHS["flushed"], "timestamps": True, "queues": 1}


@pytest.fixture(scope="module")
def places():
    with intercepted(saboteur := Saboteur()), rt.open_device(mask=MASK) as device:
        exercise(device)
    return sorted(saboteur.places)


def test_the_exercise_reaches_the_calls(places):
    names = {place[0].removeprefix("vk") for place in places}
    assert names >= {
        *("CreateDevice", "CreateBuffer", "AllocateMemory", "BindBufferMemory", "MapMemory"),
        *("FlushMappedMemoryRanges", "InvalidateMappedMemoryRanges", "CreateSemaphore"),
        *("CreateCommandPool", "AllocateCommandBuffers", "BeginCommandBuffer", "EndCommandBuffer"),
        *("QueueSubmit", "GetSemaphoreCounterValue", "CreateQueryPool", "GetQueryPoolResults"),
        *("CreateShaderModule", "CreatePipelineLayout", "CreateComputePipelines"),
        *("CreateDescriptorSetLayout", "CreateDescriptorPool", "AllocateDescriptorSets"),
        *("CreatePipelineCache", "GetPipelineCacheData"),
    }


@pytest.mark.parametrize("result", ["OUT_OF_DEVICE_MEMORY", "DEVICE_LOST"])
def test_a_failed_call_gives_a_clear_error_and_no_leak(places, result):
    struck = 0
    for place in places:
        saboteur, device, error = Saboteur(place, getattr(VK, f"ERROR_{result}")), None, None
        with intercepted(saboteur):
            try:
                exercise(device := rt.open_device(mask=MASK))
            except rt.VulkanError as caught:
                error = (type(caught), str(caught))
        saboteur.target = None
        struck += saboteur.struck
        if error is None:
            # The pool tries again when it meets a lack of memory.
            assert not saboteur.struck or result != "DEVICE_LOST", place
        elif result == "DEVICE_LOST":
            assert error[0] is rt.DeviceLostError, place
            assert "boundscheck" in error[1] and "watchdog" in error[1]
        elif place[1] == "submit":
            assert error[0] is rt.DeviceLostError and "queued work was lost" in error[1], place
        else:
            assert error[0] is rt.OutOfMemoryError, place
        if device is not None:
            check_aftermath(device, lost=error is not None and error[0] is rt.DeviceLostError)
        assert saboteur.leaks() == {}, place
    # Which of the waits has anything to wait for differs from run to run.
    assert struck > 0.7 * len(places)


def check_aftermath(device, lost):
    if lost:
        for attempt in (device.synchronize, lambda: device.allocate(1)):
            with pytest.raises(rt.DeviceLostError):
                attempt()
    else:
        assert device.to_buffer(b"still works").read().tobytes() == b"still works"
        device.trim()
        if any(pool.used for pool in device._memory.pools):
            gc.collect()
            device.trim()
        assert [pool.reserved for pool in device._memory.pools] == [0, 0, 0]
    device.close()


def test_a_failure_in_the_background_is_raised_by_the_next_call():
    def lose(name, function, *arguments):
        return VK.ERROR_DEVICE_LOST if name == "vkQueueSubmit" else function(*arguments)

    with intercepted(lose), rt.open_device() as device:
        device.default_stream._timeline.deadline = time.perf_counter() + 0.05
        with pytest.raises(rt.DeviceLostError, match="lost in a submission"):
            device.default_stream.fill(device.allocate(4))
            while True:
                device.memory_info()


def test_a_semaphore_released_by_a_lost_device_is_not_taken_for_success():
    def release(name, function, *arguments):
        result = function(*arguments)
        if name == "vkGetSemaphoreCounterValue":
            arguments[2][0] = 2**64 - 1
        return result

    with intercepted(release), rt.open_device() as device:
        device.default_stream.fill(device.allocate(4))
        with pytest.raises(rt.DeviceLostError):
            device.synchronize()


@pytest.mark.parametrize(
    "name",
    [
        "vkEnumerateInstanceExtensionProperties",
        "vkCreateInstance",
        "vkEnumeratePhysicalDevices",
        "vkEnumerateDeviceExtensionProperties",
    ],
)
def test_a_failure_while_listing_devices_is_raised(monkeypatch, name):
    shared, call = instance.get_instance(), Functions.call

    def fail(self, called, *arguments):
        if called == name:
            monkeypatch.setattr(self, name, lambda *arguments: VK.ERROR_OUT_OF_HOST_MEMORY)
        call(self, called, *arguments)

    monkeypatch.setattr(Functions, "call", fail)
    with pytest.raises(rt.OutOfMemoryError, match=name):
        _survey.__wrapped__(instance.Instance() if "Instance" in name else shared)

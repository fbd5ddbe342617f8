"""Where a watchdog resets the device, no submission holds much work of unknown length."""

import dataclasses

import numpy as np
import pytest

import nv_runtime as rt
from nv_runtime.vulkan import pacing
from runtime_rig import AFFINE, glsl, intercepted


@pytest.fixture
def watched(monkeypatch):
    """A device that is taken to have a watchdog, and the launches in each of its submissions."""
    batches = [0]

    def count(name, call, *arguments):
        if name == "vkQueueSubmit":
            batches.append(0)
        batches[-1] += name in ("vkCmdDispatch", "vkCmdExecuteCommands")
        return call(*arguments)

    # However loaded the machine is, work that has been seen to end counts as quick.
    monkeypatch.setattr(pacing, "QUICK", 600)
    monkeypatch.setattr(pacing, "SLOW", 600)
    info = rt.find_device()
    with intercepted(count):
        device = rt.Device(info, dataclasses.replace(info.features, has_watchdog=True))
    with device:
        yield device, batches


def add_ones(device, commands, times, groups=1):
    affine, x = device.pipeline(glsl(AFFINE)), device.to_buffer(np.zeros(4, np.uint32))
    block = affine.pack(x=x, a=1, b=1, n=4)
    return x, lambda: [commands.launch(affine, (groups, 1, 1), block) for _ in range(times)]


def test_launches_share_a_batch_only_once_they_are_known_to_be_quick(watched, monkeypatch):
    device, batches = watched
    stream = device.default_stream
    x, launch = add_ones(device, stream, 120)
    with monkeypatch.context() as slow, stream.timer():  # A timer would hold all in one batch.
        slow.setattr(pacing, "QUICK", -1)
        launch()
        stream.synchronize()
    assert max(batches) == 1
    launch()
    stream.synchronize()
    with stream.timer():
        launch()
    assert max(batches) == pacing.MOST_IN_A_BATCH
    assert x.read(np.uint32).tolist() == [360] * 4


def test_a_replay_is_cut_in_the_same_way(watched, monkeypatch):
    device, batches = watched
    x, launch = add_ones(device, recording := device.recording(), 120)
    launch()
    batches[:] = [0]
    with monkeypatch.context() as slow:
        slow.setattr(pacing, "QUICK", -1)
        device.default_stream.replay(recording)
        device.synchronize()
    assert max(batches) == 1
    for _ in range(2):
        device.default_stream.replay(recording)
        device.synchronize()
    assert max(batches) == pacing.MOST_IN_A_BATCH
    assert x.read(np.uint32).tolist() == [360] * 4


def test_a_larger_grid_and_work_that_turns_slow_go_alone_again(monkeypatch):
    now = [0.0]
    monkeypatch.setattr(pacing, "perf_counter", lambda: now[0])
    pace, work = pacing.Pace(), pacing.Workload()
    assert pace.fills_batch(work, 10)
    pace.submitted(1)
    pace.observe(1)
    assert [pace.fills_batch(work, size) for size in (10, 11)] == [False, True]
    pace.submitted(2)
    now[0] += 2 * pacing.SLOW
    pace.observe(1)
    assert pace.fills_batch(work, 1)

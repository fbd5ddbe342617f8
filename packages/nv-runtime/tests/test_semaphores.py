"""Waiting for whoever else signals a semaphore, and holding work back."""

import os
import time

import pytest

import nv_runtime as rt
from nv_runtime.queues import timeline


def test_only_later_work_waits_for_a_value(device):
    stream, semaphore = device.stream(), device.semaphore()
    before, after = (device.allocate(4, host=True) for _ in range(2))
    after.host[:] = 0
    stream.fill(before, 1)
    earlier = stream.event()
    stream.wait_for_value(semaphore, 3)
    stream.wait_for_value(semaphore, 1)
    stream.fill(after, 2)
    stream.flush()
    earlier.synchronize()
    semaphore.signal(2)
    time.sleep(0.05)
    assert (before.host[0], after.host[0]) == (1, 0)
    semaphore.signal(3)
    assert stream.read(after) == bytes([2] * 4)
    with rt.open_device() as other, pytest.raises(rt.ArgumentError, match="of this device"):
        stream.wait_for_value(other.semaphore(), 1)


def test_a_value_that_a_semaphore_cannot_take_is_refused_and_the_stream_goes_on(device):
    stream, semaphore, buffer = device.stream(), device.semaphore(), device.allocate(4)
    for value in (-1, 2**64):
        with pytest.raises(rt.ArgumentError, match="counts from 0"):
            stream.wait_for_value(semaphore, value)
    semaphore.signal(2)
    with pytest.raises(rt.ArgumentError, match="must raise the semaphore from 2"):
        semaphore.signal(2)
    stream.fill(buffer, 5)
    assert stream.read(buffer) == bytes([5] * 4)


def test_a_batch_is_one_submission(census):
    with rt.open_device() as device:
        stream, buffer = device.default_stream, device.allocate(4)
        with stream.batch():
            for value in range(3):
                stream.fill(buffer, value)
                time.sleep(0.003)
        assert census.calls["vkQueueSubmit"] == 1


def test_a_semaphore_is_exported_where_the_feature_says_so(device):
    if device.features.external_semaphores:
        os.close(device.semaphore().export_fd())
    mask = {"external_semaphores": False}
    with rt.open_device(mask=mask) as without, pytest.raises(rt.FeatureError, match="export"):
        without.semaphore().export_fd()


def test_a_loop_of_brief_spells_submits_once_for_each_wait(census, monkeypatch):
    monkeypatch.setattr(timeline, "BRIEF_SPELL", 60.0)
    with rt.open_device(mask={"unified_memory": False}) as device:
        stream, buffer, counts = device.default_stream, device.allocate(4), []
        for value in range(timeline.BRIEF_SPELLS + 2):
            if value == timeline.BRIEF_SPELLS + 1:
                monkeypatch.setattr(timeline, "BRIEF_SPELL", 0.0)
            before = census.calls.get("vkQueueSubmit", 0)
            with device._context.lock:  # That keeps the flusher from submitting.
                stream.fill(buffer, value)
                assert stream.read(buffer) == bytes([value] * 4)
            counts.append(census.calls["vkQueueSubmit"] - before)
    assert counts == [2] * timeline.BRIEF_SPELLS + [1, 2]

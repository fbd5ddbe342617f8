"""Where a watchdog resets the device, no submission holds much work of unknown length."""

import dataclasses
import struct
from types import SimpleNamespace

import numpy as np
import pytest

import nv_runtime as rt
from nv_runtime.queues import commands, timeline
from nv_runtime.vulkan import encoder, pacing
from runtime_rig import AFFINE, SAXPY, Gate, glsl, intercepted

FULL = pacing.MOST_IN_A_BATCH


@pytest.fixture
def clock(monkeypatch):
    """The time that pacing goes by. It stands still, so work takes as long as a test says."""
    clock = SimpleNamespace(now=0.0)
    for module in (pacing, timeline, commands):
        monkeypatch.setattr(module, "perf_counter", lambda: clock.now)
    monkeypatch.setattr(timeline, "SPIN_SECONDS", 0.0)
    return clock


class Watched:
    """A device that is taken to have a watchdog, and the commands in each of its submissions."""

    def __init__(self, has_watchdog=True):
        self._batches, self.moved = [0], []
        info = rt.find_device()
        features = dataclasses.replace(info.features, has_watchdog=has_watchdog)
        with intercepted(self._count):
            self.device = rt.Device(info, features)
        self.stream = self.device.default_stream
        self.affine = self.device.pipeline(glsl(AFFINE))
        self.x = self.device.to_buffer(np.zeros(4, np.uint32))

    def _count(self, name, call, *arguments):
        if name == "vkQueueSubmit":
            self._batches.append(0)
        elif name in ("vkCmdCopyBuffer", "vkCmdFillBuffer"):
            self.moved.append(arguments[4].size if "Copy" in name else arguments[3])
        counted = "Dispatch", "ExecuteCommands", "CopyBuffer", "FillBuffer"
        self._batches[-1] += name.removeprefix("vkCmd") in counted
        return call(*arguments)

    def add(self, times=1, groups=1, n=4, into=None):
        block = self.affine.pack(x=self.x, a=1, b=1, n=n)
        for _ in range(times):
            (into or self.stream).launch(self.affine, (groups, 1, 1), block)

    def batches(self, work):
        """How `work` is cut, where the device ends none of it meanwhile and nothing else cuts."""
        self._batches[:] = [0]
        with Gate(self.stream), self.stream.batch():
            work()
        self.stream.synchronize()
        return [count for count in self._batches if count]


@pytest.fixture
def watched(clock):
    watched = Watched()
    with watched.device:
        yield watched


def test_launches_share_a_batch_only_once_they_are_known_to_be_quick(watched):
    assert watched.batches(lambda: watched.add(40)) == [1] * 40
    assert watched.batches(lambda: watched.add(40)) == [FULL, FULL, 40 - 2 * FULL]
    assert watched.x.read(np.uint32).tolist() == [80] * 4


def test_a_replay_is_cut_in_the_same_way(watched):
    watched.add(40, into=(recording := watched.device.recording()))
    assert max(watched.batches(lambda: watched.stream.replay(recording))) == 1
    assert max(watched.batches(lambda: watched.stream.replay(recording))) == FULL
    assert watched.x.read(np.uint32).tolist() == [80] * 4


def test_a_warm_up_says_nothing_of_larger_arguments_or_grids(watched):
    watched.batches(lambda: watched.add(n=2))
    assert watched.batches(lambda: watched.add(3, n=3)) == [3]
    assert watched.batches(lambda: watched.add(3, n=4)) == [1] * 3
    assert watched.batches(lambda: watched.add(3, n=2, groups=2)) == [1] * 3


def test_nor_of_larger_bound_buffers(watched):
    saxpy = watched.device.pipeline(glsl(SAXPY))

    def twice(size):
        buffers = [watched.device.to_buffer(np.zeros(size, np.float32)) for _ in "xy"]
        launch = lambda: watched.stream.launch(saxpy, 1, saxpy.pack(a=1), buffers)  # noqa: E731
        watched.stream.synchronize()
        return watched.batches(lambda: (launch(), launch()))

    assert [twice(4), twice(4), twice(64)] == [[1, 1], [2], [1, 1]]


@pytest.mark.parametrize(("seconds", "together"), [(0.03, 4), (0.075, 2), (0.6, 1)])
@pytest.mark.parametrize("waits", [True, False])
def test_work_that_turns_slow_shares_less_even_if_it_ended_unseen(
    watched, clock, seconds, together, waits
):
    watched.batches(watched.add)
    with Gate(watched.stream):
        watched.add()
        watched.stream.flush()
        clock.now += seconds
    if waits:
        watched.stream.synchronize()
    else:
        watched.device._context.vk.vkDeviceWaitIdle(watched.device._context.handle)
    assert watched.batches(lambda: watched.add(4)) == [together] * (4 // together)


def test_work_that_is_still_running_counts_as_slow_already(clock):
    pace, cost = pacing.Pace(), pacing.Cost(0.0)
    pace.fills_batch(cost)
    pace.submitted(1)
    clock.now += 1
    pace.observe(0, clock.now)
    assert pace.fills_batch(cost)


def test_a_batch_is_not_charged_for_the_time_that_it_was_seen_to_queue(clock):
    pace, first, second = pacing.Pace(), pacing.Cost(), pacing.Cost()
    for ticket, costs in enumerate([[first], [second, second]], 1):
        for cost in costs:
            pace.fills_batch(cost)
        pace.submitted(ticket)
    for clock.now, completed in [(5.0, 0), (6.0, 1), (7.0, 2)]:
        pace.observe(completed, clock.now)
    assert (first.seconds, second.seconds) == (6, (7 - 5) / 2)


def test_the_host_stays_within_its_lead_of_the_device(watched, monkeypatch):
    line, leads = watched.stream._timeline, []
    monkeypatch.setattr(timeline, "MAX_BATCHES", 8)
    # The flusher would be armed in a real burst, and is the condition of a launch's short cut.
    monkeypatch.setattr(watched.device._context.flusher, "armed", True)
    with Gate(watched.stream) as gate:
        wait = line.wait
        monkeypatch.setattr(line, "wait", lambda ticket: (gate.open(), wait(ticket)))
        for _ in range(30):
            watched.add()
            leads.append(line.submitted - line.completed)
    assert max(leads) == 8


def test_the_host_is_not_held_back_from_the_signal_that_the_device_waits_for(watched, monkeypatch):
    line, semaphore, waits = watched.stream._timeline, watched.device.semaphore(), []
    monkeypatch.setattr(timeline, "MAX_BATCHES", 8)
    watched.stream.wait_for_value(semaphore, 2)
    with monkeypatch.context() as patch:
        patch.setattr(line, "wait", waits.append)
        semaphore.signal(1)
        watched.add(30)
        semaphore.signal(2)
    assert watched.x.read(np.uint32).tolist() == [30] * 4
    assert not waits and not line._awaits_host()


def test_a_large_unsigned_argument_is_unlike_a_small_one():
    workload = pacing.Workload()
    assert workload.cost(struct.pack("I", 1)) is not workload.cost(struct.pack("I", 2**32 - 1))


@pytest.mark.parametrize("recorded", [False, True])
def test_large_copies_and_fills_are_cut(watched, monkeypatch, recorded):
    monkeypatch.setattr(encoder, "PIECE_BYTES", 256)
    monkeypatch.setattr(encoder, "SLOWEST_BYTES_A_SECOND", 256 / pacing.BUDGET)
    device, data = watched.device, np.random.default_rng(0).integers(0, 256, 1000, np.uint8)
    source, target = device.to_buffer(data), device.allocate(1700)
    into = device.recording() if recorded else watched.stream

    def work():
        into.fill(target, b"abcd", nbytes=768)
        into.copy(target, source, 997, dst_offset=703, src_offset=3)

    device.synchronize()
    watched.moved.clear()
    if recorded:
        work()
    batches = watched.batches((lambda: watched.stream.replay(into)) if recorded else work)
    assert watched.moved == [256] * 6 + [229] and batches[:6] == [1] * 6
    assert target.read(np.uint8).tobytes() == (b"abcd" * 192)[:703] + data[3:].tobytes()


def test_pinned_transfers_are_cut(watched, monkeypatch):
    monkeypatch.setattr(encoder, "PIECE_BYTES", 256)
    there, back = (watched.device.allocate(600, host=True).host for _ in range(2))
    there[:] = np.arange(600) % 251
    watched.moved.clear()
    watched.stream.upload(buffer := watched.device.allocate(600), there)
    watched.stream.download(buffer, back)
    assert watched.moved == [256, 256, 88] * 2 and back.tolist() == there.tolist()


def test_nothing_is_cut_without_a_watchdog(monkeypatch):
    monkeypatch.setattr(encoder, "PIECE_BYTES", 4)
    free = Watched(has_watchdog=False)
    with free.device:
        free.stream.synchronize()
        assert free.batches(lambda: (free.add(40), free.stream.fill(free.x))) == [41]


def test_the_kinds_that_are_remembered_are_bounded():
    workload = pacing.Workload()
    for bits in np.ndindex(12, 12, 12):
        workload.cost(struct.pack("3i", *(1 << n for n in bits)), 1)
    assert 0 < len(workload._costs) <= pacing._MOST_KINDS

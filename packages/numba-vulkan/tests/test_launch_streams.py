"""Streams, events, pinned memory, recordings and tracing."""

import asyncio
import gc
import queue

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import numba_vulkan as nv
from launch_kernels import add, increment, store_positive
from numba_vulkan import cuda, tracing
from numba_vulkan.runtime import open_device

N = 1 << 14


@pytest.fixture(scope="module", params=[True, False], ids=["native", "staged"])
def opened(request):
    """Lavapipe's memory is the host's, so half the tests hide that."""
    device = open_device(unified_memory=request.param)
    yield device
    device.close()


@pytest.fixture
def device(opened):
    with opened:
        yield opened


def zeros(n=N):
    return nv.to_device(np.zeros(n, np.int32))


@pytest.mark.parametrize("key", [np.s_[:], np.s_[::2]], ids=repr)
def test_host_arrays_on_streams(device, key):
    first, second, a = nv.stream(), nv.stream(), np.zeros(N, np.int32)
    for stream in (first, first, second, first):
        increment.forall(N, stream=stream)(a[key])
    add.forall(N, stream=first)(a[key][:1], a[key][1:2])
    first.synchronize()
    expected = np.zeros(N, np.int32)
    expected[key] = 4
    expected[key][1] = 8
    assert_array_equal(a, expected)


def test_a_launch_on_a_stream_leaves_the_gaps_to_the_host(device):
    stream, a = nv.stream(), np.ones(12, np.int32)
    add.forall(4, stream=stream)(a[::3], a[::3])
    add.forall(4, stream=stream)(a[::3], a[1::3])
    a[2::3] = 7
    stream.synchronize()
    assert a.tolist() == [2, 3, 7] * 4


@pytest.mark.filterwarnings("ignore:Host array used")
def test_the_drop_in_fills_pageable_arrays_before_it_returns(device):
    a = np.zeros(N, np.int32)
    cuda.jit(increment.py_func)[N // 64, 64, cuda.stream()](a)
    assert (a == 1).all()


def test_the_default_stream_is_ordered_with_the_others(device):
    a, streams = zeros(), [nv.stream(), 0, nv.stream(), 0]
    for stream in streams * 10:
        increment[N // 64, 64, stream](a)
    increment[N // 64, 64, streams[0]](a)
    assert (a.copy_to_host() == 41).all()


def test_events_order_streams_and_time_them(device):
    a, total, first, second = zeros(), zeros(), nv.stream(), nv.stream()
    start, done = nv.event(), nv.event()
    assert done.query()
    with pytest.raises(ValueError, match="must be recorded"):
        start.elapsed_time(done)
    start.record(first)
    for _ in range(20):
        increment.forall(N, stream=first)(a)
    done.record(first)
    done.wait(second)
    add.forall(N, stream=second)(a, total)
    assert (total.copy_to_host(stream=second) == 20).all()
    assert done.query() and second.query()
    assert start.elapsed_time(done) > 0


def test_callbacks_run_in_order_after_the_work(device):
    stream, a, heard = nv.stream(), nv.mapped_array(1, np.int32), queue.Queue()
    a[0] = 0
    for step in range(1, 6):
        increment[1, 1, stream](a)
        stream.add_callback(lambda s, status, arg: heard.put((s, status, arg, a[0] >= arg)), step)
    assert [heard.get(timeout=60) for _ in range(5)] == [(stream, 0, n, True) for n in range(1, 6)]


def test_awaiting_a_stream_gives_it_or_its_error(device):
    async def finish(value):
        store_positive[1, 1, stream](out, value)
        return await stream.async_done()

    stream, out = nv.stream(), zeros(1)
    assert asyncio.run(finish(1)) is stream
    with pytest.raises(ValueError, match="negative"):
        asyncio.run(finish(-1))


def test_copies_through_pinned_arrays(device):
    stream, host = nv.stream(), nv.pinned_array((2, N), np.int32)
    host[0] = np.arange(N)
    a = nv.to_device(host[0], stream)
    increment.forall(N, stream=stream)(a)
    a.copy_to_host(host[1])
    stream.synchronize()
    assert_array_equal(host[1], np.arange(N) + 1)


def keep_busy(stream):
    """Queue enough that the host gets ahead of the stream."""
    ballast = nv.device_array(16 << 20, np.uint8)
    for _ in range(8):
        ballast.fill(1, stream)


@pytest.mark.parametrize(
    ("part", "dtype"),
    [(slice(1), "i4"), (slice(None, None, -2), "i4"), (slice(None), "f8"), (slice(None), "i4")],
    ids=["one element", "strided", "converted", "whole"],
)
@pytest.mark.parametrize("mapped", [False, True])
def test_a_copy_from_pinned_memory_follows_the_work_that_writes_it(device, part, dtype, mapped):
    stream = nv.stream()
    host = (nv.mapped_array if mapped else nv.pinned_array)(N, np.int32)
    host[:] = 0
    launch, out = increment.forall(N, stream=stream), nv.device_array(len(host[part]), dtype)
    for count in (1, 2):  # The first round compiles, which gives the device time to catch up.
        keep_busy(stream)
        launch(host)
        out.setitem(..., host[part], stream)
        assert set(out.copy_to_host()) == {count}


def test_launches_on_parts_of_a_pinned_array_keep_their_order(device):
    stream, host = nv.stream(), nv.pinned_array(N, np.int32)
    host[:] = 0
    for part in [host, host[::2], host, host[:1]] * 3:
        keep_busy(stream)
        increment.forall(N, stream=stream)(part)
    stream.synchronize()
    assert host[:4].tolist() == [12, 6, 9, 6]


def test_the_last_copy_to_a_pinned_array_wins(device):
    stream, host = nv.stream(), nv.pinned_array(N, np.int32)
    first, last = (nv.to_device(np.full(n, n, np.int32)) for n in (N // 2, N))
    first.copy_to_host(host[::2], stream)
    last.copy_to_host(host, stream)
    stream.synchronize()
    assert set(host) == {N}


def test_kernels_work_on_mapped_arrays_in_place(device):
    a, seen = cuda.managed_array((4, 6), np.int32, order="F"), []
    a[...] = 0
    with tracing.listening(seen.append):
        increment.forall(4)(a[:, 3])
    nv.synchronize()
    assert [activity.kind for activity in seen] == ["launch"]
    assert a.sum(axis=0).tolist() == [0, 0, 0, 4, 0, 0]
    assert type(a + 1) is np.ndarray and type(a.max()) is np.int32
    elsewhere = a[:, 3].copy()
    elsewhere *= 2
    increment.forall(4)(elsewhere)
    assert elsewhere.tolist() == [3] * 4


def test_mapping_the_callers_own_arrays(device):
    if not device.raw.features.host_import:
        pytest.skip("the driver cannot use the host's memory in place")
    a, b = np.arange(N, dtype=np.int32), np.ones(N, np.int32)
    with cuda.mapped(a, b) as (x, out):
        add.forall(N)(x, out)
    with cuda.pinned(b):
        assert_array_equal(nv.to_device(b).copy_to_host(), a + 1)


def test_replay(device):
    ones, a, total = nv.to_device(np.ones(N, np.int32)), zeros(), zeros()
    history = nv.device_array(N // 2, np.int32)
    with nv.record() as steps:
        a[:] = 0
        a[::2] = 2
        add.forall(N)(ones, a)
        add.forall(N)(a, total)
        history[...] = total[::2]
    assert not total.copy_to_host().any()
    del a
    gc.collect()
    bystander = zeros()
    steps.replay()
    ones[:] = 10
    steps.replay(nv.stream())
    assert total.copy_to_host().tolist() == [15, 11] * (N // 2)
    assert (history.copy_to_host() == 15).all() and not bystander.copy_to_host().any()


def test_a_replayed_kernel_raises_at_the_next_wait():
    out = zeros(1)
    with nv.record() as steps:
        store_positive[1, 1](out, -1)
    nv.synchronize()
    for _ in range(2):
        steps.replay()
        with pytest.raises(ValueError, match="negative"):
            nv.synchronize()


@pytest.mark.parametrize(
    "action",
    [
        lambda a: increment.forall(1)(np.zeros(1, np.int32)),
        lambda a: a.copy_to_host(),
        lambda a: a.copy_to_device(np.arange(N, dtype=np.int32)),
        lambda a: nv.synchronize(),
        lambda a: nv.event().record(),
        lambda a: nv.record().__enter__(),
    ],
)
def test_a_recording_refuses_what_it_cannot_replay(action):
    a = zeros()
    with pytest.raises(RuntimeError, match="while recording"), nv.record() as steps:
        action(a)
    with pytest.raises(RuntimeError, match="cut short"):
        steps.replay()
    increment.forall(N)(a)
    assert a[0] == 1


def test_a_listener_sees_even_the_fastest_launches():
    a, seen = zeros(), []
    for _ in range(3):
        increment.forall(N)(a)
    with tracing.listening(seen.append, timed=True):
        increment.forall(N)(a)
        a.copy().copy_to_host()
    increment.forall(N)(a)
    assert [(activity.name, activity.nbytes, activity.groups) for activity in seen] == [
        ("increment", 0, (N // 64, 1, 1)),
        ("copy", 4 * N, None),
        ("download", 4 * N, None),
    ]
    assert seen[0].seconds > 0

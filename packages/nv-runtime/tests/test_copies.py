import itertools

import numpy as np
import pytest

import nv_runtime as rt
from nv_runtime.memory import hostcopy
from nv_runtime.queues import commands, reads, transfers
from runtime_rig import PATHS, Gate, intercepted


def noise(size, seed=0):
    return np.random.default_rng(seed).integers(0, 256, size, np.uint8)


@pytest.mark.parametrize("size", [0, 1, 4, 4096, 4099, (9 << 20) + 5])
def test_a_round_trip_at_an_offset_keeps_its_neighbours(any_path, size):
    stream, data = any_path.default_stream, noise(size)
    for offset in (3, 8):
        buffer = any_path.allocate(size + 16)
        stream.fill(buffer, 7)
        source = data.copy()
        stream.upload(buffer, source, offset)
        source[:] = 0
        expected = np.full(size + 16, 7, np.uint8)
        expected[offset : offset + size] = data
        assert np.array_equal(buffer.read(), expected)
        stream.download(buffer, source, offset)
        assert np.array_equal(source, data)


def test_any_contiguous_memory_can_be_copied(device):
    stream, buffer = device.default_stream, device.allocate(48)
    records = np.array([(1, 2.5), (3, 4.5)], "i1,f8")
    fortran = np.asfortranarray(np.arange(6.0).reshape(2, 3))
    for array in (records, fortran, np.array(5.0), np.array(["2020-01-01"], "M8[D]")):
        out = np.zeros_like(array)
        stream.upload(buffer, array)
        stream.download(buffer, out)
        assert np.array_equal(out, array)
    stream.upload(buffer, b"spam")
    stream.download(buffer, out := bytearray(4))
    assert out == b"spam"
    assert device.to_buffer(fortran[:, ::-1]).read(float).tolist() == [2, 1, 0, 5, 4, 3]


@pytest.mark.parametrize(
    ("out", "message"),
    [
        ([1, 2], "not list"),
        (np.zeros(4)[::2], "not contiguous"),
        (np.zeros(1, object), "Python objects"),
        (b"1234", "read-only"),
        (np.zeros(5), "40 bytes at offset 0 do not lie in a buffer of 32"),
    ],
)
def test_unfit_memory_is_refused(device, out, message):
    with pytest.raises(rt.ArgumentError, match=message):
        device.default_stream.download(device.allocate(32), out)


def test_staging_is_bounded_and_threads_share_each_chunk(monkeypatch):
    for name, value in {
        "SMALLEST_CHUNK": 1 << 18,
        "LARGEST_CHUNK": 1 << 19,
        "WINDOW": 3 << 19,
    }.items():
        monkeypatch.setattr(transfers, name, value)
    monkeypatch.setattr(hostcopy, "SHARE", 150_000)
    monkeypatch.setattr(transfers, "AHEAD", 1 << 20)
    data = noise((24 << 20) + 77)
    with rt.open_device(mask=PATHS["staged"]) as device:
        buffer, out = device.to_buffer(data), np.zeros_like(data)
        device.default_stream.download(buffer, out, wait=False)
        device.synchronize()
        assert np.array_equal(out, data)
        assert device._memory.staging.reserved == 2 << 20


@pytest.mark.parametrize("how", ["stream", "device", "event", "query", "default", "close"])
def test_an_asynchronous_download_has_arrived_after_any_wait(how):
    with rt.open_device(mask=PATHS["staged"]) as device:
        stream, data = device.stream(blocking=True), noise(5000)
        buffer, out, seen = device.to_buffer(data), np.zeros_like(data), []
        with Gate(stream):
            stream.download(buffer, out, wait=False, then=lambda: seen.append(out.copy()))
            event = stream.event()
            stream.fill(buffer)
            assert not event.query() and not stream.query() and not seen
        while how == "query" and not event.query():
            pass
        waited = {
            "stream": stream,
            "device": device,
            "event": event,
            "default": device.default_stream,
        }
        if how in waited:
            waited[how].synchronize()
        elif how == "close":
            device.close()
        assert len(seen) == 1 and np.array_equal(seen[0], data)


def test_an_upload_sees_an_earlier_download_into_its_source(any_path):
    stream, data = any_path.default_stream, noise(10_000)
    first, second = any_path.to_buffer(data), any_path.allocate(data.size)
    for relay in (np.zeros_like(data), any_path.allocate(data.size, host=True).host):
        stream.fill(second)
        stream.download(first, relay, wait=False)
        stream.upload(second, relay)
        relay[:] = 0
        assert np.array_equal(second.read(), data)


def test_host_buffers_are_copied_with_no_staging_and_no_wait():
    with rt.open_device(mask=PATHS["staged"]) as device:
        stream, buffer = device.default_stream, device.allocate(9000)
        source, target = (device.allocate(9000, host=True).host for _ in range(2))
        with Gate(stream):
            stream.upload(buffer, source, borrow=True)
            stream.download(buffer, target, wait=False)
            source[:] = noise(9000)
        stream.synchronize()
        assert np.array_equal(target, noise(9000))
        assert device._memory.staging.reserved == 0


def test_a_host_buffer_can_be_copied_onto_itself(any_path):
    stream, buffer = any_path.default_stream, any_path.allocate(8000, host=True)
    buffer.host[:] = expected = noise(8000)
    stream.upload(buffer, buffer.host[:7000], 5)
    stream.download(buffer, buffer.host[:7000], 9)
    expected[5:7005] = expected[:7000]
    expected[:7000] = expected[9:7009]
    assert np.array_equal(buffer.read(), expected)


@pytest.mark.parametrize(("to", "start"), [(0, 3), (3, 0), (0, 0), (500, 0), (0, 499)])
def test_overlapping_copies_move_like_memmove(device, monkeypatch, to, start):
    monkeypatch.setattr(commands, "_BOUNCE_BYTES", 128)
    expected = noise(1000)
    buffer = device.to_buffer(expected)
    device.default_stream.copy(buffer, buffer, 500, to, start)
    expected[to : to + 500] = expected[start : start + 500]
    assert np.array_equal(buffer.read(), expected)


def test_small_reads_see_each_write_and_stay_within_their_buffer():
    with rt.open_device(mask={"unified_memory": False}) as device:
        stream, expected = device.default_stream, noise(700)
        whole = device.to_buffer(expected)
        for turn, start in enumerate([0, 1, 250, 255, 256, 300, 301, 692, 3, 3]):
            assert stream.read(whole, start, 8) == expected[start : start + 8].tobytes()
            submitted = stream._timeline.submitted
            assert stream.read(whole.view(start + 1, 3), 0, 2) == bytes(expected[start + 1 :][:2])
            assert stream._timeline.submitted == submitted
            if turn % 2:
                stream.fill(whole, turn, start, 5)
                expected[start : start + 5] = turn


def test_a_small_read_returns_before_its_signal_only_with_all_its_bytes(monkeypatch):
    awaited = [0]

    def last_signal_is_late(name, call, *args):
        result = call(*args)
        if name == "vkWaitSemaphores":
            awaited[0] = args[1].pValues[0]
        elif name == "vkGetSemaphoreCounterValue":
            args[2][0] = min(args[2][0], max(awaited[0], timeline.submitted - 1))
        return result

    with intercepted(last_signal_is_late), rt.open_device(mask=PATHS["staged"]) as device:
        stream, timeline = device.default_stream, device.default_stream._timeline
        buffers = [device.allocate(32) for _ in range(reads._MOST_ERRANDS + 3)]
        for turn, buffer in enumerate(buffers[:1] * 20 + buffers):
            data, ambiguous = bytearray([turn] * 32), turn % 5 == 3
            data[turn % 32] = reads._VACANT if ambiguous else 0
            monkeypatch.setattr(reads, "_WATCH_SECONDS", 1e-3 if ambiguous else 60)
            stream.upload(buffer, data)
            assert stream.read(buffer) == data == stream.read(buffer)
            assert (awaited[0] == timeline.ticket) == ambiguous
            assert turn % 2 or stream.query()


def test_fills_of_every_alignment(device):
    stream, buffer = device.default_stream, device.allocate(20)
    for pattern, offset, size in itertools.product((b"a", b"ab", b"abcd"), range(5), range(11)):
        stream.fill(buffer, ord("."))
        stream.fill(buffer, pattern, offset, size)
        assert buffer.read().tobytes() == (b"." * offset + (pattern * 11)[:size]).ljust(20, b".")
    for bad in (256, -1, b"abc", 1.0):
        with pytest.raises(rt.ArgumentError, match="a pattern is"):
            stream.fill(buffer, bad)

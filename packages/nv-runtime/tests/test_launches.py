import struct
import time

import numpy as np
import pytest

import nv_runtime as rt
from nv_runtime.spirv.loop_check import with_loop_check
from nv_runtime.vulkan.diagnostics import inspect_module
from runtime_rig import AFFINE, BY_ADDRESS, SAXPY, Gate, glsl, intercepted

#: Sums the 200 words that follow a pointer, of which only 28 fit in 128 bytes of push constants.
SPILLED = (
    BY_ADDRESS
    + """
layout(push_constant) uniform Arguments { Words total; uint first[28]; Words rest; };
void main() {
    for (uint i = 0; i < 28; i++) total.at[0] += first[i] * i;
    for (uint i = 28; i < 200; i++) total.at[0] += rest.at[i - 28] * i;
}
"""
)


def after(steps, start=1):
    for a, b in steps:
        start = (a * start + b) % 2**32
    return start


def ones(device, count=64):
    return device.to_buffer(np.ones(count, np.uint32))


def test_launches_run_in_order_and_share_submissions(census):
    with rt.open_device() as device:
        affine, x, stream = device.pipeline(glsl(AFFINE)), ones(device), device.default_stream
        steps = [(2 * i + 3, i) for i in range(2000)]
        for block in [affine.pack(x=x, a=a, b=b, n=64) for a, b in steps]:
            stream.launch(affine, (2, 1, 1), block)
        assert x.read(np.uint32).tolist() == [after(steps)] * 64
        assert census.calls["vkQueueSubmit"] < len(steps) * 0.9


def test_launches_start_without_a_later_call(device, affine, monkeypatch):
    monkeypatch.setattr("nv_runtime.queues.timeline.FIRST_WINDOW", 0.02)
    buffer = device.allocate(4, host=True)
    word, block = buffer.host.view(np.uint32), affine.pack(x=buffer, a=1, b=1, n=1)
    for _ in range(3):
        device.synchronize()
        word[0] = 0
        for _ in range(5):
            device.default_stream.launch(affine, (1, 1, 1), block)
        give_up = time.monotonic() + 60
        while word[0] < 5 and time.monotonic() < give_up:
            time.sleep(0.005)
        assert word[0] == 5


def test_repeated_arguments_are_right_whatever_came_between(device, affine):
    x, stream, recording = ones(device), device.default_stream, device.recording()
    same, different = (affine.pack(x=x, a=a, b=1, n=64) for a in (3, 5))
    twin = device.pipeline(glsl(AFFINE), argument_bytes=24)
    recording.launch(affine, (1, 1, 1), different)
    with stream.timer():
        for between in (
            lambda: stream.launch(affine, (1, 1, 1), different),
            lambda: stream.launch(affine, 1, different),
            lambda: stream.launch(twin, (1, 1, 1), different + bytes(4)),
            lambda: stream.replay(recording),
        ):
            stream.launch(affine, (1, 1, 1), same)
            between()
            stream.launch(affine, (1, 1, 1), same)
            stream.launch(affine, (1, 1, 1), same)
            stream.flush()
    assert set(x.read(np.uint32)) == {after([(3, 1), (5, 1), (3, 1), (3, 1)] * 4)}


def test_every_form_of_groups_and_arguments(device, affine):
    x, stream = ones(device), device.default_stream
    block = affine.pack(x=x, a=1, b=1, n=64)
    for groups in (1, (2,), [1, 1], np.array([3, 1, 1]), (np.int64(1), 1, 1), 0, (4, 0, 1)):
        stream.launch(affine, groups, block)
    for arguments in (bytearray(block), np.frombuffer(block, np.uint32)):
        stream.launch(affine, (1, 1, 1), arguments)
    assert x.read(np.uint32).tolist() == [8] * 64


@pytest.mark.parametrize("groups", [(), (1, 1, 1, 1), -1, (1, -1, 1), (1.0, 1, 1), "abc", None])
def test_bad_groups_are_refused(device, affine, groups):
    with pytest.raises(rt.ArgumentError, match="groups must be one to three counts"):
        device.default_stream.launch(affine, groups, bytes(20))


def test_bad_launches_are_refused(device, affine):
    launch, limit = device.default_stream.launch, device.features.max_groups[1]
    with pytest.raises(rt.LimitError, match=f"{limit + 1:,} groups along y; .* allows {limit:,}"):
        launch(affine, (1, limit + 1, 1), bytes(20))
    with pytest.raises(rt.ArgumentError, match="takes 20 bytes of arguments; got 16"):
        launch(affine, (1, 1, 1), bytes(16))
    with pytest.raises(rt.ArgumentError, match="must be bytes, not str"):
        launch(affine, (1, 1, 1), "a" * 20)
    with pytest.raises(rt.ArgumentError, match="expected a Pipeline"):
        launch(glsl(AFFINE), (1, 1, 1), bytes(20))
    with pytest.raises(rt.ArgumentError, match=r"binds 0 buffers \(\); got 1"):
        launch(affine, (1, 1, 1), bytes(20), [ones(device)])


@pytest.mark.parametrize("mask", [{"max_push_constant_bytes": 128}, None], ids=["small", "as is"])
def test_arguments_spill_past_the_modules_push_constants(mask):
    with rt.open_device(mask=mask) as device:
        pipeline = device.pipeline(glsl(SPILLED), argument_bytes=8 + 800 + 1)
        total, recording = device.to_buffer(bytes(4)), device.recording()
        values = np.random.default_rng(0).integers(0, 100, (20, 200), np.uint32)
        for index, row in enumerate(values):
            block = struct.pack("Q", total.address) + row.tobytes() + b"\0"
            (recording if index % 2 else device.default_stream).launch(pipeline, 1, block)
        device.default_stream.replay(recording)
        assert total.read(np.uint32)[0] == (values * np.arange(200)).sum()
        with pytest.raises(rt.LimitError, match=r"70,000 bytes of arguments; .* allows 65,536"):
            device.pipeline(glsl(SPILLED), argument_bytes=70_000)
        with pytest.raises(rt.ArgumentError, match="declares 128 bytes"):
            device.pipeline(glsl(SPILLED), argument_bytes=64)


@pytest.mark.parametrize("link", ["event", "stream", "blocking"])
def test_streams_take_turns(device, affine, link):
    x = ones(device, 4096)
    streams = [device.default_stream, device.stream(blocking=link == "blocking")]
    steps = [(2 * i + 3, i) for i in range(31)]
    with Gate(streams[0]):
        for turn, (a, b) in enumerate(steps):
            stream, other = streams[turn % 2], streams[1 - turn % 2]
            if link != "blocking":
                stream.wait_for(other.event() if link == "event" else other)
            stream.launch(affine, (4, 1, 1), affine.pack(x=x, a=a, b=b, n=4096))
        assert not streams[1].query()
    assert set(x.read(np.uint32)) == {after(steps)}
    assert streams[1].query()


def test_a_stream_passes_a_stalled_one_where_there_are_two_queues():
    with rt.open_device() as device:
        if device.features.queues < 2:
            pytest.skip("the device has one queue")
        affine, x, free = device.pipeline(glsl(AFFINE)), ones(device), device.stream()
        device.synchronize()
        with Gate(device.default_stream):
            device.default_stream.flush()
            free.launch(affine, 1, affine.pack(x=x, a=2, b=3, n=64))
            free.download(x, out := np.zeros(64, np.uint32))
            assert out.tolist() == [5] * 64 and not device.default_stream.query()


def test_dropped_streams_are_reused(census):
    with rt.open_device() as device:
        x = ones(device)
        for _ in range(200):
            stream = device.stream()
            stream.fill(x)
            stream.event(timing=True).synchronize()
        assert census.alive["Semaphore"] <= 3 and census.alive.get("QueryPool", 0) <= 1


def test_timers_and_events_measure_on_one_clock(any_path):
    stream, affine = any_path.default_stream, any_path.pipeline(glsl(AFFINE))
    x, began = ones(any_path, 100_000), time.perf_counter()
    first = stream.event(timing=True)
    with stream.timer() as timer:
        stream.launch(affine, 64, affine.pack(x=x, a=3, b=1, n=100_000))
        with pytest.raises(rt.ArgumentError, match="only after"):
            _ = timer.seconds
    last = stream.event(timing=True)
    assert 0 < timer.seconds <= last.seconds_since(first) <= time.perf_counter() - began
    assert first.seconds_since(last) == -last.seconds_since(first)
    with pytest.raises(rt.ArgumentError, match="timing=True"):
        stream.event().seconds_since(first)


def test_a_timestamp_counter_may_wrap(device, monkeypatch):
    adapter = device._context.adapter
    monkeypatch.setattr(adapter, "timestamp_bits", 36)
    monkeypatch.setattr(adapter.properties, "timestampPeriod", 50.0)
    assert device._stamps.seconds(2**36 - 5, 15) == pytest.approx(1e-6)


def test_a_recording_replays_on_any_stream_and_keeps_what_it_needs(device):
    affine, saxpy = device.pipeline(glsl(AFFINE)), device.pipeline(glsl(SAXPY))
    x, inner, recording = ones(device), device.allocate(256), device.recording()
    y = device.to_buffer(np.zeros(8, np.float32))
    recording.copy(inner, x)
    recording.launch(affine, (1, 1, 1), affine.pack(x=inner, a=3, b=1, n=64))
    recording.launch(affine, (1, 1, 1), affine.pack(x=inner, a=5, b=2, n=64))
    recording.fill(inner, 0, 1, 2)
    recording.copy(x, inner, 252, 4, 4)
    recording.launch(saxpy, 1, saxpy.pack(a=2), [device.to_buffer(np.ones(8, np.float32)), y])
    assert x.read(np.uint32).tolist() == [1] * 64
    del inner, saxpy
    for stream in (device.default_stream, device.stream(blocking=True)) * 2:
        stream.launch(affine, (1, 1, 1), affine.pack(x=x, a=1, b=1, n=64))
        stream.replay(recording)
        stream.launch(affine, (1, 1, 1), affine.pack(x=x, a=1, b=1, n=64))
        device.default_stream.fill(device.allocate(256), 9)
    with pytest.raises(rt.ArgumentError, match="can take no more"):
        recording.launch(affine, (1, 1, 1), bytes(20))
    del recording
    assert x.read(np.uint32).tolist() == [9] + [after([(1, 1), (3, 1), (5, 2), (1, 1)] * 4)] * 63
    assert y.read(np.float32).tolist() == [8] * 8


def test_two_devices_work_side_by_side_and_keep_their_objects_apart(device, affine):
    with rt.open_device() as other:
        mine, theirs, stream = ones(device), ones(other), other.default_stream
        for attempt in (
            lambda: stream.launch(affine, (1, 1, 1), bytes(20)),
            lambda: stream.copy(theirs, mine),
            lambda: stream.upload(mine, b"x"),
            lambda: stream.replay(device.recording()),
            lambda: affine.pack(x=theirs, a=1, b=1, n=1),
        ):
            with pytest.raises(rt.ArgumentError, match="belongs to another device"):
                attempt()
        device.default_stream.launch(affine, 1, affine.pack(x=mine, a=2, b=0, n=64))
        stream.wait_for(device.default_stream)
        assert device.default_stream.query()
        assert (mine.read(np.uint32)[0], theirs.read(np.uint32)[0]) == (2, 1)


def test_subgroups_have_the_size_asked_for(device):
    source = """
        #extension GL_KHR_shader_subgroup_basic : require
        layout(local_size_x = 128) in;
        layout(binding = 0) buffer Out { uint sizes[]; };
        void main() { sizes[0] = gl_SubgroupSize; sizes[1] = gl_NumSubgroups; }
    """
    for size in (None, *device.features.subgroup_sizes):
        device.pipeline(glsl(source), subgroup_size=size).run(1, out := np.zeros(2, np.uint32))
        size = size or device.features.subgroup_size
        assert out.tolist() == [size, 128 // size]
    with pytest.raises(rt.FeatureError, match="not 256"):
        device.pipeline(glsl(source), subgroup_size=256)


def test_the_driver_is_fed_only_its_own_cache_data(device, affine):
    fed = []

    def watch(name, function, *arguments):
        if name == "vkCreatePipelineCache":
            fed.append(arguments[1].initialDataSize > 0)
        return function(*arguments)

    assert affine.cache_data is None
    data, foreign = (device.pipeline(glsl(s), cache=b"").cache_data for s in (AFFINE, SAXPY))
    with intercepted(watch), rt.open_device() as other:
        cached, x = other.pipeline(glsl(AFFINE), cache=data), ones(other)
        other.default_stream.launch(cached, 1, cached.pack(x=x, a=2, b=3, n=64))
        assert cached.cache_data == data and set(x.read(np.uint32)) == {5}
        for unfit in (foreign, data[:-1], data[:-1] + bytes([data[-1] ^ 1]), bytes(100)):
            assert other.pipeline(glsl(AFFINE), cache=unfit).cache_data != unfit
    assert fed == [True, False, False, False, False]


LONG_LOOP = """
layout(binding = 0) buffer State { uint goal; uint rounds; };
uint logarithm() {
    uint n = 0;
    for (uint power = 1; power != goal; power *= 3) n++;
    return n;
}
void main() {
    if (goal == 0) return;
    rounds = logarithm();
}
"""


@pytest.mark.parametrize("target", ["vulkan1.0", "vulkan1.2"])
def test_a_long_loop_gives_its_count_or_an_error(device, target):
    pipeline = device.pipeline(glsl(LONG_LOOP, target))
    for rounds in (300_000, 60_000):
        state = np.uint32([pow(3, rounds, 2**32), 0])
        try:
            pipeline.run(1, state)
        except rt.LimitError as error:
            assert device.features.caps_loops and rounds > 65_535 and "loop cap" in str(error)
        else:
            assert state[1] == rounds


@pytest.mark.parametrize("target", ["vulkan1.0", "vulkan1.2", "vulkan1.3"])
def test_a_module_with_the_loop_check_is_valid(target):
    for source in (LONG_LOOP, AFFINE):
        checked = with_loop_check(glsl(source, target), "main", 2**40)
        inspect_module(checked, (1, 3))
        assert (
            rt.read_module(checked).entry_points
            == rt.read_module(glsl(source, target)).entry_points
        )

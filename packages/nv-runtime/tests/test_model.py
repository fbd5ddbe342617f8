"""Random sequences of the runtime's operations, against a model in NumPy."""

import functools
import random
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, rule, run_state_machine_as_test

import nv_runtime as rt
from runtime_rig import AFFINE, PATHS, glsl


class Model:
    """Buffers beside the arrays that they should equal.

    Each operation takes a random generator. Work moves between streams only through
    `switch_stream`, so the model can run every operation at once.
    """

    def __init__(self, device, affine):
        self.device, self.affine = device, affine
        self.streams = [device.stream()]
        self.stream = self.streams[0]
        self.pairs = []
        #: (array, expected) for downloads that may not have arrived, and events with their count.
        self.promised = []
        self.events = []

    def pick(self, rng):
        if not self.pairs:
            self.allocate(rng)
        return rng.choice(self.pairs)

    def part(self, rng, size=None):
        buffer, array = self.pick(rng)
        size = rng.randint(0, array.size) if size is None else min(size, array.size)
        start = rng.randint(0, array.size - size)
        return buffer.view(start, size), array[start : start + size]

    def allocate(self, rng):
        array = np.frombuffer(rng.randbytes(rng.choice((0, 5, 256, 3000, 70_000))), np.uint8).copy()
        buffer = self.device.allocate(array.size, host=rng.random() < 0.3)
        self.stream.upload(buffer, array)
        self.pairs.append((buffer, array))

    def view(self, rng):
        self.pairs.append(self.part(rng))

    def drop(self, rng):
        if self.pairs:
            self.pairs.pop(rng.randrange(len(self.pairs)))

    def free(self, rng):
        buffer, _ = self.pick(rng)
        self.pairs = [pair for pair in self.pairs if pair[0]._claim is not buffer._claim]
        buffer.free()

    def upload(self, rng):
        buffer, array = self.part(rng)
        array[:] = np.frombuffer(rng.randbytes(array.size), np.uint8)
        self.stream.upload(buffer, array)

    def download(self, rng):
        buffer, array = self.part(rng)
        pinned = rng.random() < 0.3
        out = self.device.allocate(array.size, host=True).host if pinned else np.empty_like(array)
        self.stream.download(buffer, out, wait=False)
        self.promised.append((out, array.copy()))

    def copy(self, rng):
        source, values = self.part(rng)
        target, array = self.part(rng, values.size)
        self.stream.copy(target, source, array.size)
        array[:] = values[: array.size]

    def fill(self, rng):
        buffer, array = self.part(rng)
        pattern = rng.randbytes(rng.choice((1, 2, 4)))
        self.stream.fill(buffer, pattern)
        array[:] = np.resize(np.frombuffer(pattern, np.uint8), array.size)

    def launch(self, rng, commands=None, times=1):
        buffer, array = self.part(rng)
        skip = min(-buffer.address % 4, array.size)
        words = array[skip : skip + (array.size - skip) // 4 * 4].view(np.uint32)
        a, b = rng.getrandbits(32) | 1, rng.getrandbits(32)
        block = self.affine.pack(x=buffer.address + skip, a=a, b=b, n=words.size)
        (commands or self.stream).launch(self.affine, (rng.randint(1, 4), 1, 1), block)
        for _ in range(times):
            words[:] = words * np.uint32(a) + np.uint32(b)

    def replay(self, rng):
        recording = self.device.recording()
        self.launch(rng, recording, times=2)
        self.stream.replay(recording)
        self.stream.replay(recording)

    def switch_stream(self, rng):
        if rng.random() < 0.4:
            self.streams = [*self.streams[-2:], self.device.stream(blocking=rng.random() < 0.5)]
        previous, self.stream = self.stream, rng.choice(self.streams)
        self.stream.wait_for(previous if rng.random() < 0.5 else previous.event())

    def event(self, rng):
        self.events.append((self.stream.event(timing=rng.random() < 0.5), len(self.promised)))

    def wait_for_event(self, rng):
        if self.events:
            event, count = rng.choice(self.events)
            event.synchronize()
            assert event.query()
            assert all(np.array_equal(*pair) for pair in self.promised[:count])

    def trim(self, rng):
        self.device.trim()

    def check(self, rng):
        for buffer, array in self.pairs:
            self.stream.download(buffer, out := np.empty_like(array))
            assert np.array_equal(out, array)
        self.stream.synchronize()
        assert all(np.array_equal(*pair) for pair in self.promised)
        self.promised, self.events = [], []


OPERATIONS = (
    *(Model.allocate, Model.view, Model.drop, Model.free, Model.upload, Model.download),
    *(Model.copy, Model.fill, Model.launch, Model.replay, Model.switch_stream, Model.event),
    *(Model.wait_for_event, Model.trim, Model.check),
)


class Machine(RuleBasedStateMachine):
    def __init__(self, device, affine):
        super().__init__()
        self.model = Model(device, affine)

    @rule(operation=st.sampled_from(OPERATIONS), seed=st.integers(0, 2**16))
    def step(self, operation, seed):
        operation(self.model, random.Random(seed))

    def teardown(self):
        self.model.check(None)


def assert_all_memory_is_back(device):
    device.trim()
    scratch = sum(line._scratch.size for line in device._context.timelines if line._scratch)
    assert [pool.used for pool in device._memory.pools] == [scratch, 0, 0]


def test_one_thread(any_path):
    machine = functools.partial(Machine, any_path, any_path.pipeline(glsl(AFFINE)))
    options = settings(
        max_examples=25,
        stateful_step_count=50,
        derandomize=True,
        database=None,
        deadline=None,
        suppress_health_check=list(HealthCheck),
    )
    run_state_machine_as_test(machine, settings=options)


@pytest.mark.parametrize("path", ["native", "flushed"])
def test_eight_threads_on_one_device(path):
    def work(seed):
        rng, model = random.Random(seed), Model(device, affine)
        # One stream that all threads share, among those of their own.
        model.streams.append(device.default_stream)
        for _ in range(250):
            rng.choice(OPERATIONS)(model, rng)
        model.check(rng)

    with rt.open_device(mask=PATHS[path]) as device, ThreadPoolExecutor(8) as threads:
        affine = device.pipeline(glsl(AFFINE))
        list(threads.map(work, range(8)))
        assert_all_memory_is_back(device)

"""The logic of sharing arrays with CUDA, against a stand-in whose memory is the host's."""

import contextlib
import ctypes
import functools
import sys
import threading
from types import ModuleType, SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import numba_vulkan as nv
import numba_vulkan.numpy as xp
import nv_runtime
from cuda_stand_in import ORDINAL, installed, theirs
from launch_kernels import add, increment, running_sum, store
from numba_vulkan import cuda
from numba_vulkan.arrays.interop import exporting, libcuda, visits
from numba_vulkan.launch import launcher


@pytest.fixture
def install():
    with contextlib.ExitStack() as held:
        yield lambda maps: held.enter_context(installed(nv.get_device(), maps))


@pytest.fixture(params=[True, False], ids=["within the card", "through the host"])
def card(request, install):
    return install(request.param)


def test_only_written_arguments_go_back(card):
    x, out = np.arange(5, dtype=np.int32), np.zeros(10, np.int32)
    card.later(lambda: x.fill(2))
    add.forall(5)(theirs(x), theirs(out[::-2]))
    assert out.tolist() == [0, 2] * 5
    assert card.copied == x.nbytes + 2 * 36


def test_a_launch_waits_for_each_of_their_streams(card):
    x, out = np.zeros(5, np.int32), np.zeros(5, np.int32)
    add.forall(5)(theirs(x), theirs(out))
    card.later(lambda: x.fill(2), stream=7)
    add.forall(5)(theirs(x), theirs(out))
    assert out.tolist() == [2] * 5
    card.later(lambda: out.fill(9), stream=8)
    store[1, 1](cuda.Out(theirs(out[:1])), 3)
    assert out.tolist() == [3, 9, 9, 9, 9]


def test_small_arrays_take_the_short_way_once_the_kernel_is_known(install, monkeypatch):
    card, rng = install(maps=True), np.random.default_rng(0)
    memory = np.zeros(60, np.int32)
    cases = [(0, 8), (8, 0), (3, 4), (20, 41), (5, 5)]
    for first, second in cases:
        running_sum[1, 1](theirs(memory[first:][:8]), theirs(memory[second:][:8]))
    monkeypatch.setattr(launcher, "Staging", None)
    for first, second in cases:
        expected = rng.integers(9, size=60, dtype=np.int32)
        card.later(functools.partial(np.copyto, memory, expected.copy()), stream=7)
        running_sum[1, 1](theirs(memory[first:][:8]), theirs(memory[second:][:8]))
        running_sum.py_func(expected[first:][:8], expected[second:][:8])
        assert memory.tolist() == expected.tolist()


def test_the_first_launch_takes_the_short_way_and_kinds_may_alternate(install):
    card, twice = install(maps=True), nv.jit(increment.py_func).forall(4)
    arrays = [np.zeros(4, np.int32), np.zeros(4, np.float32)]
    for array in arrays * 2:
        twice(theirs(array))
    assert [array.tolist() for array in arrays] == [[2] * 4] * 2
    assert not card.mapped
    with pytest.raises(TypeError, match=r"argument 'out'.* not a list"):
        add.forall(4)(theirs(arrays[0]), [0])


def test_any_number_of_bytes_goes_back(install):
    install(maps=True)
    memory = np.zeros(12, np.uint8)
    for count in (1, 1, 2, 3, 7):
        increment.forall(count)(theirs(memory[1 : count + 1]))
    assert memory.tolist() == [0, 5, 3, 2, 1, 1, 1, 1, 0, 0, 0, 0]


@nv.jit
def tally(a):
    nv.atomic.add(a, 0, 1)


def test_only_a_brief_kernel_works_on_the_hosts_memory(install, monkeypatch):
    install(maps=True)
    copies, copy, a = [], nv_runtime.Stream.copy, np.zeros(4, np.int32)
    monkeypatch.setattr(nv_runtime.Stream, "copy", lambda *args: copies.append(copy(*args)))
    for launch, args, expected in [
        (increment.forall(4), [a], 0),
        (increment.forall(2000), [a], 2),
        (tally[1, 1], [a], 2),
        (running_sum[1, 1], [a[:1], a[1:2]], 2),
    ]:
        launch(*map(theirs, args))
        copies.clear()
        launch(*map(theirs, args))
        assert len(copies) == expected
    assert a.tolist() == [6, 16, 4, 4]


def test_the_checker_takes_their_arrays_to_be_written(monkeypatch):
    monkeypatch.setenv("NUMBA_VULKAN_CHECK", "1")
    memory = np.zeros(4, np.int32)
    with nv.runtime.open_device() as device, installed(device):
        for _ in range(2):
            increment.forall(4)(theirs(memory))
    device.close()
    assert memory.tolist() == [2] * 4


def test_launches_that_only_read_their_arrays_each_get_their_own_copy(install):
    install(maps=True)
    total, x = nv.to_device(np.zeros(5, np.int32)), np.zeros(5, np.int32)
    add.forall(5)(theirs(x), total)
    gate = total.device.raw.semaphore()
    total.device.default_stream.raw.wait_for_value(gate, 1)
    threading.Timer(0.2, gate.signal, [1]).start()
    for x[:] in range(20):
        add.forall(5)(theirs(x), total)
    large = np.ones(visits.SHUTTLE_BYTES, np.int32)
    add.forall(5)(theirs(large), total)
    assert total.copy_to_host().tolist() == [191] * 5


def test_their_overlapping_views_alias(card):
    a = np.ones(9, np.int32)
    running_sum[1, 1](cuda.as_cuda_array(theirs(a[:-1])), theirs(a[1:]))
    assert a.tolist() == list(range(1, 10))


def test_as_cuda_array_behaves_as_a_view(card):
    a, expected = np.zeros((4, 6), np.int32), np.zeros((4, 6), np.int32)
    view = cuda.as_cuda_array(theirs(a))
    for _ in range(3):
        increment.forall(4)(view[:, 2])
        a[1] += 10
        expected[:, 2] += 1
        expected[1] += 10
    for array in (view, expected):
        array[0] = 7
        array[1:] = array[:-1]
    assert_array_equal(a, expected)
    assert_array_equal(view.copy_to_host(), expected)
    assert_array_equal((view + view).copy_to_host(), 2 * expected)
    assert view[1:].__cuda_array_interface__["data"][0] == a[1:].ctypes.data


def test_their_read_only_arrays_and_globals_are_refused(card):
    frozen = cuda.as_cuda_array(theirs(np.frombuffer(bytes(8), np.int32)))
    with pytest.raises(ValueError, match="read-only"):
        frozen[0] = 1

    @nv.jit
    def peek(out):
        out[0] = frozen[0]

    with pytest.raises(TypeError, match="global array that belongs to a CUDA library"):
        peek[1, 1](np.zeros(1, np.int32))


def test_our_arrays_are_shared_in_order(install):
    card, ours = install(maps=True), nv.to_device(np.zeros(1 << 12, np.int32))[5:]
    for _ in range(3):
        increment.forall(len(ours))(ours)
    seen = np.asarray(SimpleNamespace(__array_interface__=ours.__cuda_array_interface__))
    assert (seen == 3).all()
    for _ in range(4):
        card.later(lambda: np.multiply(seen, 2, out=seen))
        increment.forall(len(ours))(ours)
    assert (seen == 63).all() and card.copied == 0
    card.later(lambda: seen.fill(1))
    assert ours[-1] == 1
    assert cuda.as_cuda_array(theirs(seen[2:])).address == ours[2:].address
    with pytest.raises(RuntimeError, match="while recording"), nv.record():
        increment.forall(1)(ours)


def test_memory_that_cuda_cannot_map_is_not_offered(install):
    install(maps=False)
    ours = nv.device_array(3)
    assert not hasattr(ours, "__cuda_array_interface__")
    with pytest.raises(BufferError, match="copy_to_host"):
        ours.__dlpack__()


def test_without_cuda_its_arrays_are_refused(monkeypatch):
    monkeypatch.setattr(libcuda, "is_present", lambda: False)
    with pytest.raises(TypeError, match=r"argument 'a' .* driver cannot be loaded"):
        increment.forall(1)(theirs(np.zeros(1, np.int32)))


def opened(capsule, versioned):
    """The flags, if it has any, and then the address, device type, device and rank."""
    pointer_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    name = b"dltensor_versioned" if versioned else b"dltensor"
    start = pointer_of(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, name)
    layout = np.dtype("u8," * versioned + "u8,i4,i4,i4")
    return np.frombuffer(ctypes.string_at(start + 24 * versioned, layout.itemsize), layout).item()


def frozen_view(ours):
    interface = ours.__cuda_array_interface__
    return cuda.from_cuda_array_interface(interface | {"data": (interface["data"][0], True)}, ours)


def test_a_dlpack_capsule_names_the_card_in_the_version_asked_for(install):
    install(maps=True)
    ours = nv.device_array((4, 6), np.float32)[1:, ::2]
    head = ours.__cuda_array_interface__["data"][0], 2, ORDINAL, 2
    assert opened(ours.__dlpack__(stream=1), False) == head
    assert opened(ours.__dlpack__(max_version=(0, 8)), False) == head
    assert opened(ours.__dlpack__(max_version=(1, 0)), True) == (0, *head)
    assert ours.__dlpack_device__() == (2, ORDINAL)


def test_a_dlpack_capsule_says_what_is_a_copy_or_read_only(install):
    install(maps=True)
    ours, read_only, copied = nv.to_device(np.arange(4.0)), 1, 2
    for array, options, flags in [
        (ours, {"copy": True}, copied),
        (ours, {"dl_device": (1, 0)}, copied),
        (frozen_view(ours), {}, read_only),
        (frozen_view(ours), {"copy": True}, copied),
    ]:
        assert opened(array.__dlpack__(max_version=(1, 1), **options), True)[0] == flags
    with pytest.raises(BufferError, match="readonly"):
        frozen_view(ours).__dlpack__()


@pytest.mark.parametrize("broadcast", [False, True])
def test_a_read_only_array_of_the_library_is_exported_as_one(install, broadcast):
    install(maps=True)
    base = xp.asarray(np.arange(4.0))
    if broadcast:
        frozen = xp.broadcast_to(base, (3, 4))
    else:
        frozen = base.view()
        frozen.flags.writeable = False
    deferred = base + 1
    flags, address, *_ = opened(frozen.__dlpack__(max_version=(1, 1)), True)
    ctypes.c_double.from_address(address).value = 50  # As a reader that ignores the flag would.
    assert flags == 1 and deferred.tolist() == [1, 2, 3, 4]
    assert frozen.__cuda_array_interface__["data"] == (address, True)
    assert opened(base.__dlpack__(max_version=(1, 1)), True)[:2] == (0, address)
    assert opened(frozen.__dlpack__(max_version=(1, 1), copy=True), True)[0] == 2
    with pytest.raises(BufferError, match="readonly"):
        frozen.__dlpack__()


def test_a_read_only_view_of_our_own_memory_is_read_and_never_written(install):
    install(maps=True)
    ours = nv.to_device(np.ones(9, np.int32))
    frozen = frozen_view(ours)
    writes = [
        lambda: increment.forall(9)(frozen),
        lambda: frozen[2:].fill(0),
        lambda: frozen.setitem(0, 5),
        lambda: frozen.copy_to_device(np.zeros(9, np.int32)),
        lambda: np.add(frozen, 1, out=frozen),
    ]
    for write in writes:
        with pytest.raises(ValueError, match="read-only"):
            write()
    running_sum[1, 1](frozen[:-1], ours[1:])
    assert frozen.copy_to_host().tolist() == list(range(1, 10))


def test_shared_memory_changes_hands_around_each_use(install, monkeypatch):
    install(maps=True)
    ours, steps = nv.to_device(np.ones(9, np.int32)), []
    for name in ("acquire", "release"):
        real = getattr(nv_runtime.Stream, name)
        note = lambda *args, name=name, real=real: (steps.append(name), real(*args))  # noqa: E731
        monkeypatch.setattr(nv_runtime.Stream, name, note)
    assert ours.__cuda_array_interface__ and steps == ["release"]
    running_sum[1, 1](ours[:-1], ours[1:])
    assert ours[-1] == 9
    assert steps == ["release"] + ["acquire", "release"] * 2


def test_no_vulkan_address_is_offered_to_a_library_that_expects_cuda(monkeypatch):
    monkeypatch.setattr(libcuda, "is_present", lambda: False)
    monkeypatch.setattr(libcuda, "cards", tuple)
    for name in exporting._CUDA_READERS:
        monkeypatch.delitem(sys.modules, name, raising=False)
    ours = nv.device_array(3)
    assert hasattr(ours, "__cuda_array_interface__")
    monkeypatch.setitem(sys.modules, "torch", ModuleType("torch"))
    assert not hasattr(ours, "__cuda_array_interface__")
    assert cuda.is_cuda_array(ours) and cuda.as_cuda_array(ours).address == ours.address

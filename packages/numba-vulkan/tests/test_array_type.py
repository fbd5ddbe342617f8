"""numba_vulkan.numpy.ndarray: its views, its conversions, and its place among the other arrays."""

import collections
import copy
import operator
import pickle
import warnings

import numpy as np
import pytest
from numba.core.errors import NumbaPerformanceWarning

import numba_vulkan as nv
import numba_vulkan.numpy as xp
from numba_vulkan import cuda, tracing
from numba_vulkan.arrays import downloads

VIEWS = [
    "a[1]",
    "a[-1, ::-2, None]",
    "a[..., np.int8(2)]",
    "a[1, 2, 3, ...]",
    "a[5:]",
    "a.T",
    "a.mT[0]",
    "a.transpose(1, -1, 0)",
    "a.reshape(6, -1)",
    "a.T.reshape(4, 6, order='F')",
    "a.T.ravel('K')",
    "a.view('i4')",
    "a.view('c16').imag",
]
COPIES = [
    "a[1, 2, 3]",
    "a.T.reshape(-1)",
    "a[:, :, ::2].ravel()",
    "a.flatten('F')",
    "a.T.copy('K')",
]


@pytest.mark.parametrize("text", VIEWS + COPIES)
def test_views_and_copies_are_numpys(text):
    host = np.arange(24.0).reshape(2, 3, 4)
    device = xp.asarray(host)
    found, expected = (eval(text, {"np": np, "a": a}) for a in (device, host))
    assert (found.shape, found.dtype) == (expected.shape, expected.dtype)
    assert found.flags.f_contiguous == expected.flags.f_contiguous
    assert (found.base is device) == (text in VIEWS)
    for a in (device, host):
        a += 1
    assert found.tolist() == expected.tolist()


@pytest.mark.parametrize(
    "text",
    [
        "a[2]",
        "a[0, 0, 0]",
        "a[1.0]",
        "a[1.0:]",
        "a[::0]",
        "a['x']",
        "a[..., ...]",
        "a.reshape(4)",
        "a.T.reshape(6, copy=False)",
        "a.transpose(0, 0)",
        "a.copy('X')",
        "a[0] = a[:, 0]",
        "a[0] = [[1, 2, 3]] * 2",
        "a[0, 0] = 1j",
        "a.astype('u1')[0] = 256",
        "a[0] += a",
        "a.flags.writeable = False; a[0][0] = 1",
        "a.imag += 1",
        "bool(a)",
        "float(a[0])",
        "len(a.sum()[...])",
        "range(a[0, 0])",
        "a.item()",
        "{a}",
    ],
)
def test_bad_input_gets_numpys_exception(text):
    with pytest.raises(Exception) as caught:
        exec(text, {"a": np.ones((2, 3))})
    device = xp.asarray(np.ones((2, 3)))
    device[1:]
    with pytest.raises(type(caught.value)):
        exec(text, {"a": device})


def test_an_array_without_axes_is_a_number():
    for three in (xp.asarray([1, 2]).sum(), nv.to_device(np.array(3))):
        assert (int(three), complex(three), f"{three:03}") == (3, 3, "003")
        assert list(range(5))[three:] == [3, 4]
        assert nv.to_device(np.arange(5))[three] == xp.asarray(np.arange(5))[:three].size


@pytest.mark.parametrize("shape", [(), (0, 2), (2, 3), (2000,), (40, 3, 50)])
def test_it_prints_as_numpy_does_and_fetches_only_what_it_shows(shape):
    host, seen = np.random.default_rng(0).random(shape, np.float32), []
    device = xp.asarray(host)
    with tracing.listening(seen.append):
        assert (repr(device), str(device)) == (repr(host), str(host))
    assert all(activity.nbytes < 1000 for activity in seen)


def test_the_ways_in_and_out():
    host = np.asfortranarray(np.arange(6, dtype=">i4").reshape(2, 3))
    device = xp.asarray(host)
    assert device.flags.f_contiguous and device.dtype == np.int32
    assert xp.asarray(device) is device and xp.asarray(device, copy=True) is not device
    assert xp.asarray([device[0], [7, 8, device[1, 2]]]).tolist() == [[0, 1, 2], [7, 8, 5]]
    assert not np.asarray(device).flags.writeable and np.array(device).flags.writeable
    for twin in (pickle.loads(pickle.dumps(device + 0)), copy.deepcopy(device)):
        assert type(twin) is xp.ndarray and twin.tolist() == host.tolist()
    assert np.from_dlpack(device, device="cpu").tolist() == host.tolist()
    assert (device.item(4), device.item(0, 2), 5 in device) == (4, 2, True)
    with pytest.raises(ValueError, match="Unable to avoid copy"):
        xp.asarray(host, copy=False)
    with pytest.raises(TypeError, match="cannot hold Python objects"):
        xp.asarray([None])


def test_records_have_fields_that_compute():
    host = np.array([(1, 2.5), (3, 4.5)], [("tag", "u1"), ("mass", "f8")])
    device = xp.asarray(host)
    device["mass"] *= device["tag"]
    assert device.copy().tolist() == [(1, 2.5), (3, 13.5)]


@pytest.mark.parametrize("key", [np.s_[1:2], np.s_[1::4], np.s_[4:5], np.s_[2, ...]])
def test_part_of_a_packed_field_knows_whether_it_is_aligned(key):
    host = np.array([(n, n) for n in range(8)], [("x", "f4"), ("tag", "u1")])
    found, expected = xp.asarray(host)["x"][key], host["x"][key]
    assert found.flags.aligned == expected.flags.aligned
    assert (found + 1).tolist() == (expected + 1).tolist()


@pytest.mark.parametrize("key", [0, slice(None)])
@pytest.mark.parametrize(
    ("value", "error"), [(np.int64(300), OverflowError), (np.float32("nan"), ValueError)]
)
def test_a_numpy_scalar_that_does_not_fit_is_not_assigned(key, value, error):
    for a in (np.ones(2, np.int8), xp.asarray([1, 1], np.int8)):
        with pytest.raises(error):
            a[key] = value
        assert a.tolist() == [1, 1]


def test_it_shares_memory_with_device_arrays_and_goes_into_kernels():
    @nv.jit
    def double(x, out):
        out[nv.global_id(0)] = 2 * x[nv.global_id(0)]

    old = nv.to_device(np.ones(4, np.float32))
    new = xp.asarray(old)
    double[1, 4](new + 1, new)
    cuda.as_cuda_array(new)[0] = 0
    assert old.copy_to_host().tolist() == [0, 4, 4, 4]
    assert type(old + new) is type(nv.vectorize(lambda x: x + 1)(new)) is xp.ndarray
    new.flags.writeable = False
    with pytest.raises(Exception, match="readonly"):
        double[1, 4](old, new)


def test_arrays_of_two_devices_do_not_mix(small_device):
    here, there = xp.asarray([1, 2]), xp.asarray([1, 2], device=nv.get_device(small_device.index))
    with pytest.raises(ValueError, match="Move one of them with to_device"):
        operator.add(here, there)
    assert (here + there.to_device(here.device)).tolist() == [2, 4]


def test_a_numpy_function_that_downloads_a_large_device_array_warns_once(monkeypatch):
    monkeypatch.setattr(downloads, "_warned", set())
    large = nv.to_device(np.ones(1 << 18, np.float32))
    with pytest.warns(
        NumbaPerformanceWarning, match=r"numpy\.where downloads.*xp\.asarray"
    ) as seen:
        assert type(np.where(large, 1, 0)) is np.ndarray
    assert seen[0].filename == __file__ and not hasattr(large, "__array_function__")
    with warnings.catch_warnings(action="error"):
        np.where(large, 1, 0), np.sort(large[:100]), np.asarray(large), np.shape(large)


def test_a_read_only_array_stays_so_as_a_device_array():
    a = xp.arange(4.0)
    view = a[1:]
    view.flags.writeable = False
    frozen = nv.cuda.as_cuda_array(view)
    for write in (lambda: frozen.fill(3), lambda: frozen[1:].setitem(0, 3)):
        with pytest.raises(ValueError, match="read-only"):
            write()
    a += 1
    assert frozen.copy_to_host().tolist() == [2, 3, 4]


def test_arrays_in_a_deque_or_as_a_start_are_not_downloaded():
    a, seen = xp.arange(4.0), []
    with nv.tracing.listening(seen.append):
        stacked = xp.asarray(collections.deque([a, a + 1]))
        with pytest.raises(ValueError, match="initial must be a number"):
            xp.max(a, initial=a)
    assert "download" not in {activity.kind for activity in seen}
    assert stacked.tolist() == [[0, 1, 2, 3], [1, 2, 3, 4]]

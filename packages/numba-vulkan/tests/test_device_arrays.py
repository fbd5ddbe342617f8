"""Device arrays against NumPy's, without a kernel of the user's."""

import copy
import operator
import pickle

import numba
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp
from numpy.testing import assert_array_equal

import numba_vulkan as nv
from numba_vulkan.arrays import transfers

quick = settings(max_examples=60, deadline=None, derandomize=True, database=None)
RECORD = np.dtype([("id", "u2"), ("at", "f4", 2), ("inner", [("t", "M8[s]")])])


def unaligned(values):
    room = np.zeros(values.nbytes + 1, np.uint8)[1:].view(values.dtype).reshape(values.shape)
    room[...] = values
    return room


GRID = np.arange(24, dtype=np.int32).reshape(4, 6)
HOST_ARRAYS = {
    "empty": np.empty(0),
    "empty rows": np.empty((0, 3)),
    "no axes": np.array(2.5),
    "C": GRID,
    "Fortran": np.asfortranarray(GRID),
    "reversed": GRID[::-1],
    "every other column": GRID[:, ::2],
    "permuted": GRID.reshape(2, 3, 4).transpose(1, 0, 2),
    "broadcast": np.broadcast_to(GRID[:, None], (4, 3, 6)),
    "windows": np.lib.stride_tricks.sliding_window_view(GRID.ravel(), 5),
    "unaligned": unaligned(GRID),
    "text": np.array(["one", "three"]),
    "dates": np.arange(5).astype("M8[D]")[::2],
}


@pytest.mark.parametrize("name", HOST_ARRAYS)
def test_round_trip(name):
    host = HOST_ARRAYS[name]
    back = nv.to_device(host).copy_to_host()
    assert_array_equal(back, host, strict=True)
    if host.flags.forc:
        assert back.flags.c_contiguous == host.flags.c_contiguous
        assert back.flags.f_contiguous == host.flags.f_contiguous


def test_lists_and_the_other_byte_order_are_converted():
    assert nv.to_device([1, 2, 3])[::-1].copy_to_host().tolist() == [3, 2, 1]
    assert nv.to_device(np.array([1, 258], ">i2")).copy_to_host().tolist() == [1, 258]


@pytest.mark.parametrize("host", [np.ma.array([1, 2], mask=[0, 1]), np.array([{}, 1])])
def test_what_a_device_cannot_hold_is_refused(host):
    with pytest.raises(TypeError, match=r"mask|Python objects"):
        nv.to_device(host)


def test_impossible_sizes():
    with pytest.raises(ValueError, match="negative dimensions"):
        nv.device_array(-1)
    with pytest.raises(TypeError, match="integer"):
        nv.device_array(2.0)
    with pytest.raises(MemoryError, match=r"9,007,199,254,740,992 bytes(.|\n)*free"):
        nv.device_array(2**50)
    assert nv.to_device([7])[0] == 7


@quick
@given(st.data())
def test_indexing_and_assignment_follow_numpy(data):
    shape = data.draw(hnp.array_shapes(min_dims=0, max_dims=3, min_side=0, max_side=5))
    order = data.draw(st.sampled_from("CF"))
    host = np.arange(np.prod(shape, dtype=int), dtype=np.int32).reshape(shape, order=order)
    device = nv.to_device(host)
    key = data.draw(hnp.basic_indices(shape, allow_newaxis=True))
    assert_array_equal(np.asarray(device[key]), host[key], strict=True)

    part = np.shape(host[key])
    source = data.draw(st.sampled_from([part, part[1:], tuple(min(n, 1) for n in part), ()]))
    value = -np.arange(np.prod(source, dtype=int), dtype=np.int32).reshape(source) - 1
    host[key] = value
    device[key] = nv.to_device(value) if data.draw(st.booleans()) else value
    assert_array_equal(device.copy_to_host(), host)


@quick
@given(st.data())
def test_reshape_is_a_view_exactly_where_numpy_gives_one(data):
    whole = np.arange(96, dtype=np.int32).reshape(4, 4, 6)
    key = tuple(slice(None, None, data.draw(st.sampled_from([1, 2, -1]))) for _ in range(3))
    shape = data.draw(st.sampled_from([(-1,), (2, -1), (-1, 3), (2, 1, 2, -1), (-1, 1, 3)]))
    order = data.draw(st.sampled_from("CF"))
    device = nv.to_device(whole)
    expected, actual = (a[key].reshape(shape, order=order) for a in (whole, device))
    assert_array_equal(actual.copy_to_host(), expected)
    assert actual.overlaps(device) == np.shares_memory(expected, whole)


@pytest.mark.parametrize(
    "key", [4, (0, -7), (0, 0, 0), (..., ...), [0, 1], 1.0, True, np.array([0, 1])], ids=repr
)
def test_bad_indices(key):
    with pytest.raises(IndexError):
        nv.to_device(GRID)[key]


@pytest.mark.parametrize("dtype", ["u1", "i2", "f8"])
def test_assignment_between_views_that_overlap(dtype):
    host = np.arange(50).astype(dtype)
    device = nv.to_device(host)
    for a in (host, device):
        a[1:] = a[:-1]
        a[::-1] = a
        a[:25] = a[::2]
        a[3:40] = 1.0
    assert_array_equal(device.copy_to_host(), host)


def test_assignment_converts():
    device = nv.device_array(3, np.float32)
    device[:] = nv.to_device(np.array([1, 2, 3], np.int32))
    device[1:] = [0.1, 7]
    assert_array_equal(device.copy_to_host(), np.array([1, 0.1, 7], np.float32))


@pytest.mark.parametrize(
    ("source", "dtype"),
    [
        (np.array([True, False]), "f4"),
        (np.array([0.5, 0, 256], "f4"), "?"),
        (np.array([1, 2], "M8[s]"), "M8[ms]"),
        (np.array([1, 2], "m8[s]"), "m8[ms]"),
        (np.array([b"ab", b"c"]), "S3"),
        (np.array([(1, 2)], "i4,i2"), "f4,f4"),
    ],
)
def test_assignment_between_device_arrays_converts_every_kind(source, dtype):
    device = nv.device_array(source.shape, dtype)
    device[:] = nv.to_device(source)
    assert_array_equal(device.copy_to_host(), source.astype(dtype))


def test_a_refused_copy_changes_nothing():
    device, frozen = nv.to_device(GRID), np.broadcast_to(GRID, GRID.shape)
    for error, attempt in [
        (ValueError, lambda: device.copy_to_device(GRID.T)),
        (TypeError, lambda: device.copy_to_device(GRID * 0.5)),
        (ValueError, lambda: device.fill([1, 2])),
        (OverflowError, lambda: device.fill(2**40)),
        (ValueError, lambda: device.copy_to_host(frozen)),
        (TypeError, lambda: device.copy_to_host([0] * 24)),
        (ValueError, lambda: nv.DeviceArray((5, 6), GRID.strides, "i4", 0, device.gpu_data)),
    ]:
        with pytest.raises(error):
            attempt()
    assert_array_equal(device.copy_to_host(), GRID)


def test_copy_to_a_strided_host_array_keeps_its_gaps():
    host = np.full((4, 12), -1, np.int32)
    nv.to_device(GRID).copy_to_host(host[::-1, ::2])
    assert_array_equal(host[::-1, ::2], GRID)
    assert (host[:, 1::2] == -1).all()


@pytest.mark.parametrize("slab", [4, 40, 100])
def test_rearranged_copies_go_in_slabs(monkeypatch, slab):
    monkeypatch.setattr(transfers, "SLAB_BYTES", slab)
    host = np.arange(240, dtype=np.int32).reshape(5, 6, 8)[::-1, :, ::2]
    device, back = nv.to_device(host), np.zeros(host.shape, np.int32, "F")
    assert_array_equal(device.copy_to_host(), host)
    assert_array_equal(device.copy_to_host(back), host)


def test_transpose_copies_and_swapaxes_does_not():
    host = GRID.reshape(2, 3, 4)
    device = nv.to_device(host)
    moved, swapped = device.transpose((1, 2, 0)), device.swapaxes(0, -1)
    assert_array_equal(moved.copy_to_host(), host.transpose(1, 2, 0))
    assert_array_equal(swapped.copy_to_host(), host.swapaxes(0, -1))
    assert moved.is_c_contiguous() and not moved.overlaps(device) and swapped.overlaps(device)


def test_other_views():
    device = nv.to_device(GRID)
    assert_array_equal(device[1:].view("u1").copy_to_host(), GRID[1:].view("u1"))
    assert device[None, :1].squeeze().shape == (6,)
    assert [part.shape for part in device.split(3)] == [(3, 6), (1, 6)]
    assert [list(row) for row in device] == GRID.tolist()
    assert nv.device_array_like(device.swapaxes(0, 1)[::2]).is_f_contiguous()


def test_an_array_keeps_its_description_and_acts_as_a_number_only_if_it_is_one():
    device = nv.device_array((2, 3), numba.float32)
    device[...] = 2.5
    assert (float(device[:1, :1]), int(device[0, :1]), bool(device[1, 2:])) == (2.5, 2, True)
    assert operator.ne(device, None) and not operator.eq(device, None)
    with pytest.raises(ValueError, match="ambiguous"):
        bool(device)
    with pytest.raises(AttributeError, match="reshape"):
        device.shape = (3, 2)


def test_records_and_their_fields():
    host = np.zeros(3, RECORD)
    device = nv.to_device(host)
    for a in (host, device):
        a["id"] = [5, 6, 7]
        a[1]["at"][1] = 2.5
        a[2]["inner"]["t"] = np.datetime64("2001-02-03")
        a[0] = a[1]
    assert_array_equal(device.copy_to_host(), host)
    assert device[2]["id"] == 7
    with pytest.raises(KeyError, match="no field"):
        device["missing"]


def test_copies_and_pickles_are_independent():
    device = nv.to_device(GRID)
    others = [copy.copy(device), copy.deepcopy(device), pickle.loads(pickle.dumps(device))]
    device.fill(0)
    for other in others:
        assert_array_equal(other.copy_to_host(), GRID)


def test_a_record_stays_one_when_copied():
    record = nv.to_device(np.array([(1, 2)], "i4,i4"))[0]
    for other in (record.copy(), record.bind(nv.stream()), pickle.loads(pickle.dumps(record))):
        assert other._numba_type_ == record._numba_type_ and other["f1"] == 2


def test_strided_copies_on_a_device_with_32_bit_types_alone(small_device):
    for dtype in ("u1", "f8"):
        host = np.arange(30).astype(dtype)
        assert_array_equal(nv.to_device(host)[::-3].copy_to_host(), host[::-3])

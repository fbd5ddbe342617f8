"""Creation, ranges, diagonals and index tricks, against NumPy."""

import io

import numpy as np
import pytest

import numba_vulkan.numpy as xp
from numpy_oracle import agree, both_raise, table


@table("""
    xp.zeros((2, 3)), xp.ones(3, xp.int8), xp.zeros(()), xp.ones((0, 2), bool)
    xp.full((2, 2), 7), xp.full(2, 2.7, int), xp.full((2, 7), v), xp.full(2, s, "f4")
    xp.zeros_like(i), xp.ones_like(m, int, shape=2), xp.full_like(i, 2.7)
    xp.full_like(m.T, m[:, 0])
    a = xp.zeros(2, "f4,S3"); a, xp.zeros_like(a), xp.zeros(1, "U2"), xp.ones_like(a)
    xp.zeros(2, ("f4", 3)), xp.full_like(t.T, 3).strides, xp.full_like(t.T, [1, 2]).strides
    [like(t.transpose(2, 0, 1)).strides for like in (xp.empty_like, xp.zeros_like, xp.copy)]
    xp.ones((2, 3), order="F").strides, xp.asfortranarray(m).strides, xp.ascontiguousarray(s)
    a = xp.array(m, ndmin=3); a[0, 0] = 0; a, m, xp.array([s, s]), xp.array(m, copy=None) is m
    xp.require(m.T, "f8", "CW").strides
    xp.require(xp.broadcast_to(s, 2), None, "W").flags.writeable
    xp.copyto(m, 1); xp.copyto(t, m[0] * 2, where=b); xp.copyto(v, -1, where=v > 0); m, t, v
    xp.arange(5), xp.arange(9, -3, -4), xp.arange(1, 2, 0.1), xp.arange(3, 3), xp.arange(stop=4)
    xp.arange(2**62, 2**62 + 4), xp.arange(0.5, 4, dtype=int), xp.arange(2, dtype=bool)
    xp.arange(0, 1, 0.1, dtype="f4"), xp.arange(9, 0, -2, dtype="u1"), xp.arange(k[2])
    xp.linspace(0, 1, 7), xp.linspace(2, -1, 4, False, True), xp.linspace(-3, 3, 5, dtype=int)
    xp.linspace(1, 2, 0), xp.linspace(1, 2, 1), xp.linspace(0, 1j, 3)
    xp.linspace(m[0], 9, 3, axis=1)
    xp.logspace(0, 2, 4), xp.logspace(0, 2, 3, base=[2, 3]), xp.geomspace(-1, -1000, 4)
    xp.meshgrid(v, k), xp.meshgrid(v, k, k, indexing="ij", sparse=True), xp.meshgrid()
    xp.meshgrid(v)
    xp.indices((2, 3)), xp.indices((2, 3), sparse=True), xp.fromfunction(lambda a, b: a - b, (2, 3))
    xp.eye(3), xp.eye(2, 4, 1), xp.identity(0), xp.tri(3, 4, -1), xp.eye(2, order="F").strides
    xp.tril(t), xp.triu(m, 1), xp.tril(v), xp.triu(b), xp.triu(x)
    xp.diag(v, -2), xp.diag(m, 1), xp.diagflat(m), xp.diagonal(t, -1, 2, 0), xp.diagonal(m, 9)
    xp.trace(t), m.trace(1), m.diagonal().flags.writeable, xp.vander(k), xp.vander(v, 3, True)
    xp.fill_diagonal(m, 0); xp.fill_diagonal(t[:, :2, :2], [5, 6]); m, t
    xp.fill_diagonal(h, [1, 2, 3]); h
    a = xp.zeros((7, 2)); xp.fill_diagonal(a, 4, wrap=True); a
    xp.triu_indices(4, 1), xp.tril_indices(2, 0, 3), xp.tril_indices_from(m), xp.diag_indices(2, 3)
    xp.mask_indices(3, xp.triu, 1), xp.triu_indices_from(m, -1), xp.diag_indices_from(m[:, :3])
    xp.r_[v, 0, 1:4, -1:1:3j], xp.r_[f[0], 1.0], xp.r_["1", m, m], xp.r_["0,2,0", v, v], xp.c_[v, v]
    xp.mgrid[:2, 1:2:3j], xp.ogrid[:2, 3:6], xp.mgrid[0:4:2], xp.ix_(k, [True, False, True])
    xp.unravel_index(k, (2, 2), "F"), xp.ravel_multi_index((k, k), (3, 2), ("clip", "wrap"))
    m.T.flat[5], m.T.flat[2:9:3], m.flat[k], list(i[:1].flat), len(t.flat)
    m.T.flat[1::5] = [1, 2]; t.flat[-1] = 0; v.flat = 3; h.flat[k] = 8; m, t, v, h
    xp.result_type(f, 1.0, i), xp.can_cast(i.dtype, "f4"), xp.common_type(f), xp.astype(i, "f4")
    xp.shares_memory(v[::2], v[1::2]), xp.may_share_memory(v[::2], v[1::2])
    xp.shares_memory(m, m.T)
""")
def test_values(body):
    agree(body)


@table("""
    xp.zeros(-1)
    xp.ones(2.5)
    xp.full(2, 300, "u1")
    xp.full(2, m)
    xp.arange(0, 5, 0)
    xp.arange(0, np.nan)
    xp.arange(5, dtype=bool)
    xp.linspace(0, 1, -1)
    xp.linspace(0, 1, 2.0)
    xp.geomspace(0, 1)
    xp.meshgrid(v, indexing="yx")
    xp.copyto(i, m)
    xp.copyto(i, 1.5)
    xp.copyto(xp.broadcast_to(v, (2, 7)), 0)
    xp.asarray_chkfinite(x)
    xp.diag(t)
    xp.diagonal(m, 0, 1, 1)
    xp.fill_diagonal(t, 0)
    xp.fill_diagonal(xp.broadcast_to(s, (2, 2)), 0)
    xp.unravel_index(k, (3,))
    xp.ravel_multi_index((k, k), (4, 3))
    m.flat[12]
    xp.r_[u, 300]
""")
def test_bad_input(body):
    both_raise(body)


def test_files_hold_what_numpy_reads_and_writes(tmp_path):
    a = np.arange(6.0).reshape(2, 3)
    xp.save(tmp_path / "a.npy", xp.asarray(a).T)
    xp.savez_compressed(tmp_path / "b.npz", xp.asarray(a), named=xp.asarray([True]))
    xp.savetxt(tmp_path / "c.txt", xp.asarray(a))
    np.testing.assert_array_equal(np.load(tmp_path / "a.npy"), a.T)
    agree(lambda xp: (xp.load(tmp_path / "a.npy"), xp.loadtxt(tmp_path / "c.txt")))
    agree(
        lambda xp: (xp.frombuffer(b"abcd", "u2"), xp.genfromtxt(io.StringIO("1,,3"), delimiter=","))
    )
    with pytest.raises(ValueError, match="asks that writes reach the file"):
        xp.load(tmp_path / "a.npy", mmap_mode="r+")
    with xp.load(tmp_path / "b.npz") as archive:
        assert sorted(archive) == ["arr_0", "named"]
        np.testing.assert_array_equal(archive["arr_0"].get(), a)


def test_a_strided_view_cannot_leave_its_memory():
    a = xp.arange(6.0)
    assert xp.lib.stride_tricks.as_strided(a[2:], (2, 2), (-16, 8)).tolist() == [[2, 3], [0, 1]]
    for shape, strides in ((10**6,), (8,)), ((2,), (-8,)):
        with pytest.raises(ValueError, match="reaches outside"):
            xp.lib.stride_tricks.as_strided(a, shape, strides)

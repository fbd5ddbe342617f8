"""The namespace as a whole: the array API's inspection, methods, and names that are absent."""

import pickle

import numpy as np
import pytest

import numba_vulkan as nv
import numba_vulkan.numpy as xp
from numpy_oracle import agree, table


def test_inspection():
    info, a = xp.__array_namespace_info__(), xp.zeros(1)
    assert a.__array_namespace__(api_version="2025.12") is xp
    assert info.default_device() is a.device is nv.get_device() and a.device in info.devices()
    assert info.default_dtypes()["real floating"] == a.dtype
    assert set(info.dtypes(kind="real floating")) == {"float32", "float64"}
    assert xp.finfo(a).eps == 2**-52 and type(xp.finfo(xp.float32).max) is float
    with pytest.raises(ValueError, match=r"2031\.12"):
        a.__array_namespace__(api_version="2031.12")


def test_an_absent_function_says_so():
    with pytest.raises(AttributeError, match=r"call numpy\.busday_count on arrays from asnumpy"):
        _ = xp.busday_count
    with pytest.raises(TypeError, match=r"numba_vulkan\.numpy\.busday_count does not exist"):
        np.busday_count(xp.zeros(1), xp.zeros(1))
    with pytest.raises(AttributeError, match=r"numpy\.random\.MT19937"):
        _ = xp.random.MT19937
    with pytest.raises(AttributeError, match="has no attribute 'zeroes'"):
        _ = xp.zeroes


def test_numpy_leaves_other_libraries_arrays_their_turn():
    class Other:
        def __array_function__(self, func, types, args, kwargs):
            return "theirs"

    assert np.concatenate([xp.zeros(1), Other()]) == "theirs"


def test_device_arrays_are_taken_where_they_lie():
    d = nv.to_device(np.ones((2, 2)))
    xp.fill_diagonal(d, 5)
    xp.copyto(d[0], 3)
    assert d.copy_to_host().tolist() == [[3, 3], [1, 5]]
    assert xp.shares_memory(d, xp.asarray(d).T) and not xp.shares_memory(d[0], d[1])
    with pytest.raises(TypeError, match="must be on the device"):
        xp.copyto(np.ones((2, 2)), d)


def test_results_stay_on_the_device_of_their_operands():
    other = nv.runtime.open_device()
    v = xp.asarray([1.0, 2.0], device=other)
    results = xp.append(v, [1]), xp.linspace(v, 3, 2), xp.arange(v[1]), xp.random.normal(v)
    assert [a.device for a in results] == [other] * 4
    other.close()


def test_functions_pickle_for_other_processes():
    for function in xp.std, xp.nanquantile, xp.atleast_2d, xp.load, xp.concatenate:
        assert pickle.loads(pickle.dumps(function)).__name__ == function.__name__


@table("""
    m.sort(0); v.partition(3); m, v[3], t.argsort(), m.take(k, 1)
    m.sort(0); v.partition(3); m.compress([True, False, True], 0)
    m.cumsum(1), k.cumprod(), m.dot(m.T), b.nonzero(), k.choose(m.T[:, :1]), m.swapaxes(0, 1)
    m.mean(0)
    m.put(k, 0); m, m.T.tobytes(), m.tobytes("F"), xp.sort(v).searchsorted(s)
    m.setflags(write=False); m.flags.writeable, i.T.byteswap(), z.byteswap().tobytes()
    k.byteswap(True); k, type(m)[int].__args__
""")
def test_methods(body):
    agree(body)

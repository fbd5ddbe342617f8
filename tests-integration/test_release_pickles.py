"""What release 0.1 pickled still loads."""

import pickle
import sys
from pathlib import Path

import numpy as np
import pytest

import nv_runtime
from numba_vulkan.narrowing import Mode

DATA = Path(__file__).with_name("data")


def load(name):
    return pickle.loads((DATA / f"{name}.pickle").read_bytes())


def test_arrays_values_and_names():
    array, *others = load("values-0.1")
    assert array.copy_to_host().tolist() == [0, 1, 2, 3]
    assert others == [Mode(ints=True), nv_runtime.open_device, nv_runtime.Field, nv_runtime.Stream]


@pytest.mark.skipif(sys.version_info[:2] != (3, 11), reason="pickled code is Python 3.11's")
def test_kernels_and_ufuncs():
    """The first adds each thread's local id and counts the threads; the second adds 1."""
    native, drop_in, doubled = load("kernels-0.1-python3.11")
    x, total = np.zeros(4), np.zeros(1, np.int32)
    native[1, 4](x, total)
    drop_in[1, 4](x)
    assert doubled(x).tolist() == [2, 4, 6, 8] and total[0] == 4

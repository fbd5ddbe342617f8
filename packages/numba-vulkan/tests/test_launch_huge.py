"""Arrays beyond 32 bits, on devices with the memory for them."""

import numpy as np
import pytest

import numba_vulkan as nv

SIZE = 2**31 + 12345


@pytest.fixture
def huge():
    device = nv.get_device()
    if device.raw.features.is_cpu or device.memory_info()[0] < 8 * SIZE:
        pytest.skip("needs a GPU with 16 GiB free")
    return nv.device_array(SIZE, np.uint32)


@nv.jit(narrow=False)
def number(a):
    i = nv.global_id(0)
    if i < a.size:
        a[i] = i * 3 + 1


def test_more_than_2_to_the_31_elements_and_2_to_the_32_bytes(huge):
    number.forall(SIZE, local_size=256)(huge)
    step = 1 << 27
    for start in range(0, SIZE, step):
        expected = np.arange(start, min(start + step, SIZE), dtype=np.uint32)
        expected *= 3
        expected += 1
        assert np.array_equal(huge[start : start + step].copy_to_host(), expected)


def test_huge_strided_copies(huge):
    number.forall(SIZE, local_size=256)(huge)
    backwards = huge[::-1].copy()
    every = np.arange(0, SIZE, 1_000_003)
    expected = ((SIZE - 1 - every) * 3 + 1).astype(np.uint32)
    np.testing.assert_array_equal(backwards[::1_000_003].copy_to_host(), expected)
    assert backwards[-1] == 1

"""Memory is recognised by its address, whatever object carries it."""

import mmap

import numpy as np
import pytest
from numba.core.errors import TypingError

import numba_vulkan as nv
from launch_kernels import running_sum
from numba_vulkan import cuda

CARRIERS = {"array": np.asarray, "memoryview": memoryview, "dlpack": np.from_dlpack}
SUMS = list(range(1, 10))


def ones_mapped():
    mapped = nv.mapped_array(9, np.int32)
    mapped[:] = 1
    return mapped


@pytest.mark.parametrize("carrier", CARRIERS)
def test_a_mapped_array_and_a_host_view_of_it(carrier):
    mapped = ones_mapped()
    running_sum[1, 1](mapped[:-1], CARRIERS[carrier](np.asarray(mapped)[1:]))
    assert mapped.tolist() == SUMS


def test_a_captured_mapping_and_a_host_view_of_it():
    mapped = ones_mapped()
    earlier = cuda.as_cuda_array(mapped)

    @nv.jit
    def kernel(later):
        for i in range(len(later)):
            later[i] += earlier[i]

    kernel[1, 1](np.asarray(mapped)[1:])
    assert mapped.tolist() == SUMS


def test_a_read_only_host_view_of_a_mapped_array():
    mapped = ones_mapped()
    frozen = np.asarray(mapped).view()
    frozen.flags.writeable = False
    running_sum[1, 1](frozen[:-1], mapped[1:])
    assert mapped.tolist() == SUMS
    with pytest.raises(TypingError, match="readonly"):
        running_sum[1, 1](mapped[:-1], frozen[1:])


def test_an_array_within_its_own_mapped_block():
    if not nv.get_device().raw.features.host_import:
        pytest.skip("the device cannot map the host's arrays")
    pages = np.frombuffer(mmap.mmap(-1, 1 << 16), np.int32)
    pages[:] = 1
    with cuda.mapped(pages[:1024]) as on_device:
        running_sum[1, 1](on_device[:8], pages[1:9])
        with pytest.raises(ValueError, match=r"'later' .* only partly mapped"):
            running_sum[1, 1](on_device, pages[1:1025])
    assert pages[:10].tolist() == [*SUMS, 1]

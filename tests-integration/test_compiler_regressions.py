"""Kernels that the compiler, or a driver through it, once got wrong."""

import numpy as np
import pytest

from llvm_kernels import run

SEARCH = """
define void @kernel(ptr %keys, ptr %found) {
start:
  br label %loop
loop:
  %at = phi i32 [0, %start], [%next, %loop]
  %next = add i32 %at, 1
  %cell = getelementptr i32, ptr %keys, i32 %at
  %key = load i32, ptr %cell
  %hit = icmp eq i32 %key, 7
  br i1 %hit, label %done, label %loop
done:
  call void @nv.barrier()
  atomicrmw add ptr %found, i32 %at monotonic
  ret void
}
"""


@pytest.mark.parametrize("local", [1, 12, (4, 2), (1, 8)], ids=str)
def test_a_search_ends_in_a_workgroup_that_does_not_fill_its_subgroups(local):
    found = np.zeros(1, np.int32)
    run(SEARCH, np.arange(9, dtype=np.int32), found, local=local)
    assert found[0] == 7 * np.prod(local)

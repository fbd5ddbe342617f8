import subprocess
import sys
from pathlib import Path

import pytest

EXAMPLE = Path(__file__).parents[1] / "examples" / "dask_blocks.py"


def test_a_dask_array_goes_through_a_kernel_on_two_worker_processes():
    pytest.importorskip("distributed")
    run = subprocess.run([sys.executable, EXAMPLE], capture_output=True, text=True, timeout=300)
    assert run.returncode == 0, run.stderr
    first, second, verdict = run.stdout.splitlines()
    assert first.startswith("worker 0 uses device") and second.startswith("worker 1 uses device")
    assert verdict == "16 blocks agree with NumPy"

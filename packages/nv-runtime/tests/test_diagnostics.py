"""The checks that every other test relies on must be able to fail."""

import os
import shutil
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest

import nv_runtime as rt
from nv_runtime.pipelines.statistics import statistics_of
from nv_runtime.vulkan.diagnostics import inspect_module
from nv_runtime.vulkan.instance import get_instance
from nv_runtime.vulkan.loader import NULL
from runtime_rig import SAXPY, glsl

OFFENDERS = """
import nv_runtime as rt

def test_race():
    with rt.open_device() as device:
        x, timeline = device.allocate(64), device.default_stream._timeline
        commands = timeline.next()
        for _ in range(2):
            device._context.vk.vkCmdFillBuffer(commands, x.allocation._buffer, 0, 64, 0)

def test_innocent():
    rt.open_device().close()
"""


def run_pytest(folder, **environment):
    (folder / "test_offenders.py").write_text(OFFENDERS)
    return subprocess.run(
        [sys.executable, "-m", "pytest", "-p", "nv_runtime.pytest_plugin", "-q", "-rf"],
        cwd=folder,
        env={**os.environ, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", **environment},
        capture_output=True,
        text=True,
    )


def test_a_missing_barrier_fails_its_test_and_no_other(tmp_path):
    if not get_instance().validated:
        pytest.skip("the validation layers are not in use")
    output = run_pytest(tmp_path).stdout
    assert "WRITE-AFTER-WRITE" in output.replace("_", "-")
    assert "FAILED test_offenders.py::test_race" in output and "1 failed, 1 passed" in output


def test_ci_refuses_to_run_without_the_tools(tmp_path):
    run = run_pytest(tmp_path, CI="true", PATH=str(tmp_path), NV_RUNTIME_VALIDATE="1")
    assert run.returncode == pytest.ExitCode.USAGE_ERROR
    assert "spirv-val" in run.stderr


def test_an_invalid_module_is_dumped_and_kept_from_the_driver(device, monkeypatch, tmp_path):
    if not shutil.which("spirv-val"):
        pytest.skip("spirv-val is not installed")
    monkeypatch.setenv("NV_RUNTIME_VALIDATE", "modules")
    monkeypatch.setenv("NV_RUNTIME_DUMP", str(tmp_path / "modules"))
    words = np.frombuffer(glsl(SAXPY), np.uint32).copy()
    float_add, integer_add = 5 << 16 | 129, 5 << 16 | 128
    words[words == float_add] = integer_add
    with pytest.raises(rt.ModuleError, match=r"spirv-val refuses the module: .*int"):
        device.pipeline(words.tobytes())
    assert [path.read_bytes() for path in (tmp_path / "modules").iterdir()] == [words.tobytes()]


def test_a_module_with_maximal_reconvergence_is_checked_by_any_spirv_val(monkeypatch):
    if not shutil.which("spirv-val"):
        pytest.skip("spirv-val is not installed")
    monkeypatch.setenv("NV_RUNTIME_VALIDATE", "modules")
    words = np.frombuffer(glsl(SAXPY), np.uint32).tolist()
    at = words.index(6 << 16 | 16)
    words[at:at] = [3 << 16 | 16, words[at + 1], 6023]
    words[7:7] = [9 << 16 | 10, *np.frombuffer(b"SPV_KHR_maximal_reconvergence\0\0\0", "u4")]
    inspect_module(np.uint32(words).tobytes(), (1, 2))
    words[words.index(5 << 16 | 129)] -= 1
    with pytest.raises(rt.ModuleError, match="int"):
        inspect_module(np.uint32(words).tobytes(), (1, 2))


def test_a_pipeline_without_code_is_not_asked_for_statistics():
    """Mali's driver has none for an empty kernel, and crashes if it is asked."""
    calls = []
    context = SimpleNamespace(call=lambda name, *arguments: calls.append(name))
    assert statistics_of(context, NULL) == {}
    assert calls == ["vkGetPipelineExecutablePropertiesKHR"]

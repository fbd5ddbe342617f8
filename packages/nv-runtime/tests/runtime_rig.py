"""Shaders for the runtime's tests, and ways to hold up or break the driver."""

import contextlib
import functools
import hashlib
import os
import shutil
import subprocess
import sys
import tempfile
import textwrap
from pathlib import Path

import pytest

from nv_runtime.vulkan.instance import get_instance
from nv_runtime.vulkan.loader import VK, Functions, struct

#: Masks that send copies down each of their paths, whatever the device is.
PATHS = {
    "native": {},
    "staged": {"unified_memory": False},
    "flushed": {
        "unified_memory": False,
        "cached_coherent_memory": False,
        "timestamps": False,
        "synchronization2": False,
    },
}

BY_ADDRESS = """
#extension GL_EXT_buffer_reference : require
layout(buffer_reference, buffer_reference_align = 4) buffer Words { uint at[]; };
"""

#: x = a * x + b, whose result depends on the order of the launches.
AFFINE = (
    BY_ADDRESS
    + """
layout(local_size_x = 32) in;
layout(push_constant) uniform Arguments { Words x; uint a; uint b; uint n; };
void main() {
    uint step = gl_NumWorkGroups.x * 32;
    for (uint i = gl_GlobalInvocationID.x; i < n; i += step) x.at[i] = a * x.at[i] + b;
}
"""
)

SAXPY = """
layout(local_size_x = 64) in;
layout(binding = 0) readonly buffer X { float x[]; };
layout(binding = 1) buffer Y { float y[]; };
layout(push_constant) uniform Arguments { float a; };
void main() {
    uint i = gl_GlobalInvocationID.x;
    if (i < y.length()) y[i] += a * x[i];
}
"""


def _run_tool(command, source):
    """The tool's module. A run on a system with the tools can leave these for one without."""
    if not (folder := os.environ.get("NV_TEST_MODULES")):
        return _make_module(command, source)
    path = Path(folder, hashlib.sha256(repr((command, source)).encode()).hexdigest())
    if not path.exists():
        path.write_bytes(_make_module(command, source))
    return path.read_bytes()


def _make_module(command, source):
    if not shutil.which(command[0]):
        stop = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        stop(f"{command[0]} is not installed")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "out.spv")
        run = subprocess.run([*command, "-o", path], input=source, text=True, capture_output=True)
        assert run.returncode == 0, run.stdout + run.stderr
        return path.read_bytes()


@functools.cache
def glsl(source, target="vulkan1.2", stage="comp"):
    command = ["glslangValidator", "-V", "--target-env", target, "--stdin", "-S", stage]
    return _run_tool(command, "#version 460\n" + source)


def assemble(source):
    return _run_tool(["spirv-as", "--target-env", "vulkan1.2", "-"], source)


def run_python(script, **environment):
    """Run a script in a process of its own, with ``rt``, ``np`` and this module's names."""
    prelude = (
        f"import sys; sys.path.insert(0, {str(Path(__file__).parent)!r})\n"
        "import os, numpy as np, nv_runtime as rt\nfrom runtime_rig import *\n"
    )
    return subprocess.run(
        [sys.executable, "-c", prelude + textwrap.dedent(script)],
        env={**os.environ, **environment},
        capture_output=True,
        text=True,
        timeout=300,
    )


class Gate:
    """Holds up a stream's later work, as a long kernel would, until it is opened."""

    def __init__(self, stream):
        self._context = context = stream._context
        self._open = False
        kind = struct("SemaphoreTypeCreateInfo", semaphoreType=VK.SEMAPHORE_TYPE_TIMELINE)
        self.semaphore = context.create("Semaphore", struct("SemaphoreCreateInfo", pNext=kind))
        self.completed, self.submitted = 0, 1
        with context.lock:
            stream._timeline.follow(self, 1)

    def open(self):
        if not self._open:
            self._open = True
            signal = struct("SemaphoreSignalInfo", semaphore=self.semaphore, value=1)
            self._context.call("vkSignalSemaphore", signal)

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.open()


@contextlib.contextmanager
def intercepted(intercept):
    """Send the Vulkan calls of devices opened inside through ``intercept(name, call, *args)``."""

    class Intercepted(Functions):
        def load(self, name):
            return functools.partial(intercept, name, super().load(name))

    instance = get_instance()
    create = functools.partial(intercept, "vkCreateDevice", instance.vk.vkCreateDevice)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("nv_runtime.vulkan.context.Functions", Intercepted)
        patch.setattr(instance.vk, "vkCreateDevice", create)
        yield


class Census:
    """An interceptor that counts calls, and the objects that are alive."""

    def __init__(self):
        self.calls = {}
        self.alive = {}

    def __call__(self, name, function, *arguments):
        self.calls[name] = self.calls.get(name, 0) + 1
        result = function(*arguments)
        name = {"vkAllocateMemory": "vkCreateMemory", "vkFreeMemory": "vkDestroyMemory"}.get(
            name, name
        )
        name = name.replace("ComputePipelines", "Pipeline")
        for prefix, change in (("vkCreate", 1), ("vkDestroy", -1)):
            if name.startswith(prefix) and not result:
                kind = name.removeprefix(prefix)
                self.alive[kind] = self.alive.get(kind, 0) + change
        return result

    def leaks(self):
        return {kind: count for kind, count in self.alive.items() if count}

"""Mesa's compilers for GPUs that are not there. A shim stands in for the kernel's driver."""

import functools
import importlib.util
import os
import pickle
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

from drivers.unpacking import HOME, LIBRARIES, emulator, mesa, mesa_for_arm, within

HERE = Path(__file__).parent
#: One process that builds a thousand pipelines has been seen to exhaust AMD's shim.
_PIPELINES_PER_PROCESS = 250
#: With matrix cores, a workgroup must be whole subgroups of the pipeline's own width. Debian's
#: layer goes by the device's usual width, as the specification once did, and on AMD that is wider.
_FALSE_ALARM = "VUID-VkPipelineShaderStageCreateInfo-module-08987"


class Vendor(NamedTuple):
    driver: str
    shim: str | None
    #: The variable that picks the GPU, and its values.
    variable: str | None
    gpus: tuple[str, ...]


VENDORS = {
    "amd": Vendor("radeon", "amdgpu", "AMDGPU_GPU_ID", ("navi21", "polaris10", "gfx1201")),
    "intel": Vendor("intel", None, "SHIM_DEVICE", ("0x9a49", "0x56a0")),
    "apple": Vendor("asahi", "asahi", None, ("",)),
    "adreno": Vendor("freedreno", "freedreno", "FD_GPU_ID", ("740",)),
    "nvk": Vendor("nouveau", "nouveau", "NOUVEAU_CHIPSET", ("0x164",)),
    "mali": Vendor("panfrost", "panfrost", "PAN_GPU_ID", ("a867",)),
}


class Crash(Exception):
    """The driver ended the process."""


def _intel_shim():
    path, headers = HOME / "intel_shim.so", mesa() / "usr/include"
    search = "-idirafter", headers, "-idirafter", headers / "libdrm"
    command = ["cc", "-shared", "-fPIC", *search, "-o", path, HERE / "intel_shim.c"]
    subprocess.run(command, check=True)
    return path


@functools.cache
def prepare(vendor):
    """Unpack the driver. Gives its tree, and the command that starts a Python which can load it."""
    name = f"lib{vendor.shim}_noop_drm_shim.so"
    if vendor.driver != "panfrost":
        shim = mesa() / LIBRARIES / name if vendor.shim else _intel_shim()
        return mesa(), within(mesa(), sys.executable, shim)
    root = mesa_for_arm()
    libraries = root / "usr/lib/aarch64-linux-gnu"
    search = ":".join(str(libraries / folder) for folder in ("", "blas", "lapack"))
    loader = libraries / "ld-linux-aarch64.so.1", "--library-path", search
    return root, [emulator(), *loader, "--preload", libraries / name, root / "usr/bin/python3"]


class Compiler:
    """A driver in a process of its own, which is started again when it has ended."""

    def __init__(self, vendor, gpu):
        root, self._python = prepare(vendor)
        self._folder = tempfile.TemporaryDirectory()
        folder = Path(self._folder.name)
        for package in ("nv_runtime", "vulkan", "drivers"):
            (folder / package).symlink_to(Path(importlib.util.find_spec(package).origin).parent)
        self._log = folder / "validation.log"
        self._log.touch()
        self._node = os.memfd_create("node")  # Intel's driver has room only for a short path.
        os.ftruncate(self._node, 64 << 30)
        self._environment = os.environ | {
            "PYTHONPATH": str(folder),
            "VK_DRIVER_FILES": str(root / f"usr/share/vulkan/icd.d/{vendor.driver}_icd.json"),
            "VK_LAYER_PATH": str(root / "usr/share/vulkan/explicit_layer.d"),
            "NV_RUNTIME_VALIDATE": str(int(root == mesa())),
            "NV_RUNTIME_VALIDATE_LOG": str(self._log),
            "VK_LAYER_MESSAGE_ID_FILTER": _FALSE_ALARM,
            "NODEVICE_SELECT": "1",
            "SHIM_NODE": f"/dev/fd/{self._node}",
        }
        if vendor.variable:
            self._environment[vendor.variable] = gpu
        self._start()

    def _start(self):
        self._process = subprocess.Popen(
            [*self._python, "-m", "drivers.serving"],
            env=self._environment,
            pass_fds=[self._node],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        self._left = _PIPELINES_PER_PROCESS
        self.name, self.features = pickle.load(self._process.stdout)

    def spills(self, shader):
        """Build the shader's pipeline, and give its `spills`."""
        if not self._left:
            self._process.communicate()
            self._start()
        self._left -= 1
        options = {
            "argument_bytes": shader.size,
            "subgroup_size": shader.subgroup_size,
            "constants": {0: 64} if shader.dynamic_shared else None,
        }
        pickle.dump((shader.spirv, options), self._process.stdin)
        self._process.stdin.flush()
        try:
            answer = pickle.load(self._process.stdout)
        except EOFError:
            self._left = 0
            raise Crash(f"the driver ended with status {self._process.wait()}") from None
        if isinstance(answer, Exception):
            raise answer
        return answer

    def close(self):
        """Gives what the validation layer has reported."""
        self._process.communicate()
        os.close(self._node)
        with self._folder:
            return self._log.read_text()

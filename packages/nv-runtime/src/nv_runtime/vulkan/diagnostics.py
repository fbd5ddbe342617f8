"""The switches that check the runtime's use of Vulkan and the modules it is given."""

from __future__ import annotations

import hashlib
import shutil
import subprocess
import sys
import warnings
from pathlib import Path

from nv_runtime.errors import ModuleError
from nv_runtime.settings import setting, switch
from nv_runtime.spirv.capabilities import OTHER_CAPABILITIES
from nv_runtime.spirv.words import without_mode

_MAXIMALLY_RECONVERGES = 6023
_MATRIX_CAPABILITIES = [
    OTHER_CAPABILITIES[name][0] for name in ("BFloat16TypeKHR", "CooperativeMatrixKHR")
]
_valid_modules: set[bytes] = set()


def validating() -> bool:
    return switch("NV_RUNTIME_VALIDATE", default=False)


def wants_layers() -> bool:
    return validating() and setting("NV_RUNTIME_VALIDATE") != "modules"


def report(message: str) -> None:
    print(f"nv_runtime: validation: {message}", file=sys.stderr)
    if log := setting("NV_RUNTIME_VALIDATE_LOG"):
        with open(log, "a", encoding="utf-8") as file:
            print(message, file=file)


def inspect_module(spirv: bytes, api_version: tuple[int, ...]) -> None:
    """Write out and validate a module that is about to reach the driver, as the switches ask."""
    folder = setting("NV_RUNTIME_DUMP")
    if not folder and not validating():
        return
    digest = hashlib.sha256(spirv).digest()
    if folder:
        Path(folder).mkdir(parents=True, exist_ok=True)
        Path(folder, f"{digest[:8].hex()}.spv").write_bytes(spirv)
    if validating() and digest not in _valid_modules and shutil.which("spirv-val"):
        complaint = _complaint(spirv, api_version)
        if f"operand: {_MAXIMALLY_RECONVERGES}" in complaint:
            # The tool is older than this execution mode, and can still check all the rest.
            complaint = _complaint(without_mode(spirv, _MAXIMALLY_RECONVERGES), api_version)
        if any(f"capability operand: {number}" in complaint for number in _MATRIX_CAPABILITIES):
            text = "spirv-val is too old to read modules that use matrix cores, so none is checked."
            warnings.warn(text, stacklevel=1)
        elif complaint:
            raise ModuleError(f"spirv-val refuses the module: {complaint}")
        _valid_modules.add(digest)


def _complaint(spirv: bytes, api_version: tuple[int, ...]) -> str:
    target = "vulkan1.3" if api_version >= (1, 3) else "vulkan1.2"
    command = ["spirv-val", "--target-env", target, "--scalar-block-layout", "-"]
    run = subprocess.run(command, input=spirv, capture_output=True, check=False)
    output = (run.stderr + run.stdout).decode(errors="replace")
    return (output or f"it ended with status {run.returncode}.") if run.returncode else ""

"""Numba's output for a kernel, kept beside each entry.

A process that loaded a kernel never ran Numba on it. If a global changes and the kernel is then
launched in another way, this is the only place that still has the value it must go on seeing.
"""

from __future__ import annotations

import base64
import json
import zlib
from collections.abc import Sequence
from types import SimpleNamespace
from typing import TYPE_CHECKING

from numba.core import funcdesc, ir, types, typing

from numba_vulkan.kernels.caching.encoding import decode, encode

if TYPE_CHECKING:
    from numba_vulkan.arrays import DeviceArray
    from numba_vulkan.frontend.translation.pipeline import VulkanCompileResult
    from numba_vulkan.kernels.specialization import Specialization
    from numba_vulkan.launch.dispatcher import VulkanDispatcher

#: The fields of a `Library` that refer to objects of the process, or have served their purpose.
_APART = ("callees", "captured", "user_files")


def packed(result: VulkanCompileResult, positions: dict[int, int]) -> str:
    """`positions` has the place of each device array, by its id, among those of the key."""
    libraries = [
        [
            encode({name: part for name, part in vars(library).items() if name not in _APART}),
            {name: positions[id(array)] for name, array in library.captured.items()},
        ]
        for library in result.library.closure()
    ]
    text = json.dumps([result.fndesc.mangled_name, libraries])
    return base64.b64encode(zlib.compress(text.encode(), 1)).decode()


def unpacked(
    text: str,
    dispatcher: VulkanDispatcher,
    spec: Specialization,
    arrays: Sequence[DeviceArray],
    classes: Sequence[type],
) -> VulkanCompileResult:
    """As much of the result as compiling a kernel needs."""
    from numba_vulkan.frontend.target.library import Library
    from numba_vulkan.frontend.translation.pipeline import VulkanCompileResult, context_for

    name, stored = json.loads(zlib.decompress(base64.b64decode(text)))
    root, *callees = libraries = [Library("") for _ in stored]
    for library, (parts, captured) in zip(libraries, stored, strict=True):
        vars(library).update(decode(parts, classes))
        library.captured = {symbol: arrays[at] for symbol, at in captured.items()}
    root.callees = dict.fromkeys(callees)
    return VulkanCompileResult(
        signature=typing.signature(types.none, *spec.argtypes),
        fndesc=funcdesc.ExternalFunctionDescriptor(name, types.none, spec.argtypes),
        library=root,
        entry_point=0,
        target_context=context_for(dispatcher._options(spec.mode)),
        func_ir=SimpleNamespace(loc=ir.Loc(*dispatcher._definition[:2])),
    )

"""The global memory in which a kernel keeps the arrays that the device has no room for."""

from __future__ import annotations

import math
import weakref
from collections.abc import Callable

import nv_runtime
from numba_vulkan.launch.grid import Triple, at_most, triple
from nv_compiler import Shader

FIELD = "nv.scratch"
#: The workgroups of one dispatch. So many fill a large GPU, and their shared arrays take 24 MiB.
_MOST_GROUPS = 512
#: Groups with large local arrays run in smaller dispatches. A GPU needs more of them to be busy.
_BYTES_ON_CPU, _BYTES_ON_GPU = 32 << 20, 256 << 20

Commands = nv_runtime.Stream | nv_runtime.Recording
#: The dispatches of a stream run one after another, so they can all use one buffer.
_buffers: weakref.WeakKeyDictionary[Commands, nv_runtime.Buffer] = weakref.WeakKeyDictionary()


def provide(
    commands: Commands, shader: Shader, workgroups: Triple, limits: Triple
) -> tuple[Triple, Callable[[bytes], bytes]]:
    """The largest dispatch, and a function that puts its memory's address among the arguments."""
    room = _BYTES_ON_CPU if commands.device.features.is_cpu else _BYTES_ON_GPU
    most = max(1, min(_MOST_GROUPS, room // shader.scratch_bytes))
    largest = at_most(most, triple(tuple(map(min, workgroups, limits))))
    needed = math.prod(largest) * shader.scratch_bytes
    buffer = _buffers.get(commands)
    if buffer is None or buffer.nbytes < needed:
        buffer = _buffers[commands] = commands.device.allocate(needed)
    if isinstance(commands, nv_runtime.Recording):
        commands.keep(buffer)
    offsets = [field.offset for field in shader.fields if field.source == FIELD]

    def place(block: bytes) -> bytes:
        for at in offsets:
            block = block[:at] + buffer.address.to_bytes(8, "little") + block[at + 8 :]
        return block

    return largest, place

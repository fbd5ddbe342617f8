"""Runs kernels written in LLVM IR, through nv-compiler and nv-runtime."""

import dataclasses
import struct

import numpy as np

import nv_compiler
from numba_vulkan.device import devices as runtime

DECLARATIONS = """
declare i32 @nv.local_id.x()
declare i32 @nv.local_id.y()
declare i32 @nv.group_id.x()
declare i32 @nv.group_id.y()
declare i32 @nv.local_size.x()
declare i32 @nv.num_groups.x()
declare void @nv.barrier()
declare i32 @nv.barrier.count(i1)
declare i32 @nv.warp.shuffle(i32, i32, i32)
declare i32 @nv.warp.ballot(i32, i1)
declare i32 @nv.warp.active()
define i32 @thread() {
  %local = call i32 @nv.local_id.x()
  %group = call i32 @nv.group_id.x()
  %size = call i32 @nv.local_size.x()
  %first = mul i32 %group, %size
  %id = add i32 %first, %local
  ret i32 %id
}
"""

#: Changes to the device's features: none, the least that Vulkan allows, and a GPU's passes.
FULL = {}
SMALL = {
    **dict.fromkeys(("int8", "int16", "int64", "float64", "storage8", "storage16"), False),
    **dict.fromkeys(("int64_atomics", "shared_int64_atomics", "memory_model"), False),
    **dict.fromkeys(("float_atomic_add", "shared_float_atomic_add"), frozenset()),
}
FAST = {"is_cpu": False}


class KernelFault(Exception):
    def __init__(self, fault, group, thread, values):
        self.fault, self.group, self.thread, self.values = fault, group, thread, values


def run(source, *args, groups=1, local=64, changes=FULL, shared=0, **options):
    """Run `@kernel`. Arrays are updated in place; gives the shader."""
    device = runtime.get_device()
    raw, features = device.raw, dataclasses.replace(device.features, **changes)
    groups, local = ((*np.atleast_1d(x).tolist(), 1, 1)[:3] for x in (groups, local))
    options = nv_compiler.Options(local_size=local, **options)
    shader = nv_compiler.compile_llvm(DECLARATIONS + source, "kernel", features, options)

    buffers = {id(a): raw.to_buffer(a) for a in args if isinstance(a, np.ndarray)}
    status = raw.to_buffer(bytes(struct.calcsize(nv_compiler.STATUS_FORMAT)))
    constants = raw.to_buffer(shader.constants or bytes(4))
    values = {i: buffers[id(a)].address if id(a) in buffers else a for i, a in enumerate(args)}
    values |= {"nv.status": status.address, "nv.constants": constants.address, "nv.fault_base": 1}
    locks = raw.to_buffer(bytes(nv_compiler.shader.LOCK_BYTES))
    values["nv.locks"] = locks.address
    values |= {f"nv.groups.{axis}": count for axis, count in zip("xyz", groups, strict=True)}
    pipeline = raw.pipeline(
        shader.spirv,
        check_loops=False,
        argument_bytes=shader.size,
        subgroup_size=shader.subgroup_size,
        constants={0: shared} if shader.dynamic_shared else None,
    )
    raw.default_stream.launch(pipeline, shader.workgroups(groups), shader.pack(values))
    for array in args:
        if id(array) in buffers:
            raw.default_stream.download(buffers[id(array)], array)
    _, code, *rest = struct.unpack(nv_compiler.STATUS_FORMAT, status.read().tobytes())
    if code:
        raise KernelFault(shader.faults[code - 1], rest[:3], rest[3:6], rest[6:])
    return shader

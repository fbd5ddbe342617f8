"""A kernel built with llvmlite, compiled by nv-compiler and run by nv-runtime. No Numba."""

import struct

import numpy as np
from llvmlite import ir

import nv_compiler
import nv_runtime

THREADS = 64


def hypotenuses() -> ir.Module:
    """out[i] = hypot(x[i], side), for each i below count."""
    word, real, pointer = ir.IntType(32), ir.FloatType(), ir.PointerType()
    module = ir.Module()
    kernel = ir.Function(
        module, ir.FunctionType(ir.VoidType(), [pointer, pointer, real, word]), "kernel"
    )
    x, out, side, count = kernel.args
    b = ir.IRBuilder(kernel.append_basic_block())

    def call(name, result, *args):
        signature = ir.FunctionType(result, [arg.type for arg in args])
        return b.call(ir.Function(module, signature, name), args)

    i = b.add(b.mul(call("nv.group_id.x", word), word(THREADS)), call("nv.local_id.x", word))
    with b.if_then(b.icmp_unsigned("<", i, count)):
        value = b.load(b.gep(x, [i], source_etype=real), typ=real)
        b.store(call("hypotf", real, value, side), b.gep(out, [i], source_etype=real))
    b.ret_void()
    return module


def main() -> None:
    x = np.arange(1000, dtype=np.float32)
    with nv_runtime.open_device() as device:
        features = nv_compiler.Features.of(device.features)
        options = nv_compiler.Options(local_size=(THREADS, 1, 1))
        shader = nv_compiler.compile_llvm(str(hypotenuses()), "kernel", features, options)

        source, out = device.to_buffer(x), device.allocate(x.nbytes)
        # Where a thread can fail, as when a driver cuts a loop short, it says so in this block.
        status = device.to_buffer(np.zeros(struct.calcsize(nv_compiler.STATUS_FORMAT), np.uint8))
        values: dict[int | str, float] = dict(enumerate([source.address, out.address, 3.0, len(x)]))
        values |= {"nv.status": status.address, "nv.fault_base": 1}

        pipeline = device.pipeline(shader.spirv, argument_bytes=shader.size)
        groups = shader.workgroups((-(-len(x) // THREADS), 1, 1))
        device.default_stream.launch(pipeline, groups, shader.pack(values))
        result = out.read(np.float32)
        if code := status.read(np.uint32)[1]:
            raise RuntimeError(f"the kernel failed: {shader.faults[code - 1]}")
    np.testing.assert_allclose(result, np.hypot(x, 3), rtol=1e-6)
    print(f"hypot(4, 3) = {result[4]}")


if __name__ == "__main__":
    main()

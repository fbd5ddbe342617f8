"""Small kernels in LLVM IR, and a way to compile them that checks the module."""

import os
import shutil
import subprocess
import warnings

from nv_compiler import Features, Options, compile_llvm

GPU = Features(
    **dict.fromkeys(("int8", "int16", "int64", "float64", "storage8", "storage16"), True),
    **dict.fromkeys(("int64_atomics", "shared_int64_atomics", "memory_model"), True),
    float_atomic_add=frozenset({32}),
    subgroup_size=32,
    subgroup_operations=frozenset({"vote", "ballot", "shuffle", "arithmetic"}),
    fused_multiply_add=frozenset({32, 64}),
    max_invocations=1024,
    max_local_size=(1024, 1024, 64),
)

IDS = """
declare i32 @nv.local_id.x()
declare i32 @nv.local_id.y()
declare i32 @nv.group_id.x()
declare i32 @nv.local_size.x()
declare void @nv.barrier()
define i32 @thread() {
  %local = call i32 @nv.local_id.x()
  %group = call i32 @nv.group_id.x()
  %size = call i32 @nv.local_size.x()
  %first = mul i32 %group, %size
  %id = add i32 %first, %local
  ret i32 %id
}
"""


def kernel(body, parameters="ptr %x, ptr %out, i32 %n", before=""):
    """`body` finds its thread in %i, and that thread's floats at %p and %q."""
    return f"""{IDS}{before}
define void @kernel({parameters}) {{
entry:
  %i = call i32 @thread()
  %p = getelementptr float, ptr %x, i32 %i
  %q = getelementptr float, ptr %out, i32 %i
  {body}
  ret void
}}
"""


def validate(spirv):
    if shutil.which("spirv-val") is None:
        assert not os.environ.get("CI"), "spirv-val is not installed"
        warnings.warn("spirv-val is not installed, so no module is validated", stacklevel=1)
        return
    command = ["spirv-val", "--target-env", "vulkan1.2", "-"]
    result = subprocess.run(command, input=spirv, capture_output=True)
    assert result.returncode == 0, (result.stdout + result.stderr).decode()


def compiled(source, features=GPU, **options):
    shader = compile_llvm(source, "kernel", features, Options(**options))
    validate(shader.spirv)
    return shader


def instructions(shader):
    """The opcode and operands of each instruction."""
    words, at, found = memoryview(shader.spirv).cast("I"), 5, []
    while at < len(words):
        found.append((words[at] & 0xFFFF, list(words[at + 1 : at + (words[at] >> 16)])))
        at += words[at] >> 16
    return found

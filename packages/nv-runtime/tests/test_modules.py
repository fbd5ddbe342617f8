import os
import random
import struct

import numpy as np
import pytest

import nv_runtime as rt
from nv_runtime.spirv.loop_check import with_loop_check
from runtime_rig import AFFINE, SAXPY, assemble, glsl

RICH = """
layout(local_size_x_id = 0, local_size_y = 2) in;
layout(constant_id = 1) const int WIDTH = 8;
layout(constant_id = 2) const float SCALE = 1.5;
layout(constant_id = 3) const bool NEGATE = false;
struct Pair { int first; float second; };
layout(set = 0, binding = 2) uniform Settings { vec4 bias; int count; } settings;
layout(set = 2, binding = 0) readonly buffer In { float values[]; } inputs[2];
layout(set = 2, binding = 1) writeonly buffer Out { float results[]; };
layout(push_constant) uniform Arguments {
    uint index; vec3 v; layout(row_major) mat2x3 m; float list[2]; Pair pair;
};
shared float tile[WIDTH * 2 + 1];
void main() {
    tile[0] = SCALE;
    barrier();
    results[0] = NEGATE ? -tile[0] : tile[0];
    results[1] = inputs[0].values[index] - inputs[1].values[index];
    results[2] = settings.bias.y + settings.count;
    results[3] = v.z;
    results[4] = m[1][2];
    results[5] = m[0][1];
    results[6] = list[1] + pair.first * pair.second;
    results[7] = gl_WorkGroupSize.x * WIDTH;
}
"""

TWO_ENTRIES = """
OpCapability Shader
{capability}
OpMemoryModel Logical GLSL450
OpEntryPoint GLCompute %one "one" %out
OpEntryPoint GLCompute %two "two"
OpExecutionMode %one LocalSize 1 1 1
OpExecutionMode %two LocalSize 2 3 4
{mode}
OpDecorate %block Block
OpMemberDecorate %block 0 Offset 0
OpDecorate %out DescriptorSet 0
OpDecorate %out Binding 5
%void = OpTypeVoid
%signature = OpTypeFunction %void
%uint = OpTypeInt 32 0
%block = OpTypeStruct %uint
%pointer = OpTypePointer StorageBuffer %block
%out = OpVariable %pointer StorageBuffer
%seven = OpConstant %uint 7
%value = OpConstantComposite %block %seven
%one = OpFunction %void None %signature
%start = OpLabel
OpStore %out %value
OpReturn
OpFunctionEnd
%two = OpFunction %void None %signature
%begin = OpLabel
OpReturn
OpFunctionEnd
"""


@pytest.mark.parametrize("target", ["vulkan1.0", "vulkan1.2", "vulkan1.3"])
def test_a_glslang_shader_runs_on_numpy_arrays(device, target):
    if target == "vulkan1.3" and device.info.api_version < (1, 3):
        pytest.skip("the device has Vulkan 1.2")
    x, y = np.arange(100, dtype=np.float32), np.ones(200, np.float32)
    x.flags.writeable = False
    saxpy = device.pipeline(glsl(SAXPY, target))
    saxpy.run(2, x[::-1], y[::2], a=0.5)
    np.testing.assert_array_equal(y[::2], 1 + x[::-1] / 2)
    assert (y[1::2] == 1).all()
    saxpy.run(4, y, y, a=-1)
    assert not y.any()


@pytest.mark.parametrize("target", ["vulkan1.0", "vulkan1.3"])
def test_reflection_finds_the_whole_interface(target):
    module = rt.read_module(glsl(RICH, target), {0: 4, "WIDTH": 10})
    entry = module.entry_point()
    assert (entry.name, entry.local_size, entry.shared_bytes) == ("main", (4, 2, 1), 84)
    assert module.capabilities == {"Shader"}
    assert [(c.name, c.dtype, c.value) for c in module.constants] == [
        ("_0", "u4", 4),
        ("WIDTH", "i4", 10),
        ("SCALE", "f4", 1.5),
        ("NEGATE", "?", False),
    ]
    single = np.dtype("f4")
    assert entry.bindings == (
        rt.Binding(0, 2, 0, "settings", "uniform", 20, None, False),
        rt.Binding(2, 0, 0, "inputs[0]", "storage", 0, single, False, 4),
        rt.Binding(2, 0, 1, "inputs[1]", "storage", 0, single, False, 4),
        rt.Binding(2, 1, 0, "results", "storage", 0, single, True, 4),
    )
    assert [(f.name, f.offset, f.shape) for f in entry.push_constants] == [
        ("index", 0, ()),
        ("v", 16, (3,)),
        ("m", 32, (2, 3)),
        ("list", 56, (2,)),
        ("pair.first", 64, ()),
        ("pair.second", 68, ()),
    ]
    assert entry.push_constant_bytes == 72


def test_constants_and_every_kind_of_argument_reach_the_shader(device):
    pipeline = device.pipeline(glsl(RICH), constants={0: 4, "SCALE": 2.25, "NEGATE": True})
    settings = np.array([((0, 0.5, 0, 0), 3)], "4f4,i4")
    out = np.zeros(8, np.float32)
    values = {"index": 1, "v": (1, 2, 3), "m": [[1, 2, 3], [4, 5, 6]], "list": [0, 10]}
    values |= {"pair.first": -2, "pair.second": 1.5}
    pipeline.run(
        1, settings, np.float32([0, 9]), device.to_buffer(np.float32([0, 4])), out, **values
    )
    assert out.tolist() == [-2.25, 5, 3.5, 3, 6, 2, 7, 32]
    with pytest.raises(rt.ArgumentError, match="'settings' has 16 bytes and needs at least 20"):
        pipeline.run(1, np.zeros(4, "f4"), out.copy(), out.copy(), out, **values)


def test_an_entry_point_is_chosen_by_name(device):
    spirv = assemble(TWO_ENTRIES.format(capability="", mode=""))
    two = rt.read_module(spirv).entry_point("two")
    assert (two.local_size, two.bindings) == ((2, 3, 4), ())
    one, out = device.pipeline(spirv, entry="one"), device.allocate(4)
    device.default_stream.launch(one, 1, buffers={"_0_5": out})
    assert out.read(np.uint32)[0] == 7
    for name in (None, "three"):
        with pytest.raises(rt.ArgumentError, match=r"entry points \('one', 'two'\)"):
            device.pipeline(spirv, entry=name)


def test_arguments_that_do_not_match_are_refused(device, affine):
    saxpy, x = device.pipeline(glsl(SAXPY)), np.ones(8, np.float32)
    buffer = device.allocate(1024)
    for attempt, message in (
        (lambda: saxpy.run(1, x, a=1), r"binds 2 buffers \(x, y\); got 1"),
        (lambda: saxpy.run(1, x, x), r"push constants are \(a\); got \(\)"),
        (lambda: saxpy.run(1, x, x, a=1, b=2), r"got \(a, b\)"),
        (lambda: saxpy.run(1, x, x, a="1"), "'a' takes float32; got '1'"),
        (lambda: saxpy.run(1, x, x, a=[1, 2]), "'a' takes float32"),
        (lambda: saxpy.run(1, x, np.ones(8), a=1), "'y' holds float64; the module expects float32"),
        (lambda: saxpy.run(1, x.astype(">f4"), x, a=1), "'x' holds >f4"),
        (lambda: saxpy.run(1, [1.0], x, a=1), "must be an array or a Buffer, not list"),
        (lambda: saxpy.run(1, x, np.broadcast_to(x, 8), a=1), "'y' is read-only"),
        (lambda: saxpy.run(1, x[1:], x[:-1], a=1), "overlaps another"),
        (lambda: saxpy.run(1, x, x[:0], a=1), "'y' has 0 bytes"),
        (lambda: saxpy.run(1, x, buffer.view(1), a=1), "must start at a multiple of"),
        (lambda: device.default_stream.launch(saxpy, 1, bytes(4), {"x": buffer}), "got x"),
        (lambda: device.default_stream.launch(saxpy, 1, bytes(4), [x, x]), "expected a Buffer"),
        (lambda: affine.pack(x=buffer, a=-1, b=0, n=0), "'a' takes uint32; got -1"),
        (lambda: affine.pack(x=buffer, a=2**32, b=0, n=0), "'a' takes uint32"),
        (lambda: affine.pack(x=buffer, a=1.5, b=0, n=0), "'a' takes uint32"),
        (lambda: device.pipeline(glsl(RICH), constants={9: 1}), "no specialization constant 9"),
        (lambda: device.pipeline(glsl(RICH), constants={"WIDTH": 0.5}), "'WIDTH' takes int32"),
    ):
        with pytest.raises(rt.ArgumentError, match=message):
            attempt()
    assert x.tolist() == [1] * 8


def test_items_that_lack_the_modules_padding_are_refused(device):
    source = "%s layout(binding = 0) buffer B { %s x[]; }; void main() { x[1].z = 7; }"
    vectors = device.pipeline(glsl(source % ("", "vec3")))
    records = device.pipeline(glsl(source % ("struct S { vec2 v; int z; };", "S")))
    for pipeline, array, message in (
        (vectors, np.zeros((4, 3), "f4"), "items of 12 bytes; the module's are 16 bytes apart"),
        (records, np.zeros(4, "2f4,i4"), "items of 12 bytes"),
        (records, np.zeros(4, "2f4,i4,2i4"), "items of 20 bytes"),
        (records, np.zeros(4, "2f4,>i4,i4"), "other byte order"),
    ):
        with pytest.raises(rt.ArgumentError, match=message):
            pipeline.run(1, array)
    vectors.run(1, rows := np.zeros((4, 4), "f4"))
    records.run(1, padded := np.zeros(4, "2f4,i4,i4"))
    assert rows[1, 2] == padded["f1"][1] == 7


def test_what_the_device_lacks_is_refused_before_the_driver_sees_it(census):
    doubles = "layout(binding = 0) buffer B { double d; }; void main() { d *= 2; }"
    image = """
        layout(binding = 0, r32f) uniform image2D i;
        void main() { imageStore(i, ivec2(0), vec4(0)); }
    """
    preserving = TWO_ENTRIES.format(
        capability="OpCapability SignedZeroInfNanPreserve",
        mode="OpExecutionMode %one SignedZeroInfNanPreserve 64",
    )
    mask = {**rt.PROFILES["minimum"], "preserve_specials": {32}, "max_storage_bindings": 3}
    with rt.open_device(mask=mask) as device:
        for spirv, options, error, message in (
            (glsl(doubles), {}, rt.FeatureError, "needs Float64, which .* lacks"),
            (glsl(image), {}, rt.FeatureError, "binding 'i' is an image"),
            (assemble(preserving), {"entry": "one"}, rt.FeatureError, "needs SignedZeroInfNan"),
            (glsl(RICH), {"constants": {0: 129}}, rt.LimitError, "129 invocations along x"),
            (glsl(RICH), {"constants": {0: 65}}, rt.LimitError, "130 invocations in a workgroup"),
            (glsl(RICH), {"constants": {1: 2048}}, rt.LimitError, "16,388 bytes of shared.*16,384"),
            (glsl(RICH.replace("inputs[2]", "inputs[3]")), {}, rt.LimitError, "4 storage buffers"),
            (glsl(RICH.replace("list[2]", "list[20]")), {}, rt.LimitError, "144 bytes of push"),
        ):
            with pytest.raises(error, match=message):
                device.pipeline(spirv, **options)
        assert "vkCreateShaderModule" not in census.calls


def test_a_buffer_too_large_for_a_descriptor_is_refused():
    with rt.open_device(mask={"max_storage_binding_bytes": 64}) as device:
        x = np.ones(17, np.float32)
        with pytest.raises(rt.LimitError, match=r"has 68 bytes; .* binds at most 64"):
            device.pipeline(glsl(SAXPY)).run(1, x, x, a=1)


def test_what_is_no_compute_module_is_refused(device):
    swapped = np.frombuffer(glsl(SAXPY), "<u4").astype(">u4").tobytes()
    for data, message in (
        (b"", "not SPIR-V"),
        (SAXPY.encode(), "not SPIR-V"),
        ("shader.spv", "as bytes, not as str"),
        (swapped, "big-endian"),
        (glsl("void main() {}", stage="frag"), "no compute shader"),
    ):
        with pytest.raises(rt.ModuleError, match=message):
            device.pipeline(data)


def test_a_module_cut_anywhere_is_refused():
    spirv = glsl("layout(binding = 0) buffer B { int n; }; void f() { n++; } void main() { f(); }")
    for length in range(len(spirv)):
        with pytest.raises(rt.ModuleError, match=r"truncated|not SPIR-V"):
            rt.read_module(spirv[:length])


def mutate(rng, words):
    words = list(words)
    for _ in range(rng.choice((1, 1, 2, 4))):
        at, other = rng.randrange(len(words)), rng.randrange(len(words))
        match rng.randrange(7):
            case 0:
                words[at] ^= 1 << rng.randrange(32)
            case 1:
                words[at] = rng.choice((0, 1, 2**31 - 1, 2**31, 2**32 - 1, rng.getrandbits(32)))
            case 2:
                words[at] = words[other]
            case 3:
                words[at] = words[at] & 0xFFFF0000 | rng.randrange(80)
            case 4:
                del words[at : at + rng.randint(1, 5)]
            case 5:
                words[at:at] = words[other : other + (words[other] >> 16) % 16]
            case 6:
                words[at] = rng.randrange(words[3] % 200 + 1)
    return struct.pack(f"<{len(words)}I", *words)


def test_mutated_modules_give_only_module_errors():
    """NV_FUZZ_RUNS sets the length of the run."""
    seeds = [glsl(AFFINE), glsl(SAXPY, "vulkan1.0"), glsl(RICH), glsl(RICH, "vulkan1.3")]
    seeds = [np.frombuffer(seed, "<u4").tolist() for seed in seeds]
    rng, runs, refused = random.Random(0), int(os.environ.get("NV_FUZZ_RUNS", 4000)), 0
    for _ in range(runs):
        try:
            spirv = mutate(rng, rng.choice(seeds))
            name = rt.read_module(spirv).entry_points[0].name
            with_loop_check(spirv, name, 0)
        except rt.ModuleError:
            refused += 1
    assert 0.1 < refused / runs < 0.9

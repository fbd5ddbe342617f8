"""`jit` and the members of `VulkanDispatcher`."""

import pickle
import subprocess
import sys
import threading

import numba
import numpy as np
import pytest
from numba import float32, float64, int32, types
from numba.extending import overload

import numba_vulkan as nv
from numba_vulkan.base.parameters import Parameter
from numba_vulkan.compiler import compile_kernel
from numba_vulkan.dispatcher import VulkanDispatcher
from numba_vulkan.narrowing import Mode
from numba_vulkan.stubs import global_id

VECTOR = float32[::1]
SPIRV_MAGIC = b"\x03\x02\x23\x07"


def scale(x, out, factor=2):
    i = global_id(0)
    if i < len(x):
        out[i] = factor * x[i]


def weigh(x, weight=0.5, *rest):
    return x * weight + len(rest)


def test_options_become_attributes():
    plain = nv.jit(scale)
    assert isinstance(plain, VulkanDispatcher)
    assert (plain.py_func, plain.__name__, plain.overloads) == (scale, "scale", {})
    assert plain.targetdescr.target_context.typing_context is plain.targetdescr.typing_context
    defaults = {"fastmath": False, "narrow_math": False, "boundscheck": False}
    defaults |= {"error_model": "numpy", "narrow": None, "cache": False}
    chosen = dict.fromkeys(defaults, True) | {"error_model": "python", "narrow": "ints"}
    for dispatcher, expected in [
        (plain, defaults),
        (VulkanDispatcher(scale), defaults),
        (nv.jit(**chosen, nopython=True, parallel=True, inline="always")(scale), chosen),
        (VulkanDispatcher(scale, chosen), chosen),
    ]:
        assert {name: getattr(dispatcher, name) for name in expected} == expected
    assert chosen.items() <= nv.jit(scale, **chosen).targetoptions.items()


def test_bad_arguments_of_jit():
    with pytest.raises(ValueError, match="error_model must be 'numpy' or 'python', not 'c'"):
        nv.jit(scale, error_model="c")
    with pytest.raises(TypeError, match="jit takes a Python function, not 3"):
        nv.jit(3)
    with pytest.warns(UserWarning, match="no option 'boundcheck'.* mean 'boundscheck'"):
        nv.jit(boundcheck=True)


def test_compiling_as_a_callee():
    function = nv.jit(weigh)
    args = (float32, float64, types.StarArgTuple(()))
    with pytest.raises(KeyError):
        function.get_overload(args)
    result = function.compile_device(args)
    assert type(result).__name__ == "VulkanCompileResult"
    assert result.signature == float64(*args)
    assert function.overloads == {args: result}
    assert function.nopython_signatures == [result.signature]
    assert function.compile_device(args) is function.get_compile_result(result.signature) is result
    entry = function.get_overload(args)
    assert type(entry) is int and entry == function.get_overload(result.signature)

    converting = function.compile_device((int32, *args[1:]), float32)
    assert converting.signature.return_type == float32
    assert converting.entry_point != entry


def test_folding_and_templates():
    function = nv.jit(weigh)
    pysig, args = function.fold_argument_types((int32,), {})
    assert list(pysig.parameters) == ["x", "weight", "rest"]
    assert args == (int32, types.Omitted(0.5), types.StarArgTuple(()))
    assert function.fold_argument_types((), {"weight": float32, "x": int32})[1][:2] == (
        int32,
        float32,
    )

    template, pysig, args, kws = function.get_call_template((int32, float32, int32, int32), {})
    assert (args, kws) == ((int32, float32, types.StarArgTuple((int32, int32))), {})
    assert template.cases == function.nopython_signatures == [float64(*args)]


def test_modes_are_kept_apart():
    callee = nv.jit(lambda x: x + 1)
    seen = []

    def observe():
        """Its overload runs while the kernel compiles."""

    @overload(observe, target="vulkan")
    def _observe():
        seen.append((kernel.is_compiling, callee.is_compiling, len(callee.overloads)))
        return lambda: None

    @nv.jit
    def kernel(x):
        observe()
        x[0] = callee(x[0])

    kernel.compile((VECTOR,))
    exact = callee.overloads[(float32,)]
    kernel.compile((VECTOR,), mode=Mode(ints=True))
    assert callee.overloads[(float32,)] is not exact
    assert set(seen) == {(True, False, 0)} and len(seen) >= 2
    assert not kernel.is_compiling


def test_compile_needs_no_device_and_remembers():
    kernel = nv.jit(scale)
    argtypes = (float32[:], VECTOR, float32)
    compiled = kernel.compile(argtypes)
    assert compiled.spirv.startswith(SPIRV_MAGIC)
    assert "fmul" in compiled.llvm_ir and "Shader" in compiled.capabilities
    assert compiled.parameters == (
        *(Parameter((0,), part) for part in ("data", "shape", "stride")),
        *(Parameter((1,), part) for part in ("data", "shape")),
        Parameter((2,), "value"),
    )
    assert kernel.compile(argtypes) is kernel.compile("void(f4[:], f4[::1], f4)") is compiled
    sizes = [kernel.compile(argtypes, ndim).local_size for ndim in (1, 2, 3)]
    assert sizes == [(64, 1, 1), (8, 8, 1), (4, 4, 4)]
    assert kernel.compile(argtypes, local_size=32).local_size == (32, 1, 1)
    assert len(kernel.overloads) == 1
    assert compile_kernel(kernel, compiled.specialization).spirv == compiled.spirv


def test_aliases_keep_a_load_behind_a_store():
    @nv.jit
    def kernel(a, b):
        a[0] = 1
        b[0] = 2
        a[1] = a[0]

    assert "load" not in kernel.compile((VECTOR, VECTOR)).llvm_ir
    assert "load" in kernel.compile((VECTOR, VECTOR), aliases=[(1, 0)]).llvm_ir


def test_keyword_default_and_star_arguments_of_a_launch():
    x, out = np.arange(4.0), np.zeros(4)
    launch = nv.jit(scale).forall(4)
    launch(x, out)
    assert (out == 2 * x).all()
    launch(factor=3, out=out, x=x)
    assert (out == 3 * x).all()
    with pytest.raises(TypeError, match="missing a required argument: 'out'"):
        launch(x)

    @nv.jit
    def total(out, *values):
        out[0] = sum(values)

    for values in [(1, 2, 3), (5,)]:
        total[1, 1](out, *values)
        assert out[0] == sum(values)


def test_a_function_as_an_argument():
    @nv.jit
    def apply(function, x):
        x[0] = function(x[0])

    x = np.array([3.0])
    apply[1, 1](nv.jit(lambda value: value + 1), x)
    apply[1, 1](numba.njit(lambda value: value * 10), x)
    assert x[0] == 40


def test_explicit_signatures_compile_at_once_and_convert():
    kernel = nv.jit(["void(f4[:], f4[:], i4)", "void(f8[:], f8[:], f8)"])(scale)
    assert len(kernel.signatures) == 2
    x, out = np.float32([1, 2]), np.zeros(2, np.float32)
    kernel.forall(2)(x, out, 3)
    assert out.tolist() == [3, 6]
    with pytest.raises(TypeError, match="No matching definition"):
        kernel.forall(2)(np.int8([1, 2]), out, 3)

    truncated = nv.jit("int32(int32)")(lambda value: value)

    @nv.jit
    def caller(x):
        x[0] = truncated(x[0] + 0.75)

    caller[1, 1](x)
    assert x[0] == 1


def test_inspection(capsys):
    kernel = nv.jit(scale)
    argtypes = (VECTOR, VECTOR, float32)
    compiled = kernel.compile(argtypes)
    assert kernel.inspect_llvm() == {argtypes: compiled.llvm_ir}
    assert kernel.inspect_spirv(argtypes) == compiled.spirv
    kernel.inspect_types()
    shown = capsys.readouterr().out
    assert "out[i] = factor * x[i]" in shown and ":: float32" in shown

    callee = nv.jit("f4(f4)")(lambda x: x * x)
    assert "fmul" in callee.inspect_llvm((float32,))


def test_pickling():
    kernel = nv.jit(scale, narrow=False)
    assert pickle.loads(pickle.dumps(kernel)) is kernel

    offset = nv.jit(lambda x: x + 2**40)

    @nv.jit("void(i8[:])", narrow=False)
    def local(x):
        nv.atomic.add(x, 0, offset(nv.global_id(0)))

    program = (
        "import pickle, sys, numpy; x = numpy.ones(1, 'i8');"
        "pickle.load(sys.stdin.buffer)[1, 1](x); print(x[0])"
    )
    command = [sys.executable, "-c", program]
    child = subprocess.run(command, input=pickle.dumps(local), capture_output=True)
    assert child.stdout.strip() == b"1099511627777", child.stderr.decode()


def test_threads_share_one_compilation():
    kernel, compiled = nv.jit(scale), []
    threads = [
        threading.Thread(target=lambda: compiled.append(kernel.compile((VECTOR, VECTOR, int32))))
        for _ in range(8)
    ]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert len(compiled) == 8 and len(set(map(id, compiled))) == 1


def test_importing_loads_no_driver_no_compiler_and_no_cuda():
    program = "import sys, numba_vulkan; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    heavy = {"vulkan", "nv_runtime", "nv_compiler", "numba.cuda", "numba.np.arrayobj"}
    assert not heavy.intersection(loaded)

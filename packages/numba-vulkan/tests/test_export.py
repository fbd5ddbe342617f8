"""A kernel in a file gives what the compiled one gives, with nv-runtime alone."""

import dataclasses
import math
import random
import subprocess
import sys
import zipfile

import ml_dtypes
import numpy as np
import pytest

import numba_vulkan as nv
import nv_runtime
from launch_kernels import store
from nv_runtime.exported import format

WEIGHTS = np.array([3, 5, 7], np.int16)


class Negative(ValueError):
    pass


@nv.jit
def blend(x, out, total, gain, shift=-3, turn=2j):
    i, j = nv.global_id(0), nv.global_id(1)
    if i < out.shape[0] and j < out.shape[1]:
        if x[i] < 0:
            raise Negative("below zero", x[i])
        out[i, j] = math.sqrt(x[i]) * gain + WEIGHTS[j % 3] + shift + turn.imag
        nv.atomic.add(total, 0, nv.subgroup.size() > 0)


def arguments():
    x, out = np.arange(20, dtype=np.float32)[::2], np.zeros((10, 7), order="F")
    return [x, out, np.zeros(1, np.int32), 0.1, -3, 2j]


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    path = tmp_path_factory.mktemp("export") / "blend.kernel"
    blend.export(path, *arguments(), local_size=(4, 4))
    return path


@pytest.mark.parametrize("mask", [{}, {"max_groups": (2, 1, 1)}, nv_runtime.PROFILES["minimum"]])
def test_it_gives_the_same_bits_on_any_device(path, mask):
    x, out, total, *numbers = arguments()
    with nv_runtime.open_device(mask={**mask, "subgroup_operations": ["vote"]}) as device:
        nv_runtime.load_kernel(path, device).forall(out.shape)(x, out, total, *numbers)
    expected = np.sqrt(x).astype(float)[:, None] * 0.1 + WEIGHTS[np.arange(7) % 3] + -3 + 2.0
    assert out.tolist() == expected.tolist() and total[0] == 70


@pytest.mark.needs("int64", "is_cpu")  # NVIDIA's driver has a level of its own.
def test_a_driver_that_breaks_int64_gets_no_module_that_computes_with_it(tmp_path):
    @nv.jit(narrow=False)
    def shift(a):
        a[0] = a[1] >> a[2]

    shift.export(tmp_path / "shift.kernel", a := np.array([0, -(2**50), 40]), local_size=1)
    info = nv_runtime.find_device()
    faults = {"caps_loops": False, "fences_wait": False, "breaks_int64": True}
    with nv_runtime.Device(info, dataclasses.replace(info.features, **faults)) as device:
        kernel = nv_runtime.load_kernel(tmp_path / "shift.kernel", device)
        kernel[1](a)
        text = subprocess.check_output(["spirv-dis", "-"], input=kernel._runner(1).build.spirv)
    assert a[0] == -1024
    assert b"OpShiftRightArithmetic %uint" in text and b"OpShiftRightArithmetic %ulong" not in text


def test_it_runs_without_numba_and_the_compiler(path):
    script = f"""
import sys
sys.modules.update(dict.fromkeys(["numba", "llvmlite", "nv_compiler", "numba_vulkan"]))
import numpy as np, nv_runtime
out, total = np.zeros((1, 2)), np.zeros(1, np.int32)
nv_runtime.load_kernel({str(path)!r})[1](np.full(1, 4, "f4"), out, total, 1, turn=0, shift=1)
print(out.tolist())
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "[[6.0, 8.0]]\n"


def test_its_exceptions_name_the_line(path):
    args = arguments()
    args[0][3] = -2
    with pytest.raises(ValueError) as raised:
        nv_runtime.load_kernel(path).forall((10, 7))(*args)
    assert raised.value.args == ("below zero", -2.0)
    assert (
        'raise Negative("below zero", x[i])\nIt stands for Negative.' in raised.value.__notes__[0]
    )


@pytest.mark.parametrize(
    ("index", "value", "message"),
    [
        (0, np.zeros(10), "'x' .* float32, not a 1-d one of float64"),
        (1, [[0.0]], "'out' .* not a list"),
        (2, np.frombuffer(bytes(4), np.int32), "'total' .* read-only"),
        (3, "1", "'gain' .* number"),
        (4, 1.5, "'shift' .* int64, not 1.5"),
        (4, 2**31, "'shift' .* between"),
    ],
)
def test_a_wrong_argument_is_refused_by_name(path, index, value, message):
    args = arguments()
    args[index] = value
    with pytest.raises(nv_runtime.ArgumentError, match=message):
        nv_runtime.load_kernel(path)[1](*args)


def test_numbers_keep_their_defaults(path):
    kernel, given, left_out = nv_runtime.load_kernel(path), arguments(), arguments()[:4]
    kernel.forall((10, 7))(*given)
    kernel.forall((10, 7), local_size=(4, 4))(*left_out)
    assert given[1].tolist() == left_out[1].tolist()
    with pytest.raises(nv_runtime.ArgumentError, match=r"exported for workgroups of \(4, 4, 1\)"):
        kernel.forall(4, local_size=32)


def test_missing_and_overlapping_arguments_are_refused(path):
    launch, (x, _, _, *numbers) = nv_runtime.load_kernel(path)[1], arguments()
    with pytest.raises(nv_runtime.ArgumentError, match=r"takes \(x, out, .* 'out' is missing"):
        launch(x)
    with pytest.raises(nv_runtime.ArgumentError, match=r"'x' and 'total' .* overlap"):
        launch(x, np.zeros((1, 1)), x[:1].view(np.int32), *numbers)


def test_a_damaged_file_is_refused_or_reads_as_before(path, tmp_path):
    data, rng, copy = path.read_bytes(), random.Random(0), tmp_path / "copy"
    whole, refused = format.read(path), 0
    for _ in range(100):
        at = rng.randrange(len(data))
        copy.write_bytes(data[:at] + bytes([data[at] ^ 16]) + data[at + 1 :] * rng.randrange(2))
        try:
            assert format.read(copy) == whole
        except nv_runtime.ModuleError:
            refused += 1
    assert refused > 80


def test_a_foreign_or_later_file_is_refused(path, tmp_path, monkeypatch):
    zipfile.ZipFile(tmp_path / "other", "w").close()
    with pytest.raises(nv_runtime.ModuleError, match="no exported kernel"):
        nv_runtime.load_kernel(tmp_path / "other")
    with monkeypatch.context() as later:
        later.setattr(format, "VERSION", format.VERSION + 1)
        format.write(tmp_path / "later", dataclasses.replace(format.read(path), builds=[]))
    with pytest.raises(nv_runtime.ModuleError, match="Upgrade nv-runtime"):
        nv_runtime.load_kernel(tmp_path / "later")


def test_what_cannot_be_exported_leaves_no_file(tmp_path):
    with pytest.raises(nv.UnsupportedError, match="cannot be exported, since it prints"):
        nv.jit(lambda n: print(n)).export(tmp_path / "k", 1)
    with pytest.raises(TypeError, match=r"argument 'pair' .* only arrays and numbers"):
        nv.jit(lambda pair: None).export(tmp_path / "k", (1, 2))
    assert list(tmp_path.iterdir()) == []


def test_arrays_of_bfloat16_keep_their_dtype(tmp_path):
    values = np.arange(2).astype(ml_dtypes.bfloat16)
    with pytest.raises(TypeError, match=r"'value' .* only in arrays"):
        store.export(tmp_path / "k", values, values[0])
    store.export(tmp_path / "k", values, np.float32(0), local_size=1)
    kernel = nv_runtime.load_kernel(tmp_path / "k")
    kernel[1](values, 2.5)
    assert values.tolist() == [2.5, 1]
    with pytest.raises(nv_runtime.ArgumentError, match="of bfloat16, not a 1-d one of float16"):
        kernel[1](np.zeros(2, np.float16), 2.5)
    with pytest.raises(nv_runtime.ArgumentError, match="needs a grid first"):
        kernel(values, 2.5)

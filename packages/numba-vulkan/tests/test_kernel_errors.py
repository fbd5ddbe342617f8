"""Exceptions that kernels raise, and what is refused before they run."""

import contextlib
import ctypes
import math
import pickle
import re
import traceback
from types import FunctionType

import numba
import numpy as np
import pytest
from numba import types
from numba.core.errors import TypingError
from numba.extending import register_jitable

import numba_vulkan as nv
from kernel_checks import not_seven, run
from numba_vulkan import cuda
from numba_vulkan.dispatcher import raise_kernel_error
from nv_autotune.forks import autotune

VECTOR = types.float32[::1]


class Diverged(ArithmeticError):
    pass


@nv.jit
def checked_root(x):
    if x < 0:
        raise Diverged("negative", x, np.int8(-3), x < -1)
    return math.sqrt(x)


@nv.jit
def roots(x):
    i = nv.global_id(0)
    not_seven(x[i])
    x[i] = checked_root(x[i])


def test_an_exception_keeps_its_type_and_arguments_and_says_where():
    x = np.ones(8, np.float32)
    x[6] = -2.5
    with pytest.raises(Diverged) as caught:
        roots[2, 4](x)
    assert caught.value.args == ("negative", -2.5, -3, True)
    inner, outer = (f.py_func.__code__.co_firstlineno for f in (checked_root, roots))
    assert caught.value.__notes__ == [
        "Raised in kernel 'roots' by thread (2, 0, 0) of group (1, 0, 0)\n"
        f'  test_kernel_errors.py:{inner + 3}: raise Diverged("negative", x, np.int8(-3), x < -1)\n'
        f"  test_kernel_errors.py:{outer + 4}: x[i] = checked_root(x[i])"
    ]

    with pytest.raises(AssertionError, match="seven"):
        roots[2, 4](np.full(8, 7, np.float32))
    x = np.full(8, 4, np.float32)
    roots[2, 4](x)
    assert (x == 2).all()


def test_an_exception_takes_an_f_string():
    def kernel(x, i):
        raise ValueError(f"{{{__name__}}}: {x[i]:6.2f} at {i=:#x} of {x.shape} is {i > 0!r}")

    with pytest.raises(ValueError) as expected:
        kernel(np.arange(20.0) / 3, 17)
    with pytest.raises(ValueError) as caught:
        nv.jit(kernel)[1, 1](np.arange(20.0) / 3, 17)
    assert caught.value.args == expected.value.args


def test_an_asynchronous_error_says_so():
    with pytest.raises(Diverged) as caught:
        roots[2, 4](nv.to_device(np.full(8, -1, np.float32)))
        nv.synchronize()
    assert "earlier launch" in caught.value.__notes__[0]


def test_threads_that_raise_do_not_strand_a_barrier():
    @nv.jit
    def kernel(x):
        if nv.local_id(0) == 3:
            raise KeyError
        nv.barrier()
        x[nv.local_id(0)] = 1

    with pytest.raises(KeyError):
        kernel[1, 64](np.zeros(64))


def test_raise_kernel_error_by_code():
    def fails(x):
        raise LookupError("gone", 3)

    first, second = (nv.jit(fails).compile((VECTOR,)) for _ in range(2))
    assert 0 < first.fault_base < second.fault_base
    with pytest.raises(LookupError) as caught:
        raise_kernel_error("fails", first.fault_base)
    assert caught.value.args == ("gone", 3)
    assert caught.value.__notes__ == [
        "Raised in kernel 'fails'\n"
        f'  test_kernel_errors.py:{fails.__code__.co_firstlineno + 1}: raise LookupError("gone", 3)'
    ]
    with pytest.raises(LookupError, match="earlier launch"):
        raise_kernel_error("fails", second.fault_base, asynchronous=True)
    with pytest.raises(RuntimeError, match="unknown error code"):
        raise_kernel_error("fails", 10**9)


@numba.njit
def element(x, i):
    return x[i]


@nv.jit(boundscheck=True)
def reaches(which, x, i, records, indices):
    if which == 0:
        x[0, i] = 1
    elif which == 1:
        x[0, 0] = x[1, ::-1][i]
    elif which == 2:
        nv.atomic.add(x, (0, i), 1)
    elif which == 3:
        nv.shared.array(4, np.float32)[i] = 1
    elif which == 4:
        x[0, 0] = nv.local.array(4, np.float32)[i]
    elif which == 5:
        x[:, i] = 1
    elif which == 6:
        x[0, 0] = element(x[0], i)
    elif which == 7:
        records[0].at[i] = 1
    elif which == 8:
        x[0, 0] = x[0].flat[i]
    elif which == 9:
        x[0].flat[i] = 1
    elif which == 10:
        x[0, 0] = x[:, i].sum()
    elif which == 11:
        x[0, 0] = x[0, indices[1]]
    elif which == 12:
        x[0, 0] = x[0].take(i)
    else:
        x[0, np.uint32(i + 2**30 * (i < 0))] = 1


@pytest.mark.parametrize("which", range(14))
def test_boundscheck_guards_every_way_to_an_element(which):
    def launch(i):
        records = np.zeros(1, [("at", "f4", (4,))])
        reaches[1, 1](which, np.zeros((2, 4), np.float32), i, records, np.int32([0, i]))

    launch(3)
    for i in (4, -5, 2**20):
        with pytest.raises(IndexError):
            launch(i)


@pytest.mark.skipif(numba.version_info.full < (0, 68, 1), reason="older ones allocate for this")
def test_boundscheck_guards_an_array_of_indices():
    @nv.jit(boundscheck=True)
    def kernel(x, indices):
        x[indices] = 1

    x = np.zeros(4)
    kernel[1, 1](x, np.array([0, -1]))
    assert x.tolist() == [1, 0, 0, 1]
    with pytest.raises(IndexError):
        kernel[1, 1](x, np.array([0, 4]))


@pytest.mark.parametrize(
    ("count", "stride", "error"),
    [
        (3, 8, None),
        (0, 800, None),
        (4, 8, IndexError),
        (2, -4, IndexError),
        (2**62 + 1, 4, IndexError),
        (2, 2, ValueError),
    ],
)
def test_boundscheck_guards_a_view_with_strides_of_its_own(count, stride, error):
    @nv.jit(boundscheck=True, narrow=False)
    def kernel(x, count, stride):
        np.lib.stride_tricks.as_strided(x[1:6], (count,), (stride,))[-3:] = 1

    x = nv.to_device(np.zeros(8, np.int32))
    with pytest.raises(error) if error else contextlib.nullcontext():
        kernel[1, 1](x, count, stride)
        nv.synchronize()
    assert np.flatnonzero(x.copy_to_host()).tolist() == ([] if error else [1, 3, 5][:count])


def test_an_index_error_gives_the_figures():
    def kernel(x, i):
        x[1, i] = 0

    with pytest.raises(IndexError, match="index -7 is out of bounds for axis 1 with size 3"):
        run(kernel, np.zeros((2, 3)), -7, boundscheck=True)


def test_boundscheck_is_for_one_function_unless_the_environment_asks(monkeypatch):
    def peek(x):
        return x[:1][1]

    def launch():
        unchecked = nv.jit(peek)

        def kernel(x):
            x[0] = unchecked(x)

        x = np.arange(2)
        run(kernel, x, boundscheck=True)
        return x[0]

    assert launch() == 1
    monkeypatch.setenv("NUMBA_BOUNDSCHECK", "1")
    with pytest.raises(IndexError):
        launch()


@nv.jit
def factorial(n):
    return 1 if n < 2 else n * factorial(n - 1)  # here


@numba.njit
def ping(n):
    return pong(n - 1) if n else 0


@numba.njit
def pong(n):
    return ping(n)  # here


def recurses(x):
    x[0] = factorial(len(x))


def recurses_mutually(x):
    x[0] = ping(len(x))


def makes_a_list(x):
    values = [x[0], x[1]]  # here
    x[0] = values[1]


def comprehends(x):
    x[0] = [2 * value for value in x][1]  # here


def makes_a_dict(x):
    x[0] = {1: 2.0}[1]  # here


def tries(x):
    try:  # here
        x[0] = 1
    except Exception:
        x[0] = 2


def allocates(x):
    x[0] = np.zeros(len(x))[0]  # here


def adds_arrays(x):
    x[:] = x + x  # here


def formats(x):
    print("%d elements" % len(x))  # noqa: UP031  # here


def raises_an_array(x):
    raise ValueError(f"{x} is bad")  # here


def raises_a_float_as_an_integer(x):
    raise ValueError(f"{x[0]:d} is bad")  # here


def prints_a_function(x):
    print(len)  # here


def names_no_dtype(x):
    nv.local.array(4, "int33")  # here


def passes_an_array_for_a_dtype(x):
    nv.local.array(4, x)  # here


def stops(x):
    breakpoint()  # here


def calls_a_misspelling(x):
    x[0] = MISSPELLS(x)


def stores_a_row(x):
    x[0] = x[1:]  # here


def loops_over_a_number(x):
    for i in len(x):  # here
        x[i] = 0


def takes_no_dimensions_for_a_number(x):
    x[0] = math.sqrt(x[:1].reshape(()))  # here


def unpacks_too_many_axes(x):
    _rows, _columns = x.shape  # here


def adds_to_nothing(x):
    total += x[0]  # noqa: F821, F841  # here


def stores_a_complex(x):
    x[0] = 1j  # here


def forgets_to_call(x):
    x[nv.global_id] = 0  # here


def calls_plain_python(x):
    stores_a_row(x)  # here


def takes_an_array_for_a_number(x):
    x[0] = math.sqrt(x)  # here


def launches(x):
    FIRST[1, 1](x)  # here


def has_a_huge_local_array(x):
    x[0] = nv.local.array(2**20, np.float32)[0]  # here


def has_too_much_shared_memory(x):
    tile = nv.shared.array((256, 256), np.float32)
    tile[nv.local_id(0), len(x)] = x[0]  # here
    nv.barrier()
    x[0] = tile[len(x), 0]


ON_THE_HOST = ctypes.CFUNCTYPE(ctypes.c_float)(lambda: 1.0)


def calls_c(x):
    x[0] = ON_THE_HOST()  # here


def has_a_computed_shape(x):
    x[0] = nv.shared.array(len(x), np.float32)[0]  # here


def asks_for_a_fourth_axis(x):
    x[nv.global_id(3)] = 0  # here


def misspells(x):
    x[0] = x.lenght  # here


def speaks_cuda(x):
    x[nv.grid(1)] = 0  # here


def divides_an_index(x):
    x[len(x) / 2] = 0  # here


def has_too_many_indices(x):
    x[0] = x[0, len(x)]  # here


def leaves_out_an_index(x):
    nv.atomic.add(x[0], 1)  # here


def imports(x):
    import cmath  # here

    x[0] = cmath.pi


def returns(x):
    return x[0]  # here


def writes_a_constant(x):
    FROZEN[0] = x[0]  # here


def sorts(x):
    x.sort()  # here


def chooses_a_function(x):
    x[0] = (FIRST if x[0] > 0 else SECOND)(1)  # here


FROZEN = np.zeros(3)
MISSPELLS = nv.jit(misspells)
FIRST, SECOND = nv.jit(lambda x: x), nv.jit(lambda x: -x)


@pytest.mark.parametrize(
    ("function", "error", "cause", "way_out"),
    [
        (recurses, nv.UnsupportedError, "'factorial' calls itself", "loop"),
        (recurses_mutually, nv.UnsupportedError, "'ping' calls itself", "loop"),
        (makes_a_list, nv.UnsupportedError, "a list", "local.array"),
        (comprehends, nv.UnsupportedError, "a list", "local.array"),
        (makes_a_dict, nv.UnsupportedError, "a dict", "local.array"),
        (tries, nv.UnsupportedError, "'try'", "'if'"),
        (allocates, nv.UnsupportedError, "cannot allocate", "local.array"),
        (adds_arrays, nv.UnsupportedError, "array expressions", "Loop over"),
        (formats, TypingError, "no implementation of mod", "f-string"),
        (raises_an_array, nv.UnsupportedError, "shows a value of type array", "numbers"),
        (raises_a_float_as_an_integer, nv.UnsupportedError, "float32 with this format", ".2f"),
        (prints_a_function, nv.UnsupportedError, "cannot print", "numbers"),
        (names_no_dtype, TypingError, "'int33'", "np.float32"),
        (passes_an_array_for_a_dtype, TypingError, "the dtype of local.array", "np.float32"),
        (stops, nv.UnsupportedError, "breakpoint", "simulate()"),
        (calls_a_misspelling, TypingError, "'lenght'", "x[0] = MISSPELLS(x)"),
        (stores_a_row, TypingError, "stored in one element", "assign to a slice"),
        (loops_over_a_number, TypingError, "a loop cannot run over one int64", "range(n)"),
        (takes_no_dimensions_for_a_number, TypingError, "sqrt(array", "a[()]"),
        (unpacks_too_many_axes, TypingError, "2 names cannot unpack a tuple of 1", "axes"),
        (adds_to_nothing, nv.UnsupportedError, "'total' is read before", "first value"),
        (stores_a_complex, TypingError, "float32 cannot hold this complex128", ".real"),
        (forgets_to_call, TypingError, "global_id is used as an index", "Call it"),
        (calls_plain_python, TypingError, "plain Python function", "Decorate"),
        (takes_an_array_for_a_number, TypingError, "sqrt(array", "one element at a time"),
        (launches, TypingError, "cannot launch", "from the host"),
        (has_a_huge_local_array, nv.UnsupportedError, "4,194,304 bytes", "device array"),
        (has_too_much_shared_memory, nv.UnsupportedError, "262,144 bytes", "smaller"),
        (calls_c, nv.UnsupportedError, "address on the host", "ctypes"),
        (has_a_computed_shape, TypingError, "must be known when", "integer literals"),
        (asks_for_a_fourth_axis, nv.UnsupportedError, "has no axis 3", "0, 1 or 2"),
        (misspells, TypingError, "Unknown attribute 'lenght'", "manual"),
        (speaks_cuda, TypingError, "Unknown attribute 'grid'", "global_id"),
        (divides_an_index, TypingError, "a float64 cannot be an index", "Use //"),
        (has_too_many_indices, TypingError, "2 indices are given", "for each axis"),
        (
            leaves_out_an_index,
            TypingError,
            "atomic.add(ary, idx, val): missing",
            "Pass the arguments",
        ),
        (imports, nv.UnsupportedError, "cannot import", "top of the module"),
        (returns, TypingError, "must return None, not float32", "into an array"),
        (writes_a_constant, TypingError, "readonly", "as an argument"),
        (sorts, TypingError, "cannot allocate", "Loop over"),
        (chooses_a_function, TypingError, "Cannot unify", "no function pointers"),
    ],
    ids=lambda value: value.__name__ if type(value) is type(recurses) else "",
)
@pytest.mark.filterwarnings("ignore::numba.core.errors.NumbaExperimentalFeatureWarning")
def test_a_refusal_gives_cause_line_and_way_out(function, error, cause, way_out):
    with pytest.raises(error) as caught:
        nv.jit(function).compile((VECTOR,))
    summary = str(caught.value).partition("\n\n")[0]
    first, place, *_ = summary.splitlines()
    assert cause in first
    assert place.startswith("  test_kernel_errors.py:") and place.endswith("# here")
    assert way_out in summary
    assert len(str(caught.value).splitlines()) < 10


def names_nothing(x):
    x[0] = missing  # noqa: F821  # here


def names_a_dict(x):
    x[0] = WEIGHTS[0]  # here


def raises_nothing(x):
    raise Missing("negative")  # noqa: F821  # here


def raises_a_function(x):
    raise print("negative")  # here


def returns_two_kinds(x):  # here
    if x[0] > 0:
        return x
    return 1.0


WEIGHTS = {0: 1.0}


def calling(callee):
    return lambda x: callee(x)


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (names_nothing, "name 'missing' is not defined"),
        (names_a_dict, "cannot use 'WEIGHTS'"),
        (raises_nothing, "name 'Missing' is not defined"),
        (raises_a_function, "cannot raise 'print'"),
        (returns_two_kinds, "results differ in type"),
        (adds_to_nothing, "'total' is read before"),
        (makes_a_dict, "a dict"),
        (misspells, "'lenght'"),
    ],
)
@pytest.mark.parametrize("declare", [nv.jit, register_jitable])
def test_a_mistake_in_a_callee_names_its_line_and_then_the_calls(function, cause, declare):
    # `register_jitable` is for good, so it gets a copy.
    middle = numba.njit(calling(declare(FunctionType(function.__code__, globals()))))

    def kernel(x):
        middle(x)

    with pytest.raises((TypingError, nv.UnsupportedError)) as caught:
        nv.jit(kernel).compile((VECTOR,))
    first, *lines, _ = str(caught.value).splitlines()
    assert cause in first
    assert [line.split()[-1] for line in lines] == ["here", "callee(x)", "middle(x)"]


def test_of_two_callees_with_one_mistake_the_line_goes_with_the_call():
    first, second = nv.jit(names_nothing), nv.jit(lambda x: missing)  # noqa: F821

    def kernel(x):
        first(x)
        second(x)

    with pytest.raises(TypingError, match=r"# here\n.*: first\(x\)\n"):
        nv.jit(kernel).compile((VECTOR,))


def forks_and_misspells(x):
    x[autotune(0, 1)] = x.lenght


def yields_a_misspelling(x):
    yield "only", lambda: MISSPELLS[1, 1](x)


@pytest.mark.parametrize(
    "use",
    [
        lambda x: nv.jit(misspells).forall(2)(x),
        lambda x: nv.jit("void(float32[:])")(misspells),
        lambda x: cuda.jit("void(float32[:])")(misspells),
        lambda x: cuda.jit(misspells)[512, 1](x),
        lambda x: nv.vectorize(["float32(float32)"])(lambda v: v.lenght),
        lambda x: nv.vectorize()(lambda v: v.lenght)(x),
        lambda x: nv.guvectorize(["void(f4[:], f4[:])"], "(n)->(n)")(lambda a, b: a.lenght)(x),
        lambda x: nv.jit(forks_and_misspells)[1, 1](x),
        lambda x: nv.autotune(yields_a_misspelling)(x),
    ],
)
def test_a_traceback_has_only_the_users_frames(use):
    with pytest.raises(Exception, match="lenght") as caught:
        use(nv.to_device(np.zeros(2, np.float32)))
    shown = "".join(traceback.format_exception(caught.value))
    assert set(re.findall(r'File "(.*)"', shown)) == {__file__}


def test_the_whole_account_is_there_on_request(monkeypatch):
    monkeypatch.setenv("NUMBA_FULL_TRACEBACKS", "1")
    with pytest.raises(TypingError, match="candidate implementations") as caught:
        nv.jit(stores_a_row)[1, 1](np.zeros(2))
    assert any(entry.path.name == "typeinfer.py" for entry in caught.traceback)
    monkeypatch.undo()
    numba.config.reload_config()


def test_a_fault_of_the_library_keeps_its_frames(monkeypatch):
    monkeypatch.setattr("numba_vulkan.launch.launcher.Staging", None)
    with pytest.raises(TypeError, match="not callable") as caught:
        roots[1, 1](np.zeros(1))
    assert caught.traceback[-1].path.name == "launcher.py"


def test_raising_with_a_cause_is_refused():
    def kernel(x):
        raise ValueError("negative") from None

    with pytest.raises(nv.UnsupportedError, match=r"(?s)raise \.\.\. from.*def kernel.*Leave out"):
        nv.jit(kernel).compile((VECTOR,))


def test_recursion_is_named_before_the_function_has_its_name():
    with pytest.raises(nv.UnsupportedError, match="'countdown' calls itself"):

        @nv.jit("int32(int32)")
        def countdown(n):
            return countdown(n - 1) if n else 0


def test_the_cpu_cannot_call_a_function_for_vulkan():
    with pytest.raises(TypingError, match="only a kernel can call it"):
        numba.njit(lambda x: FIRST(x))(1)


def test_a_refusal_survives_pickling():
    with pytest.raises(nv.UnsupportedError) as caught:
        nv.jit(tries).compile((VECTOR,))
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)


def chain(depth, calls):
    def link(inner):
        return nv.jit((lambda x: inner(x) + 1) if calls == 1 else (lambda x: inner(x) * inner(-x)))

    function = nv.jit(lambda x: x)
    for _ in range(depth):
        function = link(function)

    def kernel(x):
        x[0] = function(x[0])

    return nv.jit(kernel)


def test_deep_calls_work_up_to_the_limit():
    x = np.zeros(1)
    chain(60, calls=1)[1, 1](x)
    assert x[0] == 60
    with pytest.raises(nv.UnsupportedError, match="nested more than 64 deep"):
        chain(70, calls=1).compile((VECTOR,))


def test_a_kernel_that_would_explode_when_inlined_is_refused():
    with pytest.raises(nv.UnsupportedError, match="inlined; the limit is 2,000,000"):
        chain(30, calls=2).compile((VECTOR,))


def test_a_huge_function_is_refused():
    scope = {}
    exec("def huge(x):\n" + "    x[0] += x[1] * x[2]\n" * 10_000, scope)
    with pytest.raises(nv.UnsupportedError, match="bytecode instructions; the limit is 100,000"):
        nv.jit(scope["huge"]).compile((VECTOR,))


def test_too_many_dimensions_are_refused():
    with pytest.raises(nv.UnsupportedError, match="33 dimensions; the limit is 32"):
        nv.jit(lambda x: None).compile((types.Array(types.int8, 33, "C"),))


def test_kernel_functions_cannot_run_on_the_host():
    with pytest.raises(NotImplementedError, match="global_id can only be called in a kernel"):
        nv.global_id(0)
    with pytest.raises(ValueError, match="kernel 'roots' needs a grid"):
        roots(np.zeros(1))

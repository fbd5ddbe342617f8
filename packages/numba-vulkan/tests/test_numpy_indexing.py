"""Indexing by arrays and masks, and `ufunc.at`, against NumPy."""

import numpy as np
import pytest

import numba_vulkan as nv
import numba_vulkan.numpy as xp
from numpy_oracle import agree

SHAPE = (4, 3, 5)
CUBE = np.arange(60, dtype=np.int32).reshape(SHAPE)


def random_key(rng, shape):
    """Any mix of what a key can hold, with at least one array."""
    common, key, axis = [(3,), (2, 1), (1, 3), ()], [], 0
    while axis < len(shape) and (not key or rng.random() < 0.85):
        extent, kind = shape[axis], rng.choice(["array", "array", "mask", "int", "slice", "other"])
        if kind == "array":
            key.append(np.asarray(rng.integers(-extent, extent, common[rng.integers(4)])))
        elif kind == "mask":
            part = shape[axis : axis + rng.integers(1, 3)]
            key.append(rng.permutation(np.arange(np.prod(part)) < 3).reshape(part))
            axis += len(part) - 1
        elif kind == "int":
            key.append(int(rng.integers(-extent, extent)))
        elif kind == "slice":
            key.append([slice(None), slice(1, None), slice(None, None, -2)][rng.integers(3)])
        elif rng.random() < 0.5:
            axis = rng.integers(axis, len(shape))
            return [*key, ..., *(rng.integers(0, n, 3) for n in shape[axis:])]
        else:
            key.append([None, True][rng.integers(2)])
            continue
        axis += 1
    return key if any(isinstance(item, np.ndarray) for item in key) else random_key(rng, shape)


def on(library, key):
    return tuple(library.asarray(i) if isinstance(i, np.ndarray) else i for i in key)


def views(a):
    return [a, a[::-1, :, ::-1], a.reshape(5, 3, 4).T]


def test_random_keys_read_and_write_what_numpy_does():
    rng = np.random.default_rng(0)
    for turn in range(60):
        key = random_key(rng, SHAPE)

        def read_and_write(library, key=key, turn=turn):
            whole = library.asarray(CUBE.copy())
            view, given = views(whole)[turn % 3], on(library if turn % 2 else np, key)
            read = library.array(view[given])
            view[given] = -np.arange(read.size, dtype=np.int32).reshape(read.shape)
            return read, whole

        agree(read_and_write)


@pytest.mark.parametrize("dtype", ["?", "f2", "f8", "c16"])
def test_every_size_of_element_moves(dtype):
    def move(library):
        a = library.asarray((np.arange(40) % 7).astype(dtype))
        taken, chosen = a[library.asarray([3, -1, 8])], a[library.asarray(np.arange(40) % 3 == 0)]
        a[[1, 2, 30]] = taken
        return taken, chosen, a

    agree(move)


@pytest.mark.parametrize("size", [7, 100_000])
def test_the_last_of_repeated_indices_stays(size):
    index = np.random.default_rng(1).integers(0, 7, 3000)

    def write(library):
        a = library.zeros(size, np.int32)
        a[library.asarray(index)] = library.arange(3000, dtype=np.int32)
        return a

    agree(write)


def test_values_and_indices_may_be_the_array_itself():
    order = np.random.default_rng(2).permutation(5000)

    def write(library):
        a, b = library.asarray(order.copy()), library.asarray(order.copy())
        a[library.asarray(order)] = a
        b[b] = library.arange(5000)
        return a, b

    agree(write)


@pytest.mark.parametrize("record", ["i4,i8", "i4,i8,i4", "u1,i4"])
def test_indices_may_be_a_field_of_packed_records(record):
    rows = np.zeros(4, record)
    rows["f1"] = [2, 0, 3, 1]

    def use(library):
        index, a = library.asarray(rows)["f1"], library.arange(10, 14, dtype=np.int32)
        read = a[index], a[None][:, index[::-1]]
        a[index] = a * 2
        library.add.at(a, index, library.arange(4, dtype=np.int32))
        return *read, a

    agree(use)


def test_the_result_of_argmax_indexes_as_a_scalar_does():
    def write(library):
        a = library.asarray(CUBE.copy())
        i = a[:, 0, 0].argmax()
        element = a[i, 0, i]
        a[i][0] = -1
        return a, element

    agree(write)


def test_masks_assign_one_value_or_many():
    def write(library):
        a, b, c = (library.asarray(CUBE.copy()) for _ in range(3))
        a[a % 2 == 0] = -1
        b[b > 50] = library.arange(9, dtype=np.int32)
        c[c[:, :, 0] > 20] = [1, 2, 3, 4, 5]
        return a, b, c, a[a > 100], a[library.asarray(False)], a[[]]

    agree(write)


def test_an_index_out_of_bounds_raises_by_the_next_wait_and_touches_nothing_outside():
    whole = xp.zeros(30, np.int32)
    part, message = whole[10:20], "index {} is out of bounds for axis 0 with size 10"
    for bad in (10, -11, 2**32 + 1, -(2**63)):
        index = xp.asarray([bad])
        for action in (
            lambda i: part[i],
            lambda i: part.__setitem__(i, 1),
            lambda i: xp.add.at(part, i, 1),
            lambda i: part.reshape(10, 1)[i, :0],
        ):
            with pytest.raises(IndexError, match=message.format(bad)):
                action(index)
                nv.synchronize()
    assert not whole.get().any()


def test_a_bad_index_from_the_host_raises_at_once_and_writes_nothing():
    a = xp.zeros((2, 3), np.int32)
    with pytest.raises(IndexError, match="index 3 is out of bounds for axis 1 with size 3"):
        a[:, [0, 3]] = 1
    assert not a.get().any()


@pytest.mark.parametrize(
    "key",
    [
        ([0], [0], [0], [0]),
        ([0, 1], [0, 1, 2]),
        ([True, False],),
        ([0.5],),
        (np.zeros(2),),
        ([0], "a"),
        (..., [0], ...),
        ([0], 7),
    ],
    ids=str,
)
def test_bad_keys_raise_index_errors(key):
    for library in (np, xp):
        with pytest.raises(IndexError):
            library.asarray(CUBE)[key]


def changed(function, *args, **options):
    function(*args, **options)
    return args[0]


FUNCTIONS = [
    lambda xp, a: xp.take(a, [[1, 59], [-2, 0]]),
    lambda xp, a: xp.take(a, xp.asarray([7, -4]), 1, mode="wrap"),
    lambda xp, a: xp.take(a, [7, -4], -1, mode="clip"),
    lambda xp, a: xp.take(a, 2, 0),
    lambda xp, a: xp.take_along_axis(a, a[:, :1] % 3, 1),
    lambda xp, a: xp.take_along_axis(a[:1], a % 5, 2),
    lambda xp, a: changed(xp.put_along_axis, a, a[..., :4] % 3, -a[..., :4], 2),
    lambda xp, a: changed(xp.put_along_axis, a, np.array([3, 4]), 0, None),
    lambda xp, a: changed(xp.put, a.T, [0, 7, 61], [-1, -2], mode="wrap"),
    lambda xp, a: changed(xp.putmask, a, a % 4 == 0, [-1, -2, -3]),
    lambda xp, a: changed(xp.place, a[::2], a[::2] % 4 == 0, [-1, -2, -3]),
    lambda xp, a: xp.compress([0, 1], a, 2),
    lambda xp, a: xp.extract(a % 3, a),
    lambda xp, a: xp.choose(a % 3, [a, -a[0], 7]),
    lambda xp, a: xp.choose(a - 4, [1, 2], mode="clip"),
    lambda xp, a: (*xp.nonzero(a % 7 == 0), *xp.where(a[0] > 60), xp.flatnonzero(a.T % 9)),
    lambda xp, a: (xp.argwhere(a > 50), xp.argwhere(a[0, 0, 1])),
]


@pytest.mark.parametrize("number", range(len(FUNCTIONS)))
def test_functions_that_take_and_put(number):
    agree(lambda library: FUNCTIONS[number](library, library.asarray(CUBE.copy())))


@pytest.mark.parametrize(
    ("name", "dtype", "given"),
    [
        ("add", "i4", "i8"),
        ("subtract", "f4", "f8"),
        ("maximum", "i4", "i4"),
        ("multiply", "f4", "f4"),
        ("add", "i1", "i1"),
        ("add", "i4", "f4"),
        ("negative", "i4", None),
    ],
)
def test_at_applies_every_occurrence(name, dtype, given):
    rng = np.random.default_rng(3)
    index, values = rng.integers(-4, 3, 40), rng.integers(-50, 50, (40, 3, 1)) / 2

    def update(library):
        a = library.asarray(CUBE.astype(dtype))
        operands = [] if given is None else [library.asarray(values.astype(given))]
        getattr(library, name).at(a[..., ::-2], library.asarray(index), *operands)
        return a

    agree(update)


def test_maximum_at_keeps_and_stores_nan():
    def update(library):
        a = library.asarray(np.array([1, np.nan, 1, 1], np.float32))
        library.maximum.at(a, [0, 0, 1, 2, 2, 3], np.array([np.nan, 5, 5, 7, 3, 0], np.float32))
        return a

    agree(update)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_float_sums_at_indices_are_accurate_in_any_order(dtype):
    rng, info = np.random.default_rng(4), np.finfo(dtype)
    index = rng.integers(0, 8, 20_000)
    scales = np.array([1, 1e-20, 1e20, info.tiny * 1e6, info.max / 1e5, 1, 1, 1])
    values = ((rng.random(index.size) - 0.3) * scales[index]).astype(dtype)
    index[:4], values[:4] = [5, 6, 7, 7], [np.inf, np.nan, np.inf, -np.inf]
    exact, results = np.zeros(9, np.longdouble), []
    with np.errstate(invalid="ignore"):
        np.add.at(exact, index, values)
    for order in (slice(None), rng.permutation(index.size)):
        sums = xp.zeros(9, dtype)
        xp.add.at(sums, index[order], values[order])
        results.append(sums.get())
    np.testing.assert_array_equal(*results)
    np.testing.assert_allclose(results[0], exact.astype(dtype), rtol=4 * info.eps)

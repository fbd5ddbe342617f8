"""Kernels as users of numba.cuda write them."""

import math

import numpy as np
import pytest
from numba import float32, int32, njit
from numba.extending import overload

import numba_vulkan as nv
from numba_vulkan import cuda
from numba_vulkan.cuda import libdevice

pytestmark = [
    pytest.mark.filterwarnings("ignore::numba.core.errors.NumbaPerformanceWarning"),
    pytest.mark.usefixtures("with_both_sets_of_passes"),
]
rng = np.random.default_rng(0)


def test_every_thread_knows_its_place():
    @cuda.jit
    def places(out):
        x, y, z = cuda.grid(3)
        t, b, size, blocks = cuda.threadIdx, cuda.blockIdx, cuda.blockDim, cuda.gridDim
        out[x, y, z, 0] = t.x, t.y, t.z
        out[x, y, z, 1] = b.x, b.y, b.z
        out[x, y, z, 2] = size.x, size.y, size.z
        out[x, y, z, 3] = blocks.x, blocks.y, blocks.z
        out[x, y, z, 4] = cuda.gridsize(3)

    blocks, block = (2, 3, 4), (5, 3, 2)
    out = np.zeros((10, 9, 8, 5, 3), int)
    places[blocks, block](out)
    ids = np.moveaxis(np.indices((10, 9, 8)), 0, -1)
    expected = np.broadcast_arrays(ids % block, ids // block, block, blocks, (10, 9, 8))
    np.testing.assert_array_equal(out, np.stack(expected, axis=-2))


def test_tiled_matrix_product():
    @cuda.jit
    def product(a, b, c):
        tile_a, tile_b = cuda.shared.array((8, 8), float32), cuda.shared.array((8, 8), float32)
        column, row = cuda.grid(2)
        x, y = cuda.threadIdx.x, cuda.threadIdx.y
        total = float32(0)
        for start in range(0, a.shape[1], 8):
            tile_a[y, x], tile_b[y, x] = a[row, start + x], b[start + y, column]
            cuda.syncthreads()
            for k in range(8):
                total += tile_a[y, k] * tile_b[k, x]
            cuda.syncthreads()
        c[row, column] = total

    a, b = rng.random((16, 24), np.float32), rng.random((24, 32), np.float32)
    c = cuda.device_array((16, 32), np.float32)
    product[(4, 2), (8, 8)](a, b, c)
    np.testing.assert_allclose(c.copy_to_host(), a @ b, rtol=1e-5)


def test_dynamic_shared_memory_and_constant_arrays():
    weights = np.array([1, 10, 100])

    @cuda.jit
    def reverse(x):
        line = cuda.shared.array(0, np.int64)
        i = cuda.threadIdx.x
        line[i] = x[i] * cuda.const.array_like(weights)[i % 3]
        cuda.syncthreads()
        x[i] = line[len(line) - 1 - i]

    for n in (5, 70):
        x = np.arange(n)
        reverse[1, n, 0, 8 * n](x)
        np.testing.assert_array_equal(x[::-1], np.arange(n) * np.resize(weights, n))


def test_barriers_that_count():
    @cuda.jit
    def poll(x, out):
        i = cuda.grid(1)
        out[i] = cuda.syncthreads_count(x[i]), cuda.syncthreads_and(x[i]), cuda.syncthreads_or(x[i])

    x = np.stack([np.zeros(50, int), np.full(50, 2**32), rng.integers(0, 2, 50)])
    out = np.zeros((150, 3), int)
    poll[3, 50](x.ravel(), out)
    expected = np.stack([np.count_nonzero(x, axis=1), x.all(1), x.any(1)], axis=1)
    np.testing.assert_array_equal(out, np.repeat(expected, 50, axis=0))


def test_the_last_block_adds_the_partial_sums():
    @cuda.jit
    def total(x, partial, ticket, out):
        if cuda.threadIdx.x == 0:
            partial[cuda.blockIdx.x] = x[cuda.blockIdx.x].sum()
            cuda.threadfence()
            if cuda.atomic.inc(ticket, 0, cuda.gridDim.x) == cuda.gridDim.x - 1:
                out[0] = partial.sum()
        cuda.nanosleep(10)

    x, out = rng.integers(0, 100, (200, 7)), np.zeros(1, int)
    total[200, 32](x, np.zeros(200, int), np.zeros(1, np.uint32), out)
    assert out[0] == x.sum()


@pytest.mark.parametrize("dtype", [np.uint8, np.int32, np.uint64])
def test_bit_functions(dtype):
    @cuda.jit
    def bits(x, counts, reverse):
        i = cuda.grid(1)
        counts[i, 0], counts[i, 1], counts[i, 2] = cuda.popc(x[i]), cuda.clz(x[i]), cuda.ffs(x[i])
        reverse[i] = cuda.brev(x[i])

    limits = np.iinfo(dtype)
    x = rng.integers(limits.min, limits.max, 64, dtype) >> np.arange(64, dtype=dtype) % limits.bits
    x[:4] = 0, limits.min, limits.max, 2 ** (limits.bits - 2)
    counts, reverse = np.zeros((64, 3), int), np.zeros_like(x)
    bits[1, 64](x, counts, reverse)
    texts = [np.binary_repr(value, limits.bits) for value in x]
    expected = [(t.count("1"), len(t) - len(t.lstrip("0")), t[::-1].find("1") + 1) for t in texts]
    np.testing.assert_array_equal(counts, expected)
    assert [np.binary_repr(value, limits.bits)[::-1] for value in reverse] == texts


def test_fma_cbrt_and_selp():
    @cuda.jit
    def apply(x, out):
        out[0] = cuda.fma(x[0], x[0], -x[1])
        out[1] = cuda.cbrt(x[2])
        out[2] = cuda.selp(x[2] < 0, 7, x[0])
        out[3] = cuda.selp(x[2] > 0, 7, x[2])

    out = np.zeros(4)
    apply[1, 1](np.array([1 + 2.0**-30, 1 + 2.0**-29, -27]), out)
    assert out.tolist() == [2.0**-60, -3, 7, -27]


def test_half_precision():
    h = cuda.fp16

    @cuda.jit
    def apply(x, y, out):
        i = cuda.grid(1)
        a, b = x[i], y[i]
        out[i, :6] = h.hadd(a, b), h.hsub(a, b), h.hmul(a, b), h.hdiv(a, b), h.hmax(a, b), h.hneg(a)
        out[i, 6:10] = h.hrint(a), h.hfloor(a), h.hsqrt(h.habs(a)), h.hrcp(a)
        out[i, 10], out[i, 11] = h.hlt(a, b), h.hfma(a, b, 2)
        out[i, 12:] = h.hsin(a), h.hexp(a), h.hlog2(h.habs(a))

    x, y = rng.normal(0, 3, (2, 64)).astype(np.float16)
    out = np.zeros((64, 15), np.float16)
    apply[1, 64](x, y, out)
    a, b = x.astype(float), y.astype(float)
    exact = [a + b, a - b, a * b, a / b, np.maximum(a, b), -a]
    exact += [np.rint(a), np.floor(a), np.sqrt(abs(a)), 1 / a, a < b, a * b + 2]
    np.testing.assert_array_equal(out.T[:12], np.array(exact, np.float16))
    np.testing.assert_allclose(out.T[12:], [np.sin(a), np.exp(a), np.log2(abs(a))], rtol=1e-3)


def test_vectors_are_built_from_numbers_and_shorter_vectors():
    @cuda.jit(device=True)
    def swap(pair):
        return cuda.int16x2(pair.y, pair.x)

    @cuda.jit
    def build(x, out):
        v = cuda.float4(0.5, swap(cuda.short2(x[0], x[1])), cuda.uint8x1(x[1]))
        out[:] = v.x, v.y, v.z, v.w

    out = np.zeros(4)
    build[1, 1](np.array([-3, 258]), out)
    assert out.tolist() == [0.5, 258, -3, 2]
    assert cuda.float4 is cuda.float32x4


def test_libdevice_on_floats():
    @cuda.jit
    def apply(x, out):
        i = cuda.grid(1)
        v = x[i]
        out[i, :2] = libdevice.sincos(v)
        out[i, 2] = libdevice.fast_expf(v)
        out[i, 3] = libdevice.rsqrt(libdevice.fabs(v))
        out[i, 4] = libdevice.saturatef(v)
        out[i, 5] = libdevice.powi(v, 3)
        out[i, 6] = libdevice.double2int_rd(v)
        out[i, 7] = libdevice.double2int_ru(v * 1e12)
        out[i, 8] = libdevice.float2uint_rn(v)
        out[i, 9] = libdevice.normcdf(v)
        out[i, 10] = libdevice.hiloint2double(libdevice.double2hiint(v), libdevice.double2loint(v))
        out[i, 11], out[i, 12] = libdevice.frexp(v)
        out[i, 13] = libdevice.ilogb(v)

    x, out = rng.normal(0, 2, 32), np.zeros((32, 14))
    apply[1, 32](x, out)
    expected = [np.sin(x), np.cos(x), np.exp(x), abs(x) ** -0.5, x.clip(0, 1), x**3, np.floor(x)]
    expected += [np.where(x < 0, -(2**31), 2**31 - 1), np.rint(x).clip(0)]
    expected += [[math.erfc(-v / 2**0.5) / 2 for v in x], x, *np.frexp(x), np.frexp(x)[1] - 1]
    np.testing.assert_allclose(out.T, expected, rtol=1e-5)


def test_libdevice_on_integers():
    @cuda.jit
    def apply(x, y, out):
        i = cuda.grid(1)
        a, b = int32(x[i]), int32(y[i])
        out[i, :2] = libdevice.mul64hi(x[i], y[i]), libdevice.umul64hi(x[i], y[i])
        out[i, 2:5] = libdevice.mulhi(a, b), libdevice.hadd(a, b), libdevice.rhadd(a, b)
        out[i, 5:] = libdevice.byte_perm(a, b, 0x5410), libdevice.sad(a >> 2, b >> 2, 1)

    x, y = rng.integers(-(2**63), 2**63, (2, 32))
    out = np.zeros((32, 7), np.int64)
    apply[1, 32](x, y, out)
    for wide_a, wide_b, row in zip(x.tolist(), y.tolist(), out.tolist(), strict=True):
        a, b = ((v + 2**31) % 2**32 - 2**31 for v in (wide_a, wide_b))
        assert row[0] == wide_a * wide_b >> 64
        assert row[1] % 2**64 == (wide_a % 2**64) * (wide_b % 2**64) >> 64
        assert row[2:5] == [a * b >> 32, (a + b) >> 1, (a + b + 1) >> 1]
        assert row[5] % 2**32 == a & 0xFFFF | (b & 0xFFFF) << 16
        assert row[6] == abs((a >> 2) - (b >> 2)) + 1


def test_an_operation_that_names_its_rounding_is_not_fused():
    @cuda.jit
    def residue(x, out):
        out[0] = libdevice.fadd_rn(libdevice.fmul_rn(x[0], x[0]), x[1])

    out = np.ones(1, np.float32)
    residue[1, 1](np.array([1 + 2**-13, -1 - 2**-12], np.float32), out)
    assert out[0] == 0


def test_any_compiled_function_can_be_called():
    @njit(parallel=True, cache=False, fastmath=True)
    def square(x):
        return x * x

    @cuda.jit("void(int64[::1], int64)", opt=False, max_registers=32, lineinfo=True)
    def store(out, value):
        out[0] = value

    @cuda.jit(device=True, inline=True)
    def successor(x):
        return x + 1

    @cuda.jit
    def caller(out, x):
        store(out, successor(square(x)))

    out = np.zeros(1, np.int64)
    caller[1, 1](out, 100_000)
    assert out[0] == 10**10 + 1


def test_overloads_and_intrinsics_for_cuda_resolve():
    def where():
        raise NotImplementedError

    overload(where, target="generic")(lambda: lambda: 1)
    overload(where, target="cuda")(lambda: lambda: 2)

    @cuda.extending.intrinsic
    def twice(typing_context, x):
        return x(x), lambda context, builder, signature, args: builder.add(args[0], args[0])

    @cuda.jit
    def ask(out):
        out[0] = twice(out[0]) + where()

    out = np.array([20])
    ask[1, 1](out)
    assert out[0] == 42


def test_a_thread_that_fences_alone_goes_on():
    @cuda.jit
    def publish(out):
        if cuda.threadIdx.x == 0:
            for i in range(len(out)):
                out[i] = i
                cuda.threadfence()
                cuda.threadfence_block()

    out = np.zeros(40, int)
    publish[1, 64](out)
    np.testing.assert_array_equal(out, np.arange(40))


def test_python_functions_have_their_meaning_under_numba_cuda():
    @nv.jit
    def as_on_the_cpu(x):
        return math.floor(x) >> 1

    @cuda.jit
    def apply(x, out):
        v = x[cuda.grid(1)]
        row = out[cuda.grid(1)]
        row[:3] = math.floor(v), math.ceil(v), math.trunc(v)
        row[3], row[4], row[5] = max(v, 0.0), min(v, float32(1), 2.0), max(3, len(x))
        row[6] = math.pow(v, int32(2))
        row[7] = as_on_the_cpu(x[0])
        row[8] = round(x[1], 3)

    x, out = np.array([-2.1, 0.3425, 1e15, np.inf, np.nan], np.float32), np.zeros((5, 9))
    apply[1, 5](x, out)
    expected = [np.floor(x), np.ceil(x), np.trunc(x), np.fmax(x, 0), np.fmin(x, 1), 5, x * x]
    np.testing.assert_array_equal(out.T, np.broadcast_arrays(*expected, -2, np.float32(0.343)))

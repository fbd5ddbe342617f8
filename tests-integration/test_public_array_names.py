"""The names of numba_vulkan.numpy are promised to every later release, as in test_public_names."""

import importlib

import pytest

MODULES = {
    "numba_vulkan.numpy": """
        False_ HostWarning True_ abs absolute acos acosh add all allclose amax amin angle any append
        apply_along_axis apply_over_axes arange arccos arccosh arcsin arcsinh arctan arctan2 arctanh
        argmax argmin argpartition argsort argwhere around array array2string array_equal
        array_equiv array_repr array_split array_str asanyarray asarray asarray_chkfinite
        ascontiguousarray asfortranarray asin asinh asnumpy astype atan atan2 atanh atleast_1d
        atleast_2d atleast_3d average bartlett base_repr binary_repr bincount bitwise_and
        bitwise_count bitwise_invert bitwise_left_shift bitwise_not bitwise_or bitwise_right_shift
        bitwise_xor blackman block bool bool_ broadcast broadcast_arrays broadcast_shapes
        broadcast_to byte c_ can_cast cbrt cdouble ceil choose clip column_stack common_type
        complex128 complex64 complexfloating compress concat concatenate conj conjugate convolve
        copy copysign copyto corrcoef correlate cos cosh count_nonzero cov cross csingle cumprod
        cumsum cumulative_prod cumulative_sum datetime64 deg2rad degrees delete diag diag_indices
        diag_indices_from diagflat diagonal diff digitize divide divmod dot double dsplit dstack
        dtype dtypes e ediff1d einsum empty empty_like equal errstate euler_gamma evaluate
        exceptions exp exp2 expand_dims expm1 extract eye fabs fft fill_diagonal finfo fix flatiter
        flatnonzero flip fliplr flipud float16 float32 float64 float_power floating floor
        floor_divide fmax fmin fmod format_float_positional format_float_scientific frexp
        from_dlpack frombuffer fromfile fromfunction fromiter fromstring full full_like gcd generic
        genfromtxt geomspace get_printoptions geterr gradient greater greater_equal half hamming
        hanning heaviside histogram histogram2d histogram_bin_edges histogramdd hsplit hstack hypot
        i0 identity iinfo imag index_exp indices inexact inf inner insert int16 int32 int64 int8
        int_ intc integer interp intersect1d intp invert isclose iscomplex iscomplexobj isdtype
        isfinite isfortran isin isinf isnan isnat isneginf isposinf isreal isrealobj isscalar
        issubdtype iterable ix_ kaiser kron lcm ldexp left_shift less less_equal lexsort lib linalg
        linspace load loadtxt log log10 log1p log2 logaddexp logaddexp2 logical_and logical_not
        logical_or logical_xor logspace long longlong mask_indices matmul matrix_transpose matvec
        max maximum may_share_memory mean median meshgrid mgrid min min_scalar_type minimum
        mintypecode mod modf moveaxis multiply nan nan_to_num nanargmax nanargmin nancumprod
        nancumsum nanmax nanmean nanmedian nanmin nanpercentile nanprod nanquantile nanstd nansum
        nanvar ndarray ndim ndindex negative newaxis nextafter nonzero not_equal number ogrid ones
        ones_like outer packbits pad partition percentile permute_dims pi piecewise place poly
        polyadd polyder polydiv polyfit polyint polymul polysub polyval positive pow power
        printoptions prod promote_types ptp put put_along_axis putmask quantile r_ rad2deg radians
        random ravel ravel_multi_index real real_if_close reciprocal remainder repeat require
        reshape resize result_type right_shift rint roll rollaxis roots rot90 round row_stack s_
        save savetxt savez savez_compressed searchsorted select set_printoptions setdiff1d seterr
        setxor1d shape shares_memory short sign signbit signedinteger sin sinc single sinh size sort
        sort_complex spacing split sqrt square squeeze stack std subtract sum swapaxes take
        take_along_axis tan tanh tensordot tile timedelta64 trace transpose trapezoid tri tril
        tril_indices tril_indices_from trim_zeros triu triu_indices triu_indices_from true_divide
        trunc typecodes ubyte ufunc uint uint16 uint32 uint64 uint8 uintc uintp ulong ulonglong
        union1d unique unique_all unique_counts unique_inverse unique_values unpackbits
        unravel_index unsignedinteger unstack unwrap ushort vander var vdot vecdot vecmat vectorize
        vsplit vstack where zeros zeros_like
        """,
    "numba_vulkan.numpy.fft": """
        fft fft2 fftfreq fftn fftshift hfft ifft ifft2 ifftn ifftshift ihfft irfft irfft2 irfftn
        rfft rfft2 rfftfreq rfftn
        """,
    "numba_vulkan.numpy.linalg": """
        LinAlgError cholesky cond cross det diagonal eig eigh eigvals eigvalsh inv lstsq matmul
        matrix_norm matrix_power matrix_rank matrix_transpose multi_dot norm outer pinv qr slogdet
        solve svd svdvals tensordot tensorinv tensorsolve trace vecdot vector_norm
        """,
    "numba_vulkan.numpy.random": """
        Generator Philox RandomState SeedSequence beta binomial bytes chisquare choice default_rng
        dirichlet exponential f gamma geometric get_state gumbel hypergeometric laplace logistic
        lognormal logseries multinomial multivariate_normal negative_binomial noncentral_chisquare
        noncentral_f normal pareto permutation poisson power rand randint randn random
        random_integers random_sample ranf rayleigh sample seed set_state shuffle standard_cauchy
        standard_exponential standard_gamma standard_normal standard_t triangular uniform vonmises
        wald weibull zipf
        """,
    "numba_vulkan.numpy.lib.array_utils": """
        byte_bounds normalize_axis_index normalize_axis_tuple
        """,
    "numba_vulkan.numpy.lib.stride_tricks": """
        as_strided sliding_window_view
        """,
}


@pytest.mark.parametrize("name", MODULES)
def test_the_names_of_a_module(name):
    module = importlib.import_module(name)
    assert sorted(module.__all__) == MODULES[name].split()
    assert [each for each in module.__all__ if not hasattr(module, each)] == []

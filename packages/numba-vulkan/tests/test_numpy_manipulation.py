"""Shapes, joining, rearranging and padding, against NumPy."""

import pytest

from numpy_oracle import agree, both_raise, samples, table


@table("""
    xp.reshape(t, (4, -1)), xp.ravel(m, "F"), xp.transpose(t), xp.permute_dims(t, (1, 0, 2))
    xp.moveaxis(t, (0, 1), (-1, 0)), xp.swapaxes(t, 0, -1), xp.rollaxis(t, 0, 3)
    xp.matrix_transpose(t)
    xp.expand_dims(m, (0, -1)), xp.expand_dims(s, 0), xp.squeeze(t[:1, :, :1]), t[:1].squeeze(0)
    xp.squeeze(v[:1])[...] = 0; xp.flip(m)[0] = 1; xp.split(t, 2)[1][...] = 2; v, m, t
    xp.atleast_1d(s, 1), xp.atleast_2d(v), xp.atleast_3d(s, v, m), xp.shape(t), xp.size(t, 1)
    xp.broadcast_to(v, (2, 7)), xp.broadcast_arrays(m, s, k), xp.broadcast(t, k).shape
    xp.concatenate([m, i]), xp.concatenate([t, t[..., :1]], -1), xp.concatenate([m, v, s], None)
    xp.concatenate(t), xp.concatenate([e, m.T]), xp.concatenate([v, [1, 2]], dtype="f4")
    xp.concatenate([m[0], m[1, :3]], out=v); v
    xp.stack([m, m * 2], 1), xp.stack([s, s]), xp.vstack([k, m]), xp.hstack([v, 1])
    xp.hstack([m, m])
    xp.dstack([v, v]), xp.column_stack([m.T, k]), xp.append(m, 1), xp.append(m, m, 0)
    xp.block([[m, m[:, :1]], [k, 1]]), xp.block([v, 1]), xp.unstack(m, axis=1)
    xp.array_split(v, 3), xp.split(v, [2, -1, 9]), xp.hsplit(m, 2), xp.vsplit(m, 3)
    xp.dsplit(t, [1])
    xp.flip(t, (0, 2)), xp.fliplr(m), xp.flipud(v), xp.flip(s)
    [xp.rot90(t, n, (2, 1)) for n in range(-1, 3)]
    xp.roll(m, 5), xp.roll(t, (1, -5), (0, 2)), xp.roll(m, (1, 2), (1, 1)), xp.roll(e, 1, 0)
    xp.roll(s, 1)
    xp.tile(v, 2), xp.tile(m, (2, 1, 2)), xp.tile(t, 2), xp.tile(s, ()), xp.tile(m, 0)
    xp.repeat(m, 2), m.repeat(3, 0), xp.repeat(m, k, 1), xp.repeat(s, 2), xp.repeat(v[:2], [0, 0])
    xp.resize(v, (3, 5)), xp.resize(m, 2), xp.resize(e, 2), xp.resize(v, 0)
    xp.delete(m, -1, 1), xp.delete(v, k), xp.delete(v, slice(1, None, 2)), xp.delete(v, v > 0)
    xp.delete(v, [])
    xp.insert(v, 2, 9), xp.insert(m, 1, [7, 8, 9], 1), xp.insert(m, [1], [[7], [8], [9]], 1)
    xp.insert(v, [3, -7, 3, 7], [1, 2, 3, 4]), xp.insert(m, slice(0, 3, 2), 0, 0)
    xp.insert(v, [], 1)
    a = xp.pad(v, 2); xp.trim_zeros(a), xp.trim_zeros(a, "b"), xp.trim_zeros(a * 0)
    xp.lib.stride_tricks.sliding_window_view(m, (2, 3))
    xp.lib.stride_tricks.sliding_window_view(t, 2, 1)
    xp.pad(m, ((1, 0), (2, 3)), constant_values=((1, 2), (3, 4))), xp.pad(e, 1), xp.pad(s, 1)
    xp.pad(i, 1, constant_values=2.7)
    xp.pad(m, 2, "linear_ramp", end_values=(1, 5)), xp.pad(i, 3, "linear_ramp")
    xp.pad(m, 1, "empty").shape
    xp.pad(i, 1, "mean", stat_length=(2, 3))
    xp.pad(v, 2, lambda line, width, *_: line[: width[0]].fill(7))
    xp.packbits(b), xp.packbits(i, 0, "little"), xp.unpackbits(u)
    xp.unpackbits(u[None], 0, 11, "little"), xp.unpackbits(u, count=-3)
    xp.apply_along_axis(lambda a: a[:2] * 2, 1, t), xp.apply_over_axes(xp.sum, t, [0, 2])
    xp.vectorize(lambda a, b: a - b if a > b else a * b)(m, k), xp.vectorize(lambda a: a, "f")(k)
    xp.piecewise(v, [v < 0, v > 9], [lambda a: -a, 1, lambda a: a * 2])
""")
def test_values(body):
    agree(body)


@pytest.mark.parametrize(
    ("mode", "options"),
    [(mode, {}) for mode in ("edge", "wrap", "maximum", "mean", "median", "minimum")]
    + [(m, {"reflect_type": kind}) for m in ("reflect", "symmetric") for kind in ("even", "odd")],
)
def test_padding_narrower_and_wider_than_the_array(mode, options):
    for rows, widths in (3, (1, 2)), (3, ((7, 3), (4, 13))), (1, 2):
        agree(lambda xp: xp.pad(samples(xp)["m"][:rows], widths, mode, **options))  # noqa: B023


@table("""
    xp.moveaxis(t, 3, 0)
    xp.moveaxis(t, (0, 1), 0)
    xp.expand_dims(m, (0, 0))
    xp.squeeze(m, 0)
    xp.broadcast_to(m, (4,))
    xp.broadcast_to(m[:1], (4,))
    xp.concatenate([])
    xp.concatenate([s, s])
    xp.concatenate([m, m.T])
    xp.concatenate([m, v])
    xp.concatenate([m, m], dtype=int)
    xp.concatenate(a for a in (m, m))
    xp.concatenate([v, v], out=v)
    xp.stack([m, m.T])
    xp.block([[m], m])
    xp.split(v, 2)
    xp.array_split(v, 0)
    xp.fliplr(v)
    xp.rot90(m, 1, (0, 0))
    xp.tile(v, -1)
    xp.repeat(v, -1)
    xp.repeat(m, -k, 1)
    xp.repeat(v, k)
    xp.repeat(v, v)
    xp.delete(v, 7)
    xp.delete(v, [1, 7])
    xp.insert(v, 8, 0)
    xp.insert(v, [1, 9], 0)
    xp.pad(m, -1)
    xp.pad(m, 1.5)
    xp.pad(m, (1, 2, 3))
    xp.pad(m, 1, "mirror")
    xp.pad(m, 1, "edge", constant_values=1)
    xp.pad(e, 1, "wrap")
    xp.packbits(m)
    xp.unpackbits(i)
    xp.lib.stride_tricks.sliding_window_view(v, 8)
""")
def test_bad_input(body):
    both_raise(body)

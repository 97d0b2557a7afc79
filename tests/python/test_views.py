import numpy as np
import pytest
from checks import BF16, check, name, random, run

import weft

LAYOUTS = {
    "dense": lambda x: x,
    "transposed": lambda x: np.ascontiguousarray(x.T).T,
    "flipped": lambda x: np.flip(np.flip(x).copy()),
    "every other": lambda x: np.repeat(x, 2, axis=-1)[..., ::2],
    "padded rows": lambda x: np.concatenate([x, x[..., :1]], axis=-1)[..., :-1],
    "broadcast": lambda x: np.broadcast_to(x[:1], x.shape),
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(
    "shape", [(64, 128), (67, 131), (5, 3), (3, 200), (200, 3), (4, 1, 40), (2, 3, 2, 1, 3, 2, 2, 5)], ids=str
)
@pytest.mark.parametrize("dtype", [np.uint8, BF16, np.float32, np.complex64], ids=name)
def test_any_strides(device, layout, shape, dtype):
    x, y = random(shape, dtype), LAYOUTS[layout](random(shape, dtype, seed=1))
    check(device, lambda a, b: a - b, x, y, expected=True, kernels=1)


@pytest.mark.parametrize("layout", [key for key in LAYOUTS if key != "broadcast"])
@pytest.mark.parametrize("shape", [(48, 64), (37, 35)], ids=str)
def test_writes_to_any_strides(device, layout, shape):
    def scale(out, x):
        out *= x

    check(device, scale, LAYOUTS[layout](random(shape)), random(shape, seed=1), expected=True, kernels=1)


@pytest.mark.parametrize(
    ("left", "right"),
    [
        ((40, 64), (64,)),
        ((40, 63), (63,)),
        ((40, 64), (40, 1)),
        ((9, 1), (1, 13)),
        ((5, 1, 8), (7, 1)),
        ((), (3, 4)),
        ((), ()),
        ((0, 4), (4,)),
        ((1, 1), (6, 6)),
        ((70000, 1, 2), (3, 1)),
    ],
    ids=str,
)
def test_broadcasting(device, left, right):
    check(device, lambda a, b: a * b, random(left), random(right, seed=1), expected=True)


VIEWS = {
    "slices": lambda xp, x: x[1:-1, ::2, 3:],
    "reversed": lambda xp, x: x[::-1, 4:1:-1, ::-3],
    "past the end": lambda xp, x: x[2:99, -99:3],
    "nothing": lambda xp, x: x[3:1],
    "integers": lambda xp, x: x[-1, ..., None, 2],
    "transposed": lambda xp, x: x.T,
    "permuted": lambda xp, x: xp.permute_dims(x, (1, 2, 0)),
    "moved": lambda xp, x: xp.moveaxis(x, 0, -1).mT,
    "flattened": lambda xp, x: x.reshape(-1),
    "regrouped": lambda xp, x: x.reshape(x.shape[2], -1, 2),
    "reshaped transpose": lambda xp, x: x.T.reshape(x.shape)[1:],
    "reshaped many times": lambda xp, x: [x := x.T.reshape(x.shape) for _ in range(12)][-1],
    "squeezed": lambda xp, x: xp.squeeze(xp.expand_dims(x, 1)[:1]),
    "flipped": lambda xp, x: xp.flip(x, (0, 2)),
    "rolled": lambda xp, x: xp.roll(x, (1, -37), (0, 2)),
    "rolled flat": lambda xp, x: xp.roll(x, 5),
    "tiled": lambda xp, x: xp.tile(x, (2, 1, 1, 3)),
    "repeated": lambda xp, x: xp.repeat(x, 3, axis=2),
    "rotated halves": lambda xp, x: xp.concat([-x[..., x.shape[2] // 2 :], x[..., : x.shape[2] // 2]], axis=-1),
    "concatenated": lambda xp, x: xp.concat([x, x[:, :0], x[:, :1] + 1, x], axis=1),
    "many parts": lambda xp, x: xp.concat([x + i for i in range(11)]),
    "interleaved": lambda xp, x: xp.stack([x, -x], axis=-1).reshape(x.shape[0], -1),
    "split": lambda xp, x: xp.split(x, 2, axis=1)[1] + xp.split(x, [1, 4], axis=1)[1],
    "triangles": lambda xp, x: xp.tril(x, 1) - xp.triu(x, -2),
    "diagonal": lambda xp, x: xp.diagonal(x[0], 1),
    "padded": lambda xp, x: xp.pad(x, ((1, 0), (0, 0), (2, 3)), constant_values=7),
    "reflected": lambda xp, x: xp.pad(x, 9, mode="reflect"),
}


@pytest.mark.parametrize("view", VIEWS)
@pytest.mark.parametrize(("shape", "dtype"), [((4, 6, 64), np.float32), ((3, 6, 37), np.int16)], ids=["aligned", "odd"])
def test_views_match_numpy(device, view, shape, dtype):
    check(device, lambda x: VIEWS[view](weft, x), random(shape, dtype), expected=lambda x: VIEWS[view](np, x))


def test_a_general_view(device):
    x = random(20)
    sliding = lambda v: weft.view(v, (v.shape[0] - 2, 3), lambda i, j: (i + j,))  # noqa: E731
    check(device, sliding, x, expected=np.lib.stride_tricks.sliding_window_view(x, 3))
    check(device, lambda v: weft.view(v, (4,), lambda i: (i * i,)), x, expected=x[[0, 1, 4, 9]])
    with pytest.raises(weft.Error, match="indices 0 to 20 are out of range"):
        weft.view(weft.asarray(x, device=device), (11,), lambda i: (2 * i,))


def test_creation(device):
    def make(x, start):
        n = x.shape[0]
        return [
            weft.arange(start, n * 3, 2),
            weft.arange(n, 0, -3),
            weft.eye(n, 4, k=-1),
            weft.full((2, n), 2.5),
            weft.zeros_like(x),
            weft.iota((n, 3), 1, weft.int8),
            weft.linspace(0, 1, n),
        ]

    wanted = [
        np.arange(-4, 27, 2),
        np.arange(9, 0, -3),
        np.eye(9, 4, -1, np.float32),
        np.full((2, 9), 2.5, np.float32),
        np.zeros(9, np.float32),
        np.tile(np.int8([0, 1, 2]), (9, 1)),
        np.linspace(0, 1, 9, dtype=np.float32),
    ]
    check(device, make, random(9), -4, expected=wanted)
    np.testing.assert_array_equal(weft.ones((2, 3), "int32", device=device), np.ones((2, 3)))


INDEXING = {
    "rows": lambda x, i: x[i],
    "columns": lambda x, i: x[:, :, i],
    "adjacent": lambda x, i: x[:, i, i[0]],
    "apart": lambda x, i: x[i, :, i],
    "with an integer": lambda x, i: x[1, :, i],
    "across an empty ellipsis": lambda x, i: x[:, i, ..., i],
    "rank 0": lambda x, i: x[1:][i[0, 0] * 0, ::2],
    "a list": lambda x, i: x[[0, -1, 2]],
    "twice": lambda x, i: x[i[i[0] % 2]],
}


@pytest.mark.parametrize("form", INDEXING)
def test_index_tensors_follow_numpy(device, form):
    indices = np.array([[0, -1, 3], [-5, 4, 4]], np.int32)
    check(device, INDEXING[form], random((5, 6, 16)), indices, expected=True)


def test_take(device):
    x, indices = random((6, 9)), random((6, 4), np.int64) % 18 - 9
    check(device, weft.take_along_axis, x, indices, expected=np.take_along_axis(x, indices, -1))
    check(device, weft.take, x, indices, expected=np.take)


def test_float_indices_are_refused():
    with pytest.raises(weft.Error, match="an index must be an integer"):
        weft.take_along_axis(random((2, 3)), random((2, 1)), 1)


@pytest.mark.parametrize("dtype", [np.int8, np.int64, np.uint64], ids=name)
def test_gather_modes(device, dtype):
    limits = np.iinfo(dtype)
    x, indices = random((5, 8)), np.array([0, 4, 5, limits.max, limits.min, 2], dtype)
    inside = np.array([0 <= i < 5 for i in indices.tolist()])
    clamped = x[[min(max(i, 0), 4) for i in indices.tolist()]]
    filled = np.where(inside[:, None], clamped, np.float32(-1))
    check(device, lambda v, i: weft.gather(v, i, mode="clamp"), x, indices, expected=clamped)
    check(device, lambda v, i: weft.gather(v, i, mode="fill", fill_value=-1), x, indices, expected=filled)
    check(device, lambda v, i, f: weft.gather(v, i, mode="fill", fill_value=f), x, indices, -1.0, expected=filled)
    check(device, lambda v, i, m: weft.gather(v, i, mask=m, fill_value=-1), x, indices, inside, expected=filled)


@pytest.mark.parametrize("bad", [5, -6, 2**40])
def test_a_bad_index_is_an_error_and_the_device_stays_usable(device, bad):
    lookup = weft.jit(lambda x, i: x[i])
    x = weft.asarray(random((5, 8)), device=device)
    with pytest.raises(weft.Error, match=r"out of range.*test_views.py:\d+"):
        lookup(x, weft.asarray([1, bad, 2], device=device))
        weft.synchronize()
    np.testing.assert_array_equal(lookup(x, weft.asarray([1, -1], device=device)), random((5, 8))[[1, -1]])


def test_an_index_under_a_constant_boundary_is_not_checked_outside(device):
    x, indices = random(4), np.array([3, 1], np.int32)
    check(device, lambda v, i: weft.pad(v[i + 100 - 100], 20), x, indices, expected=np.pad(x[indices], 20))


@pytest.mark.parametrize("shift", [0, 3, -2, -40])
def test_indexing_by_positions(device, shift):
    def pick(xp, x, y, by):
        return x[xp.arange(y.shape[0])[:, None] + by, xp.arange(y.shape[1]) + 1] + y

    x, y = random((40, 9)), random((37, 8))
    check(device, lambda x, y, by: pick(weft, x, y, by), x, y, shift, expected=pick(np, x, y, shift))
    with pytest.raises(weft.Error, match="out of range"):
        run(device, lambda x, y, by: pick(weft, x, y, by), x, y, 4)

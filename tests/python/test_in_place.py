import numpy as np
import pytest
from checks import check, random

import weft


def axpy(x, y):
    x += 2 * y


def two_updates(x, y):
    x -= y
    y *= x


def swap(x, y):
    old = x.copy()
    x[...] = y
    y[...] = old


def shift_rows_down(x, y):
    x[1:] = x[:-1]


def transpose_onto_itself(x, y):
    x[...] = x.T


def add_own_transpose(x, y):
    x += x.T


def part_in_place(x, y):
    x[2:9, ::3] += y[:7, ::3]


def read_before_and_after(x, y):
    before = x[3] * 2
    x[3] = y[0]
    return before + x[3] + x[4]


def copy_then_write(x, y):
    old = x.copy()
    x[5, 5] = 0
    return old


def views_see_writes(x, y):
    row = x[2]
    x += 1
    row[1:] = 0
    return row + x[2]


def several_writes(x, y):
    x[0] = x[1]
    x[1] = x[2] + y[0]
    x[:, 0] = x[0]
    y[...] = x


def through_a_reshape(x, y):
    x.reshape(-1)[3:100:2] = 5
    x[1:3].reshape(4, -1)[1] = -1


def to_an_intermediate(x, y):
    z = x + y
    w = z[::-1] * 2
    z[::2] = 0
    return z, w, z


def with_a_mask(x, y):
    x[y > 0] = 3


def old_value_in_another_shape(x, y):
    column = x[:, :1] + 1
    x *= 3
    return column, x[0]


def cross_wise(x, y):
    first = x[0].copy()
    x[0] = y[0][::-1]
    y[0] = first[::-1]


CASES = [
    axpy,
    two_updates,
    swap,
    shift_rows_down,
    transpose_onto_itself,
    add_own_transpose,
    part_in_place,
    read_before_and_after,
    copy_then_write,
    views_see_writes,
    several_writes,
    through_a_reshape,
    to_an_intermediate,
    with_a_mask,
    old_value_in_another_shape,
    cross_wise,
]


@pytest.mark.parametrize("function", CASES)
@pytest.mark.parametrize("side", [18, 128])
def test_writes_follow_program_order(device, function, side):
    check(device, function, random((side, side), np.int32), random((side, side), np.int32, seed=1) - 50, expected=True)


@pytest.mark.parametrize("function", [axpy, two_updates, swap, part_in_place, with_a_mask])
def test_needs_one_kernel_and_no_scratch(function):
    report = weft.jit(function).explain(random((32, 32)), random((32, 32)))
    assert (len(report.kernels), report.scratch_bytes) == (1, 0)


def test_a_write_costs_only_the_elements_written(device):
    @weft.jit
    def append(keys, values, slot, k, v):
        keys[slot] = k
        values[slot] = v

    row = weft.asarray(random(64), device=device)
    keys, values = (weft.zeros((1000, 64), device=device) for _ in range(2))
    append(keys, values, 0, row, row)
    compiles = weft.stats().compiles
    for slot in (7, -1, weft.asarray(500, device=device)):
        append(keys, values, slot, row, row)
        report = append.explain(keys, values, slot, row, row)
        assert sum(kernel.bytes for kernel in report.kernels) <= 2 * (2 * 64 * 4 + 8)
        assert weft.stats().compiles == compiles or not isinstance(slot, int)
    assert np.flatnonzero(np.asarray(values).any(axis=1)).tolist() == [0, 7, 500, 999]
    for slot in (1000, weft.asarray(1000, device=device)):
        with pytest.raises(weft.Error, match="out of range"):
            append(keys, values, slot, row, row)
            weft.synchronize()


def test_update_leaves_its_argument_alone(device):
    x = random((4, 5))
    wanted = x.copy()
    wanted[1:3, 2] = 9
    check(device, lambda v: weft.update(v, np.s_[1:3, 2], 9), x, expected=wanted)


def test_a_returned_argument_is_the_callers_array():
    def bump(x):
        x += 1
        return x

    x = np.zeros(3, np.float32)
    assert weft.jit(bump)(x) is x
    assert x.tolist() == [1, 1, 1]


def test_undeclared_overlap_is_refused_and_nothing_is_written():
    x = random((8, 8))
    before = x.copy()
    for other in (x, x.T, x[::-1]):
        with pytest.raises(weft.Error, match="writes to x, which overlaps y"):
            weft.jit(axpy)(x, other)
    with pytest.raises(weft.Error, match="elements overlap"):
        weft.jit(axpy)(np.lib.stride_tricks.as_strided(x, (8, 8), (4, 4)), before)
    with pytest.raises(weft.Error, match="read-only"):
        weft.jit(axpy)(np.broadcast_to(x, x.shape), before)
    with pytest.raises(weft.Error, match="same place"):
        weft.jit(lambda v: weft.broadcast_to(v[0], (3, 8)).__setitem__(..., 1))(x)
    np.testing.assert_array_equal(x, before)


def test_different_columns_of_one_matrix_do_not_overlap():
    x = random((8, 6))
    wanted = x.copy()
    axpy(wanted[:, :3], wanted[:, 3:])
    weft.jit(axpy)(x[:, :3], x[:, 3:])
    np.testing.assert_array_equal(x, wanted)

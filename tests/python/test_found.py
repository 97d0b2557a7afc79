"""Programs that once went wrong, and their right values."""

import numpy as np
import pytest
from checks import BF16, assert_close, check, check_counted, random
from generator.memory import Layout, Placed

import weft


def test_a_scalar_of_a_count_whose_kernel_runs_late(device):
    def function(x, mask, weights, edges):
        highest = x[mask].max(0)
        return weft.histogram(mask, weft.sort(edges), weights=weights)[0], highest

    x, mask = np.array([[4], [9], [2]], np.int32), np.array([True, False, True])
    expected = np.array([2, 5], np.float32), np.array([4], np.int32)
    check_counted(device, function, x, mask, np.float32([1, 2, 4]), np.int32([2, 0, 1]), expected=expected)


def test_a_second_sweep_over_a_single_segment(device):
    def function(x, offsets):
        segment, _ = weft.expand(offsets, x.shape[0])
        total = weft.sum(weft.gather(x.sum(0, offsets=offsets), segment), 0, offsets=offsets)
        return weft.broadcast_to(total, (3, 3))

    check(device, function, np.arange(5), np.array([0, 5]), expected=np.full((3, 3), 50))


def test_a_product_of_sizes_that_are_equal_but_spelled_apart(device):
    def function(a, stop, b):
        int(stop), int(b.shape[0]), int(a.shape[0])
        return weft.contract(a[:stop:3], b)

    a, b = np.ones((3, 2, 2), np.float32), np.ones((1, 2, 7), np.float32)
    check(device, function, a, 2, b, expected=np.full((1, 2, 7), 2, np.float32))


def test_the_state_of_a_narrow_logcumsumexp_is_stored_wide(device):
    x, last = np.zeros((2, 70_000), np.float16), np.float16([np.log(70_000)])
    check(device, lambda x, row: weft.logcumsumexp(x, -1)[row][-1:], x, 1, expected=last, ulps=1)


@pytest.mark.parametrize("keeps", [True, False])
def test_a_fold_over_a_count_checks_only_the_indices_that_it_has(device, keeps):
    def function(x, mask):
        int(mask.shape[0])
        return x[..., mask].sum(1)

    check_counted(device, function, np.float32([[3]]), np.array([keeps]), expected=np.float32([3 * keeps]))


def test_two_products_in_a_kernel_of_which_one_is_stored(device):
    def function(x, gate, up):
        y = x @ gate
        return y.sum(), y * (x @ up)

    ones = np.ones((255, 279), np.float32)
    check(device, function, ones[:, :3].T.copy(), ones, ones * 2, expected=True)


def test_sorting_a_payload_that_is_the_same_along_the_row(device):
    def function(keys, values):
        return weft.sort_by_key(keys, [values], axis=0, below=3)[1][-1]

    keys = np.arange(98).reshape(49, 2) % 3
    check(device, function, keys, np.int32([5, 7]), expected=np.tile(np.int32([5, 7]), (49, 1)))


def test_unsigned_bytes_multiply_into_signed_words(device):
    a, b = np.full((70, 130), 255, np.uint8), np.full((130, 40), 200, np.uint8)
    expected = np.full((70, 40), 130 * 255 * 200, np.int32)
    check(device, lambda a, b: weft.matmul(a, b, dtype="int32"), a, b, expected=expected)


def test_a_group_of_values_whose_size_is_spelled_apart(device):
    def function(keys, x, offsets):
        int(keys.shape[0])
        return weft.group(keys, x.reshape(-1), offsets=offsets, below=4, longest=8)[2]

    x, expected = np.int32([[1, 2], [4, 8]]), np.int32([10, 5])
    check_counted(device, function, np.int32([3, 0, 3, 0]), x, np.int32([0, 4]), expected=expected)


def test_a_gather_from_nothing_fails_only_if_it_has_an_index(device):
    def function(x, indices):
        return x[indices[indices >= 0]]

    nothing = np.float32([])
    check_counted(device, function, nothing, np.int32([-1, -2]), expected=nothing)
    with pytest.raises(weft.Error, match="out of range"):
        np.asarray(weft.jit(function)(weft.asarray(nothing, device=device), weft.asarray([-1, 0], device=device)))


@pytest.mark.parametrize("dtype", [np.complex64, np.complex128])
def test_a_power_that_vanishes_while_its_angle_overflows(device, dtype):
    exponent = np.array([complex(-3, -np.finfo(dtype).max)], dtype)
    check(device, lambda a, b: abs(a**b), dtype([4 - 4j]), exponent, expected=np.zeros_like(exponent.real))


@pytest.mark.parametrize("shift", [np.uint8(1), np.int8(-128), np.uint32(7)])
def test_a_roll_by_a_narrow_or_unsigned_tensor(device, shift):
    x = np.arange(5, dtype=np.float32)
    check(device, lambda x, by: weft.roll(x, by, 0), x, np.array(shift), expected=np.roll(x, int(shift)))


def test_an_axis_that_one_operand_sums_is_summed_in_the_results_dtype(device):
    a, b = np.ones((1, 200), np.int8), np.ones(1, np.int8)
    check(device, lambda a, b: weft.einsum("ij,k->ik", a, b, dtype="int32"), a, b, expected=np.int32([[200]]))


def test_a_masked_store_keeps_an_imaginary_part_or_refuses():
    def function(x):
        x[x > 0] = 1j

    with pytest.raises(weft.Error, match="imaginary part"):
        weft.jit(function)(np.ones(3, np.float32))


def test_a_negative_key_among_the_widest_unsigned_integers():
    assert weft.searchsorted(np.uint64([1, 5]), 3) == 1
    with pytest.raises(weft.Error, match="out of range"):
        weft.searchsorted(np.uint64([1, 5]), -1)


@pytest.mark.parametrize("offset", [-3, 1, 2])
def test_a_mirror_of_one_element(device, offset):
    x = np.float32([3])
    check(device, lambda x: weft.view(x, x.shape, lambda i: (offset,), boundary="mirror"), x, expected=x)
    check(device, lambda x: weft.window(x, (offset,), x.shape, boundary="mirror").prod(0, keepdims=True), x, expected=x)


@pytest.mark.parametrize("one", [1, -1])
def test_a_choice_between_one_and_negative_zero(device, one):
    def function(x):
        return weft.where(x > 2, np.float32(one), np.float32(-0.0))

    x = np.arange(5, dtype=np.float32)
    check(device, function, x, expected=np.float32([-0.0, -0.0, -0.0, one, one]))
    assert "selp.f32" not in weft.jit(function).dump(x, stage="ptx", target="sm_90")


def test_a_masked_load_of_two_registers_stops_at_its_tensors_end():
    @weft.jit
    def function(x, indices, labels):
        for size in (*x.shape[1:3], x.shape[4], *indices.shape, *labels.shape):
            int(size)
        return weft.cross_entropy(weft.take_along_axis(x, indices, 3), labels, axis=2, ignore_index=0)

    arrays = random((1, 2, 2, 2, 2), BF16), np.ones((1, 1, 2, 2, 2), np.int64), np.ones((1, 2, 2, 2), np.int32)
    fenced = [Placed(array, Layout(), "cpu") for array in arrays]
    assert_close(function(*(each.argument for each in fenced)), function.interpret(*arrays), ulps=1)


def test_a_math_function_after_a_product_of_wide_sums():
    @weft.jit
    def function(a, b, y, sums):
        sums[...] = a @ b
        return weft.atan2(y, (a @ b).astype("float32"))

    a, b, y = random((9, 1), np.int64), random((1, 9), np.int64), random((9, 9))
    assert_close(function(a, b, y, np.empty((9, 9), np.int64).T), np.arctan2(y, (a @ b).astype(np.float32)), ulps=4)


@pytest.mark.parametrize("dtype", [np.complex64, np.complex128])
@pytest.mark.parametrize("name", ["sqrt", "log"])
def test_a_subnormal_complex_number(device, dtype, name):
    z = dtype([1 + 1j, -3 + 2j, 1j]) * np.finfo(dtype).smallest_subnormal
    check(device, getattr(weft, name), z, expected=getattr(np, name)(z), ulps=4)


@pytest.mark.parametrize("rows", [3, 5000])
def test_old_values_that_are_read_elsewhere_after_a_write(device, rows):
    def function(x, y):
        old = x[:, 1:].copy()
        x[:, 1:] = old + y
        return weft.roll(old, 1, 0)

    x, y = random((rows, 9), np.int32), random((rows, 8), np.int32)
    assert_close(weft.jit(function)(*(weft.asarray(z, device=device) for z in (x, y))), np.roll(x[:, 1:], 1, 0))


def test_a_search_whose_rows_are_spelled_apart(device):
    def function(x, keys):
        int(keys.shape[0])
        return weft.searchsorted(x.reshape(-1, 1), keys)

    check(device, function, np.int32([[1, 5], [3, 7]]), np.int32([2, 2, 9, 0]), expected=np.int64([1, 0, 1, 0]))

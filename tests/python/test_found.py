"""Programs that the generator found faults with, and their right values."""

import numpy as np
import pytest
from checks import check, check_counted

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

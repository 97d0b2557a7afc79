from itertools import pairwise

import numpy as np
import pytest
from checks import BF16, REPEATS, check_counted, count_kernels, random, run
from test_segments import affine

import weft

LENGTHS = {
    "none": [],
    "all empty": [0, 0],
    "short": [3, 0, 1, 7, 0, 2],
    "around the steps": [31, 32, 33, 0, 127, 128, 129, 47, 48, 49],
    "long": [3072, 5, 700],
}


def grouped(keys, values, offsets, combine):
    starts, distinct, totals = [0], [], []
    for start, end in pairwise(offsets):
        found = {}
        for key, *own in zip(keys[start:end], *(x[start:end] for x in values), strict=True):
            found[key] = combine(found[key], own) if key in found else own
        distinct += sorted(found)
        totals += [found[key] for key in sorted(found)]
        starts.append(len(distinct))
    columns = (np.array([total[k] for total in totals], x.dtype) for k, x in enumerate(values))
    return np.array(starts), np.array(distinct, keys.dtype), *columns


def draw(lengths, below):
    offsets = np.cumsum([0, *lengths])
    return offsets, np.random.default_rng(below).integers(0, below, offsets[-1]).astype(np.int32)


@pytest.mark.parametrize("lengths", LENGTHS.values(), ids=LENGTHS.keys())
@pytest.mark.parametrize("below", [1, 50, 2**31 - 1])
@pytest.mark.parametrize("promised", [True, False], ids=["on chip", "sorted"])
def test_keys_rise_and_values_combine_in_order(device, lengths, below, promised):
    offsets, keys = draw(lengths, below)
    a, b = random(len(keys), np.uint16) * 2 + 1, random(len(keys), np.uint16, 1)

    def f(offsets, keys, a, b):
        longest = max(lengths, default=0) if promised else None
        starts, distinct, values = weft.group(keys, (a, b), affine, offsets=offsets, below=below, longest=longest)
        return starts, distinct, *values

    with np.errstate(over="ignore"):
        check_counted(device, f, offsets, keys, a, b, expected=grouped(keys, (a, b), offsets, affine))
    assert ("sort" in weft.jit(f).mlir(offsets, keys, a, b)) != promised


@pytest.mark.parametrize("dtypes", [(BF16,), (np.bool_, np.complex128), (np.int8, np.float64), ()], ids=str)
def test_dtypes(device, dtypes):
    offsets, keys = draw(LENGTHS["around the steps"], 40)
    values = [(random(len(keys), np.int32) % 3).astype(dtype) for dtype in dtypes]

    def add(a, b):
        return tuple(x | y if x.dtype == np.bool_ else x + y for x, y in zip(a, b, strict=True))

    def f(offsets, keys, *values):
        starts, distinct, totals = weft.group(keys, values, add, offsets=offsets, below=40, longest=129)
        return starts, distinct, *totals

    keys = keys.astype(np.int64)
    check_counted(device, f, offsets, keys, *values, expected=grouped(keys, values, offsets, add))


def test_the_prologue_fuses_and_bits_repeat(device):
    offsets, keys = draw(LENGTHS["around the steps"], 9)

    def f(offsets, keys, x):
        return weft.group(keys * 2, weft.tanh(x), offsets=offsets, below=18, longest=200)

    x = random(len(keys))
    assert len({run(device, f, offsets, keys, x)[2].tobytes() for _ in range(REPEATS)}) == 1
    assert count_kernels(f, offsets, keys, x) == 4


@pytest.mark.parametrize(
    ("offsets", "below", "longest", "message"),
    [
        ([0, 300], 299, 300, "a key is out of range"),
        ([0, 300], 300, 299, "as many as promised"),
        ([0, 300], 300, 5, "as many as promised"),
        ([0, 200, 100, 300], 300, 300, "offsets must start at 0"),
        ([0, 999], 300, 300, "offsets must start at 0"),
    ],
)
def test_broken_promises_are_errors(device, offsets, below, longest, message):
    def f(offsets, keys):
        return weft.group(keys, keys * 1.0, offsets=offsets, below=below, longest=longest)

    with pytest.raises(weft.Error, match=message):
        run(device, f, np.array(offsets), np.arange(300))

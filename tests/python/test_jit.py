import collections
import concurrent.futures
import functools
import gc
import math
import multiprocessing
import weakref

import numpy as np
import pytest
from checks import assert_close, check, random

import weft


class Compiles:
    """Counts the variants that are loaded, whether compiled or found on disk."""

    def __enter__(self):
        self.before = weft.stats()
        return self

    def __exit__(self, *_):
        self.count = weft.stats().compiles + weft.stats().disk_hits - self.before.compiles - self.before.disk_hits


def test_scalars_never_recompile(device):
    f = weft.jit(lambda x, a, n, z: x * (1 - a**n) + z)
    x = weft.asarray(random(100), device=device)
    with Compiles() as compiles:
        for a, n in [(0.5, 1), (0.0, 3), (-0.0, 7), (0.9, 100), (2.0, -2)]:
            assert_close(f(x, a, n, a * 1j), random(100) * (1 - a**n) + a * 1j, ulps=2, floor=1)
    assert compiles.count == 1


def test_random_lengths_compile_at_most_four_times(device):
    f = weft.jit(lambda a, b: weft.tanh(a * b - a))
    lengths = [1, 2, *np.geomspace(3, 2**16, 60).astype(int).tolist()]
    with Compiles() as compiles:
        for n in lengths:
            x = weft.ones(n, device=device)
            assert not np.asarray(f(x, x)).any()
    assert compiles.count <= 4 + 1  # One more is that of `ones`.


def test_bits_do_not_depend_on_layout_or_position(device):
    f = weft.jit(lambda x: weft.exp(x * x - x) * x + weft.sin(x))
    x = np.full((37, 41), 0.7391, np.float32)
    results = [np.asarray(f(weft.asarray(layout, device=device))) for layout in (x, x.T, x[:, 1:], x[0, :1])]
    assert len({value for result in results for value in result.ravel().tolist()}) == 1


def test_trees_of_arguments_and_results():
    Pair = collections.namedtuple("Pair", "a b")

    @weft.jit
    def f(pair, table, *rest, scale=1.0, mode="sum"):
        total = pair.a + pair.b if mode == "sum" else pair.a - pair.b
        return {"total": total * scale, "parts": [table["é x"], Pair(rest[0] + 1, None)], "mode": mode}

    x, y = random(4), random(4, seed=1)
    out = f(Pair(x, y), {"é x": y}, x, scale=2.0)
    assert_close(out["total"], (x + y) * 2)
    assert out["parts"][0] is y
    assert (out["mode"], out["parts"][1].b) == ("sum", None)
    assert_close(f(Pair(x, y), {"é x": y}, x, mode="difference")["total"], x - y)


def test_reading_a_size_adds_a_guard():
    traces = []

    @weft.jit
    def f(x):
        traces.append(1)
        return x / math.sqrt(x.shape[1]) if x.shape[0] > 2 else -x

    for shape, count in [((3, 4), 1), ((9, 4), 1), ((9, 16), 2), ((2, 5), 3), ((1, 77), 3)]:
        x = random(shape)
        assert_close(f(x), x / np.float32(math.sqrt(shape[1])) if shape[0] > 2 else -x)
        assert len(traces) == count


def test_a_trace_serves_only_the_broadcasts_it_saw():
    f = weft.jit(lambda a, b: a + b)
    for left, right in [
        ((1, 1), (1, 1)),
        ((3, 3), (3, 3)),
        ((3, 1), (3, 3)),
        ((3, 3), (1, 3)),
        ((1, 4), (5, 1)),
        ((2, 5), (2, 5)),
    ]:
        assert_close(f(random(left), random(right)), random(left) + random(right))
    with pytest.raises(weft.Error):
        f(random((2, 5)), random((2, 4)))


def test_static_arguments():
    f = weft.jit(lambda x, limit, n=1: x * n if limit > 0 else x / limit, static=("limit", "n"))
    x = np.ones(2, np.float32)
    assert [f(x, 1.0)[0], f(x, 0.0)[0], f(x, -0.0)[0], f(x, 1.0, n=3)[0]] == [1, math.inf, -math.inf, 3]
    with pytest.raises(weft.Error, match="static names m"):
        weft.jit(lambda x: x, static="m")


def test_near_identical_programs_do_not_share_code():
    d, e = np.float32([2]), np.float32([3])
    assert weft.jit(lambda d, e: d * e - e)(d, e)[0] == 3
    assert weft.jit(lambda d, e: d * e - d)(d, e)[0] == 4
    assert weft.jit(lambda d: 1 / (d * 0.0))(d)[0] == math.inf
    assert weft.jit(lambda d: 1 / (d * -0.0))(d)[0] == -math.inf
    assert len(weft.jit(lambda d: (d + 1, d + 1))(d)) == 2


def test_equal_programs_share_code():
    with Compiles() as compiles:
        weft.jit(lambda x: x * 1.2345)(random(3))
        weft.jit(lambda x: x * 1.2345)(random(3))
    assert compiles.count == 1


def test_captured_arrays_are_read_at_each_call():
    weights = np.ones(3, np.float32)
    f = weft.jit(lambda x: weights * x)
    x = random(3)
    assert_close(f(x), x)
    weights *= 2
    assert_close(f(x), 2 * x)


def test_methods_and_nested_functions_inline():
    class Layer:
        @weft.jit
        def apply(self, x):
            return double(x) + 1

    double = weft.jit(lambda x: x * 2)
    layer, x = Layer(), random(5)
    before = weft.stats().launches
    assert_close(layer.apply(x), x * 2 + 1)
    assert weft.stats().launches == before + 1


def test_a_function_that_refers_to_itself_is_collected():
    class Holder:
        pass

    holder = Holder()
    holder.function = weft.jit(lambda x, _: x + 1)
    holder.function(random(2), holder)
    alive = weakref.ref(holder)
    del holder
    gc.collect()
    assert alive() is None


def test_a_sum_of_600_tensors(device):
    arrays = [random(40, np.int32, seed) for seed in range(600)]
    check(device, lambda *xs: sum(xs), *arrays, expected=True)


def test_a_long_chain(device):
    def chain(x):
        for i in range(1500):
            x = (x ^ i) * 3
        return x

    check(device, chain, random(10, np.int32), expected=True)


def test_empty_tensors_launch_nothing(device):
    x = weft.asarray(np.zeros((4, 0), np.float32), device=device)
    before = weft.stats().launches
    assert weft.exp(x).shape == (4, 0)
    assert weft.stats().launches == before


def test_text_round_trips(device):
    f = weft.jit(lambda x, i, s: weft.window(x, (s, -1), x.shape, "edge")[i] * 0.1)
    x, i = (weft.asarray(a, device=device) for a in (random((4, 6)), np.int32([3, 0])))
    text = f.mlir(x, i, 1)
    loaded = weft.parse(text)
    assert loaded.mlir(x, i, 1) == text
    assert_close(loaded(x, i, 2), f(x, i, 2))


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x, y: x + y, r"add: cannot broadcast f32\[2, 3\] with i32\[4\]"),
        (lambda x, y: x & x, r"bitwise_and: is not defined for f32\[2, 3\] and f32\[2, 3\]"),
        (lambda x, y: y.astype(weft.uint64) + y, r"add: u64\[4\] and i32\[4\] have no common dtype"),
        (lambda x, y: x.astype("float8_e5m2") * 2, "float8 is for storage"),
        (lambda x, y: x if x[0, 0] > 0 else y, "cannot branch on a traced value"),
        (lambda x, y: math.exp(x[0, 0]), "has no number yet"),
        (lambda x, y: x.reshape(4, -1), r"reshape: cannot give f32\[2, 3\] the shape \[4, -1\]"),
        (lambda x, y: x[2], r"index 2 is out of range for axis 0"),
        (lambda x, y: x[0, 0, 0], "too many indices"),
        (lambda x, y: x[x], "an index must be an integer"),
        (lambda x, y: weft.concat([x, x.T]), "differ outside axis 0"),
        (lambda x, y: weft.window(x, (0,), (1,)), "needs 2 offsets"),
        (lambda x, y: weft.window(y, (0,), (1,), "wrap"), "boundary is one of"),
        (lambda x, y: weft.flip(x, 2), "axis 2 is out of range"),
        (lambda x, y: x.reshape((1,) * 8 + (6,)), "the limit is 8"),
        (lambda x, y: y.__iadd__(0.5), "cannot store float32 in place in int32"),
        (lambda x, y: x.real.__setitem__(0, 1), "cannot write to a real part"),
        (lambda x, y: weft.exp("x"), "expected an array or a number"),
    ],
)
def test_errors_name_the_op_the_operands_and_the_line(function, message):
    with pytest.raises(weft.Error, match=message) as raised:
        weft.jit(function)(random((2, 3)), random(4, np.int32))
    assert f"test_jit.py:{function.__code__.co_firstlineno})" in str(raised.value)


def test_a_leaked_tensor_is_an_error():
    leaked = []
    weft.jit(leaked.append)(random(2))
    for use in (
        lambda: leaked[0] + 1,
        lambda: weft.exp(leaked[0]),
        lambda: weft.jit(lambda x: x + leaked[0])(random(2)),
    ):
        with pytest.raises(weft.Error, match=r"outside the function|another trace"):
            use()


@pytest.mark.parametrize(
    ("array", "message"),
    [
        (np.zeros(2, ">f4"), "byte order"),
        (np.zeros(2, object), "not one of Weft's dtypes"),
        (np.zeros(2, "f4,i1")["f0"], "not whole elements"),
        (np.ma.zeros(2), "would lose its mask"),
        (np.zeros((1,) * 9), "the limit is 8"),
    ],
)
def test_arrays_that_cannot_be_taken(array, message):
    with pytest.raises(weft.Error, match=message):
        weft.negative(array)


@pytest.mark.gpu
def test_mixed_devices_are_refused():
    with pytest.raises(weft.Error, match="x1 is on cuda:0 but x2 is on cpu"):
        weft.add(weft.ones(2, device="cuda"), random(2))


def test_many_threads_compile_once(device):
    f = weft.jit(lambda x: x * 9.87 - 1)
    x = weft.asarray(random(300_000), device=device)
    with Compiles() as compiles, concurrent.futures.ThreadPoolExecutor(8) as pool:
        results = list(pool.map(lambda _: np.asarray(f(x)), range(16)))
    assert compiles.count == 1
    for result in results:
        assert_close(result, random(300_000) * 9.87 - 1, ulps=2, floor=1)


def _in_child(scale):
    return float(weft.jit(lambda x: weft.exp(x) * scale)(np.zeros(1 << 21, np.float32)).sum())


@pytest.mark.filterwarnings("ignore:.*fork")
def test_works_after_fork():
    assert _in_child(1) == 1 << 21
    with multiprocessing.get_context("fork").Pool(2) as pool:
        assert pool.map_async(_in_child, [1, 2, 4]).get(timeout=120) == [1 << 21, 1 << 22, 1 << 23]


def test_static_arguments_of_partials_and_before_varargs():
    def scale(offset, x, limit):
        return x + offset if limit > 0 else x

    x = np.float32([1, 2])
    assert weft.jit(functools.partial(scale, 1), static="limit")(x, 0.5).tolist() == [2, 3]
    assert weft.jit(lambda x, *arrays: arrays[x] * 2, static="x")(1, x, -x).tolist() == [-2, -4]


def test_a_numpy_integer_bounds_a_traced_range():
    count = np.prod((2, 3))
    assert weft.jit(lambda x: x + weft.arange(count))(np.zeros(6, np.int64)).tolist() == list(range(6))

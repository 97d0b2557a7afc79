"""Users' scalar functions in CUDA C++. Running one takes a real GPU; compiling one takes only NVRTC."""

import inspect
import json
import os
import shutil

import numpy as np
import pytest
from checks import BF16, assert_close, random, run

import weft

mix = weft.cuda_function("mix", "template <class T> T mix(T a, T b) { return a * 3 - b; }")
affine = weft.cuda_function(
    "affine",
    """__device__ void affine(long long a1, long long b1, long long a2, long long b2, long long& a, long long& b) {
      a = a1 * a2;
      b = b1 * a2 + b2;
    }""",
)
gcd = weft.cuda_function("gcd", "int gcd(int a, int b) { while (b) { int rest = a % b; a = b; b = rest; } return a; }")
same_ten = weft.cuda_function("same", "bool same(int a, int b) { return a / 10 == b / 10; }", np.bool_)


def with_table(values):
    """Each has a table and a helper of the same names."""
    source = f"__device__ int table[] = {{{values}}};\n__noinline__ int at(int i) {{ return table[i & 3]; }}\n"
    return weft.cuda_function("ns::f", source + "namespace ns { int f(int i) { return at(i); } }")


def ptx(function, *args):
    return weft.jit(function).dump(*args, stage="ptx", target="sm_90")


@pytest.fixture(autouse=True)
def nvrtc():
    try:
        ptx(mix, random(1), random(1))
    except weft.Error as error:
        if "needs NVRTC" not in str(error):
            raise
        pytest.skip("no NVRTC")


hardware = pytest.mark.skipif(
    not weft.cuda_device_count() or "WEFT_CUDA_DRIVER" in os.environ, reason="the emulator cannot run PTX"
)


def on_gpu(test):
    return pytest.mark.gpu(hardware(test))


@on_gpu
@pytest.mark.parametrize("dtype", [np.int8, np.uint16, np.int32, np.int64, BF16, np.float32, np.float64])
def test_elementwise(dtype):
    x, y = random((33, 1000), dtype), random(1000, dtype)
    assert_close(run("cuda", lambda x, y: mix(x, y), x, y)[0], run("cuda", lambda x, y: x * 3 - y, x, y)[0], 1, 8.0)
    assert_close(run("cuda", lambda x, s: x + mix(s, x[0, 0]), x, 2)[0], run("cuda", lambda x: x + (6 - x[0, 0]), x)[0])


@on_gpu
def test_several_results_and_sources():
    split = weft.cuda_function(
        "split", "void split(double x, float& s, bool& up, signed char& k) { s = sin(x); up = x > 0; k = -x; }",
        (np.float32, np.bool_, np.int8),
    )  # fmt: skip
    x, ids = random(999, np.float64) * 9, random(999, np.int32)
    expected = np.sin(x).astype(np.float32), x > 0, (-x).astype(np.int8)
    for actual, wanted in zip(run("cuda", lambda x: split(x), x), expected, strict=True):
        assert_close(actual, wanted, 1)
    ones, tens = with_table("1, 2, 3, 4"), with_table("10, 20, 30, 40")
    assert_close(run("cuda", lambda i: ones(i) + tens(i), ids)[0], (ids % 4 + 1) * 11)


@on_gpu
@pytest.mark.parametrize("n", [1, 300, 1_000_003])
def test_combiners_and_key_tests(n):
    a, b = random(n, np.int64) | 1, random(n, np.int64, seed=1)
    keys, numbers = np.sort(random(n, np.int32)), random(n, np.int32) * 6
    offsets = np.array([0, n // 3, n // 3, n])

    def program(affine, gcd, same):
        return lambda a, b, keys, numbers, offsets: [
            *weft.scan((a, b), affine),
            *weft.reduce((a, b), affine, (1, 0)),
            *weft.reduce((a, b), affine, (1, 0), offsets=offsets),
            weft.scan_by_key(keys, numbers, gcd, same),
            weft.scatter(weft.zeros(100, np.int32), keys, numbers, gcd),
        ]

    larger = weft.cuda_function("f", "int f(int a, int b) { return max(a, b); }")
    by_ops = program(lambda p, q: (p[0] * q[0], p[1] * q[0] + q[1]), weft.maximum, lambda p, q: p // 10 == q // 10)
    results = [run("cuda", f, a, b, keys, numbers, offsets) for f in (program(affine, larger, same_ten), by_ops)]
    for actual, expected in zip(*results, strict=True):
        assert_close(actual, expected)
    assert_close(run("cuda", lambda x: weft.scan(x, gcd), numbers)[0], np.gcd.accumulate(numbers))


@on_gpu
def test_inside_attention():
    cap = weft.cuda_function("cap", "float cap(float s) { return fminf(s, 2.f); }")
    q = random((2, 300, 64), BF16)

    def attend(limit):
        return lambda q: weft.softmax(limit(q @ q.mT / 8)) @ q

    assert_close(run("cuda", attend(cap), q)[0], run("cuda", attend(lambda s: weft.minimum(s, 2)), q)[0], 2, 1.0)


@on_gpu
def test_cached_by_source_and_without_nvrtc_in_plans(cli, tmp_path):
    def compiles(body, **env):
        function = weft.cuda_function("f", f"float f(float x) {{ return {body}; }}")
        (tmp_path / "f.mlir").write_text(weft.jit(function).mlir(random(3)))
        return json.loads(cli("run", "f.mlir", "--json", env=env))["compiles"]

    assert [compiles("x + 1"), compiles("x + 1", WEFT_NVRTC="/none"), compiles("x + 2")] == [1, 0, 1]
    cli("compile", "f.mlir", "-o", "f.plan")
    cli("run", "f.plan", env={"WEFT_NVRTC": "/none"})


@pytest.mark.skipif(not shutil.which("ptxas"), reason="no ptxas")
def test_it_joins_a_fused_kernel():
    def f(x, keys):
        return weft.scan((x, mix(x, 1) + with_table("1, 2, 3, 4")(keys) + with_table("4, 3, 2, 1")(keys)), affine)

    args = random(1 << 20, np.int64), random(1 << 20, np.int32)
    kernels = [kernel for kernel in weft.jit(f).explain(*args, target="sm_90").kernels if kernel.ops != ["clear"]]
    assert len(kernels) == 1 and kernels[0].registers > 0 and "cuda" in kernels[0].ops
    assert "call" not in ptx(lambda x: weft.scan((x, x), affine), args[0]).replace("weft_call", "")
    text = weft.jit(f).mlir(*args)
    assert weft.parse(text).mlir(*args) == text


@pytest.mark.skipif(not shutil.which("ptxas"), reason="no ptxas")
def test_bodies_with_loops_stacks_calls_and_printing_assemble():
    busy = weft.cuda_function(
        "f",
        """__noinline__ int down(int n) { return n < 2 ? n : down(n - 1) + down(n / 2); }
        double f(double x) {
          double kept[8];
          for (int i = 0; i < 8; ++i) kept[i] = sin(x * i);
          if (x != x) { printf("NaN: $%f }\\n", x); return 0; }
          return kept[down(int(x) & 7) & 7];
        }""",
    )
    loud = weft.cuda_function("f", 'double f(double x) { if (x > 1e300) printf("large"); return x; }')
    function = weft.jit(lambda x: busy(x) + loud(x) + gcd(x.astype(np.int32), 6))
    assert function.explain(random(999, np.float64), target="sm_90").kernels[0].registers > 0


def test_errors_name_the_users_line(tmp_path):
    line = inspect.currentframe().f_lineno
    broken = weft.cuda_function(
        "f",
        """float f(float x) {
          return x + missing;
        }""",
    )
    with pytest.raises(weft.Error, match=rf'test_cuda_functions.py\({line + 4}\): error: .*"missing"'):
        ptx(broken, random(3))
    path = tmp_path / "my kernel.cu"
    path.write_bytes(b"\xef\xbb\xbf// caf\xc3\xa9\r\nfloat f(float x) {\r\n  return x +;\r\n}\r\n")
    with pytest.raises(weft.Error, match=r"my kernel.cu\(3\): error"):
        ptx(weft.cuda_function("f", path), random(3))


@pytest.mark.parametrize(
    ("name", "source", "message"),
    [
        ("g", "float f(float x) { return x; }", '"g" is undefined'),
        ("f", "float f(float x, float y) { return x; }", "too few arguments"),
        ("f", "float g(float); float f(float x) { return g(x); }", "Unresolved extern function"),
        ("f", "#include <cmath>\nfloat f(float x) { return x; }", "cannot #include"),
        ("f(", "float f(float x) { return x; }", "needs the name of a C"),
        ("f", 'float f(float x) { asm volatile("nonsense;"); return x; }', "nonsense"),
    ],
)
def test_bad_sources(name, source, message):
    with pytest.raises(weft.Error, match=message):
        ptx(weft.cuda_function(name, source), random(3))


def test_where_it_cannot_run(cli, tmp_path):
    x = random(3)
    with pytest.raises(weft.Error, match=r"mix is CUDA C.*cannot run on a CPU"):
        mix(x, x)
    with pytest.raises(weft.Error, match="cannot run in the interpreter"):
        mix.interpret(x, x)
    with pytest.raises(weft.Error, match="not c64"):
        ptx(mix, x + 0j, x + 0j)
    (tmp_path / "f.mlir").write_text(mix.mlir(x, x))
    assert "needs NVRTC" in cli("dump", "f.mlir", "--stage", "ptx", env={"WEFT_NVRTC": "/none"}, status=3)

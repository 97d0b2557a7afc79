"""Upstream MLIR as input."""

import json

import numpy as np
import pytest
from checks import BF16, assert_close, random

import weft

NAMES = {"bool": "i1", "int8": "i8", "int32": "i32", "int64": "i64", "bfloat16": "bf16", "float32": "f32"}
NAMES |= {"float64": "f64", "complex64": "complex<f32>"}


def element(array):
    return NAMES[array.dtype.name]


def typed(array, dynamic=False):
    return "tensor<" + "".join("?x" if dynamic else f"{size}x" for size in array.shape) + element(array) + ">"


def program(body, expected, dynamic=False, **arguments):
    """In the body, `$x` is the type of argument x, and `$r0` that of result `%r0`."""
    results = {f"r{k}": array for k, array in enumerate(expected)}
    types = {name: typed(array, dynamic) for name, array in (arguments | results).items()}
    parameters = ", ".join(f"%{name}: ${name}" for name in arguments)
    returned, kinds = (", ".join(sign + name for name in results) for sign in "%$")
    text = f"func.func @f({parameters}) -> ({kinds}) {{\n{body}\nreturn {returned} : {kinds} }}"
    for name in sorted(types, key=len, reverse=True):
        text = text.replace(f"${name}", types[name])
    return weft.parse(text)


def check(device, body, *expected, dynamic=False, ulps=0, floor=0.0, **arguments):
    function = program(body, expected, dynamic, **arguments)
    given = [weft.asarray(array, device=device) for array in arguments.values()]
    results = function(*given)
    for actual, wanted in zip(results if len(expected) > 1 else [results], expected, strict=True):
        assert_close(actual, wanted, ulps, floor)
    for after, before in zip(given, arguments.values(), strict=True):
        assert_close(after, before)
    return function.explain(*given).kernels


def generic(maps, ins, outs, arguments, body):
    """`maps` is such as "ij,j->i"; loops that the first output lacks are reductions."""
    inputs, outputs = (side.split(",") for side in maps.split("->"))
    loops = sorted(set(filter(str.isalpha, maps)))
    affine = ", ".join(f"affine_map<({', '.join(loops)}) -> ({', '.join(axes)})>" for axes in inputs + outputs)
    kinds = json.dumps(["parallel" if loop in outputs[0] else "reduction" for loop in loops])

    def operands(names):
        return f"({', '.join('%' + n for n in names.split())} : {', '.join('$' + n for n in names.split())})"

    results, types = (", ".join(f"{sign}r{k}" for k in range(len(outputs))) for sign in "%$")
    return f"""{results} = linalg.generic {{indexing_maps = [{affine}], iterator_types = {kinds}}}
      ins{operands(ins)} outs{operands(outs)} {{ ^bb0({arguments}): {body} }} -> ({types})"""


A = np.array([7, -7, 7, -7, 0, 6, -(2**31), 2**31 - 1, -1], np.int32)
B = np.array([2, 2, -2, -2, 5, 3, 3, 31, 1], np.int32)
UA, UB = A.view(np.uint32), B.view(np.uint32)
X = np.array([2.5, -2.5, 0.49999997, -0.25, np.nan, 1, np.inf, 7.25, 3], np.float32)
Y = np.array([2, 2, -3, 1, 1, np.nan, 2, -np.inf, 3], np.float32)
with np.errstate(all="ignore"):
    BINARY = {
        "arith.addi": (A, B, A + B), "arith.subi": (A, B, A - B), "arith.muli": (A, B, A * B),
        "arith.divsi": (A, B, np.trunc(A / B)), "arith.divui": (A, B, UA // UB), "arith.floordivsi": (A, B, A // B),
        "arith.ceildivsi": (A, B, np.ceil(A / B)), "arith.ceildivui": (A, B, -(-UA.astype(np.int64) // UB)),
        "arith.remsi": (A, B, np.fmod(A, B)), "arith.remui": (A, B, UA % UB), "arith.andi": (A, B, A & B),
        "arith.ori": (A, B, A | B), "arith.xori": (A, B, A ^ B), "arith.shli": (A, abs(B), A << abs(B)),
        "arith.shrsi": (A, abs(B), A >> abs(B)), "arith.shrui": (A, abs(B), UA >> abs(B).view(np.uint32)),
        "arith.maxsi": (A, B, np.maximum(A, B)), "arith.minui": (A, B, np.minimum(UA, UB)),
        "arith.divf": (X, Y, X / Y), "arith.remf": (X, Y, np.fmod(X, Y)), "arith.maximumf": (X, Y, np.maximum(X, Y)),
        "arith.minnumf": (X, Y, np.fmin(X, Y)), "math.copysign": (X, Y, np.copysign(X, Y)),
        "math.atan2": (X, Y, np.arctan2(X, Y)), "math.powf": (abs(X), Y, abs(X) ** Y),
    }  # fmt: skip
    unordered = np.isnan(X) | np.isnan(Y)
    RELATIONS = {"eq": np.equal, "ne": np.not_equal, "lt": np.less, "ge": np.greater_equal}


@pytest.mark.parametrize("op", BINARY)
def test_binary_ops(op):
    a, b, expected = BINARY[op]
    check("cpu", f"%r0 = {op} %a, %b : $a", expected.astype(a.dtype), a=a, b=b, ulps=2)


def test_comparisons_casts_and_rounding():
    lines = {f"arith.cmpf o{name}, %x, %y : $x": test(X, Y) & ~unordered for name, test in RELATIONS.items()}
    lines |= {f"arith.cmpf u{name}, %x, %y : $x": test(X, Y) | unordered for name, test in RELATIONS.items()}
    flags = A > 0
    lines |= {
        "arith.cmpf uno, %x, %y : $x": unordered,
        "arith.cmpi ult, %a, %b : $a": UA < UB,
        "arith.cmpi sge, %a, %b : $a": A >= B,
        "arith.cmpi ne, %a, %b : $a": A != B,
        "arith.extui %a : $a to @": UA.astype(np.int64),
        "arith.extsi %f : $f to @": -flags.astype(np.int32),
        "arith.extui %f : $f to @": flags.astype(np.int32),
        "arith.trunci %a : $a to @": A % 2 == 1,
        "arith.uitofp %a : $a to @": UA.astype(np.float64),
        "arith.bitcast %x : $x to @": X.view(np.int32),
        "arith.truncf %x : $x to @": X.astype(BF16),
        "arith.addi %f, %f : $f": np.zeros_like(flags),
        "arith.select %f, %x, %y : $f, $x": np.where(flags, X, Y),
        "math.round %x : $x": np.array([3, -3, 0, -0.0, np.nan, 1, np.inf, 7, 3], np.float32),
        "math.roundeven %x : $x": np.round(X),
        "math.absi %a : $a": abs(A),
        "math.absf %x : $x": abs(X),
        "math.isinf %x : $x": np.isinf(X),
    }
    body = "\n".join(f"%r{k} = {line.replace('@', f'$r{k}')}" for k, line in enumerate(lines))
    check("cpu", body, *lines.values(), a=A, b=B, x=X, y=Y, f=flags)


@pytest.mark.parametrize("dynamic", [False, True])
def test_generic_with_broadcast_transpose_index_and_extract(device, dynamic):
    x, ids, table = random((5, 7)), random(5, np.int64) % 9, random((9, 7))
    body = """%j = linalg.index 1 : index
      %row = arith.index_cast %id : i64 to index
      %t = tensor.extract %table[%row, %j] : $table
      %s = arith.subf %v, %t : f32
      %u = arith.addf %s, %old : f32
      linalg.yield %u : f32"""
    text = generic("ij,i->ji", "x ids", "out", "%v: f32, %id: i64, %old: f32", body)
    out = random((7, 5))
    assert len(check(device, text, (x - table[ids]).T + out, dynamic=dynamic, x=x, ids=ids, table=table, out=out)) == 1


@pytest.mark.parametrize(
    ("step", "combine"),
    [
        ("arith.addi %acc, %v", np.add), ("arith.subi %acc, %v", np.subtract), ("arith.muli %v, %acc", np.multiply),
        ("arith.maxsi %v, %acc", np.maximum), ("arith.xori %acc, %v", np.bitwise_xor),
        ("arith.minui %acc, %v", lambda a, b: np.where(a.view(np.uint32) < b.view(np.uint32), a, b)),
    ],
)  # fmt: skip
def test_reductions_start_from_their_output(device, step, combine):
    x, start = random((300, 6), np.int32) - 50 | 1, random(6, np.int32)
    expected = start
    for row in x:
        expected = combine(expected, row)
    text = generic("ij->j", "x", "start", "%v: i32, %acc: i32", f"%n = {step} : i32 linalg.yield %n : i32")
    check(device, text, expected, dynamic=True, x=x, start=start)


@pytest.mark.parametrize("relation", ["ogt", "ole"])
@pytest.mark.parametrize("keeps_nan", [False, True])
def test_the_position_of_an_extreme(device, relation, keeps_nan):
    x = np.round(random((6, 500)))
    x[1, 0] = x[2, 250] = x[3] = np.nan
    best, where = np.array([0, 0, 0, 0, 9, -9], np.float32), np.full(6, -1)
    extreme, beats = (np.maximum, np.greater) if relation == "ogt" else (np.minimum, np.less_equal)
    expected = best, where
    for j, v in enumerate(x.T):
        wins = beats(v, expected[0])
        expected = (
            extreme(v, expected[0]) if keeps_nan else np.where(wins, v, expected[0]),
            np.where(wins, j, expected[1]),
        )
    body = f"""%j = linalg.index 1 : index
      %k = arith.index_cast %j : index to i64
      %wins = arith.cmpf {relation}, %v, %b : f32
      %nb = {f"arith.{extreme.__name__}f %v, %b" if keeps_nan else "arith.select %wins, %v, %b"} : f32
      %nw = arith.select %wins, %k, %w : i64
      linalg.yield %nb, %nw : f32, i64"""
    text = generic("ij->i,i", "x", "best where", "%v: f32, %b: f32, %w: i64", body)
    check(device, text, *expected, x=x, best=best, where=where)


@pytest.mark.parametrize(("dtype", "wide"), [(BF16, np.float32), (np.int8, np.int32), (np.float64, np.float64)])
def test_matmul_is_a_contraction(device, dtype, wide):
    a, b, c = random((2, 70, 64), dtype), random((2, 64, 48), dtype), random((2, 70, 48), wide)
    text = "%r0 = linalg.batch_matmul ins(%a, %b : $a, $b) outs(%c : $c) -> $r0"
    kernels = check(device, text, a.astype(wide) @ b.astype(wide) + c, dynamic=True, a=a, b=b, c=c, ulps=16, floor=8.0)
    assert len(kernels) == 1 and "contract" in kernels[0].ops


def test_named_ops(device):
    image, weights = random((2, 9, 8, 3), np.int32), random((3, 2, 3, 4), np.int32)
    patches = np.lib.stride_tricks.sliding_window_view(image, (3, 2), (1, 2))[:, ::2]
    m, v = random((4, 5), np.int32), random(5, np.int32)
    body = """%zero = arith.constant 0 : i32
      %e0 = tensor.empty() : $r0
      %z0 = linalg.fill ins(%zero : i32) outs(%e0 : $r0) -> $r0
      %r0 = linalg.conv_2d_nhwc_hwcf {strides = dense<[2, 1]> : tensor<2xi64>, dilations = dense<1> : tensor<2xi64>}
          ins(%image, %weights : $image, $weights) outs(%z0 : $r0) -> $r0
      %window = tensor.empty() : tensor<3x2xi32>
      %z1 = arith.constant dense<0> : $r1
      %r1 = linalg.pooling_nhwc_max {strides = dense<[2, 1]> : tensor<2xi64>, dilations = dense<1> : tensor<2xi64>}
          ins(%image, %window : $image, tensor<3x2xi32>) outs(%z1 : $r1) -> $r1
      %ones = arith.constant dense<1> : $r2
      %r2 = linalg.matvec ins(%m, %v : $m, $v) outs(%ones : $r2) -> $r2
      %e3 = tensor.empty() : $r3
      %r3 = linalg.transpose ins(%m : $m) outs(%e3 : $r3) permutation = [1, 0]
      %wide = linalg.broadcast ins(%v : $v) outs(%m : $m) dimensions = [0]
      %r4 = linalg.elementwise kind=#linalg.elementwise_kind<mul> ins(%m, %wide : $m, $m) outs(%m : $m) -> $m
      %r5 = linalg.reduce { arith.addi } ins(%m : $m) outs(%v : $v) dimensions = [0]
      %z6 = arith.constant dense<0> : $r6
      %r6 = linalg.dot ins(%v, %v : $v, $v) outs(%z6 : $r6) -> $r6
      %r7 = linalg.map { arith.subi } ins(%wide, %m : $m, $m) outs(%m : $m)"""
    expected = np.einsum("nhwcij,ijcf->nhwf", patches, weights), patches.max((4, 5)), m @ v + 1, m.T, m * v
    expected += m.sum(0, dtype=np.int32) + v, np.asarray(v @ v), v - m
    check(device, body, *expected, image=image, weights=weights, m=m, v=v)


def test_tensor_ops_on_dynamic_sizes(device):
    x, at = random((6, 8)), np.asarray(2)
    body = """%c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %c2 = arith.constant 2 : index
      %n = tensor.dim %x, %c0 : $x
      %m = tensor.dim %x, %c1 : $x
      %half = arith.divsi %m, %c2 : index
      %less = affine.apply affine_map<()[s] -> (s - 2)>()[%n]
      %k64 = tensor.extract %at[] : $at
      %k = arith.index_cast %k64 : i64 to index
      %r0 = tensor.extract_slice %x[%k, 1] [1, %half] [1, 2] : $x to $r0
      %part = tensor.extract_slice %x[0, 0] [%less, %half] [1, 1] : $x to $x
      %r1 = tensor.insert_slice %part into %x[2, %k] [%less, %half] [1, 1] : $x into $x
      %r2 = tensor.collapse_shape %r1 [[0, 1]] : $x into $r2
      %cube = tensor.expand_shape %x [[0], [1, 2]] output_shape [%n, %half, 2] : $x into tensor<?x?x2xf32>
      %r3 = tensor.cast %cube : tensor<?x?x2xf32> to $r3
      %nine = arith.constant 9.0 : f32
      %r4 = tensor.pad %x low[1, 0] high[%c2, %half] {
        ^bb0(%i: index, %j: index): tensor.yield %nine : f32 } : $x to $r4
      %r5 = tensor.concat dim(0) %x, %r1 : ($x, $x) -> $r5
      %r6 = tensor.insert %nine into %x[%k, %c1] : $x
      %list = arith.constant dense<[1.5, -2.0, 4.0]> : tensor<3xf32>
      %r7 = tensor.cast %list : tensor<3xf32> to $r7
      %r8 = tensor.generate %n { ^bb0(%i: index):
        %twice = arith.muli %i, %c2 : index
        %word = arith.index_cast %twice : index to i32
        tensor.yield %word : i32 } : $r8"""
    inserted, changed = x.copy(), x.copy()
    inserted[2:, 2:6], changed[2, 1] = x[:4, :4], 9
    expected = (
        x[2, 1::2],
        inserted,
        inserted.ravel(),
        x.reshape(6, 4, 2),
        np.pad(x, [(1, 2), (0, 4)], constant_values=9),
    )
    expected += np.vstack([x, inserted]), changed, np.float32([1.5, -2, 4]), np.arange(0, 12, 2, dtype=np.int32)
    check(device, body, *expected, dynamic=True, x=x, at=at)


def test_calls_scalars_complex_numbers_and_assertions():
    function = weft.parse("""
      module {
        func.func private @norm(%z: complex<f32>, %scale: f32) -> f32 {
          %turn = complex.constant [0.0 : f32, 2.0 : f32] : complex<f32>
          %w = complex.mul %z, %turn : complex<f32>
          %part = complex.im %w : complex<f32>
          %r = arith.mulf %part, %scale : f32
          return %r : f32
        }
        func.func @main(%z: tensor<?xcomplex<f32>>, %scale: f32, %least: index) -> tensor<?xf32> {
          %c0 = arith.constant 0 : index
          %n = tensor.dim %z, %c0 : tensor<?xcomplex<f32>>
          %ok = arith.cmpi sge, %n, %least : index
          cf.assert %ok, "too short"
          %e = tensor.empty(%n) : tensor<?xf32>
          %y = linalg.map ins(%z : tensor<?xcomplex<f32>>) outs(%e : tensor<?xf32>) (%v: complex<f32>, %old: f32) {
            %r = func.call @norm(%v, %scale) : (complex<f32>, f32) -> f32
            linalg.yield %r : f32
          }
          return %y : tensor<?xf32>
        }
      }""")
    z = random(5, np.complex64)
    assert_close(function(z, 0.5, 5), z.real)
    with pytest.raises(weft.Error, match="requires z_0 >= least"):
        function(z, 0.5, 6)


def test_the_example_fuses_and_names_its_lines(cli, device, examples):
    assert "matches" in cli("run", examples / "linalg_mlp.mlir", "--device", device, "--size", "x_0=300", "--check")
    kernels = json.loads(cli("explain", examples / "linalg_mlp.mlir", "--target", "sm_90", "--json"))["kernels"]
    assert len(kernels) <= 2 and {"contract", "tanh"} <= set(kernels[0]["ops"])
    assert f"{examples}/linalg_mlp.mlir:18" in kernels[0]["locations"]


def folded(steps):
    return generic("ij->i", "x", "v", "%e: f32, %acc: f32", f"{steps} : f32 linalg.yield %n : f32")


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("%r0 = math.cbrt %v : $v", "math.cbrt is not supported"),
        (folded("%n = arith.subf %e, %acc"), "with a reduction other than"),
        (folded("%n = arith.divf %acc, %e"), "with a reduction other than"),
        (folded("%h = arith.mulf %acc, %e : f32 %n = arith.addf %h, %e"), "with a reduction other than"),
        (folded("%n = arith.negf %e"), "with a reduction other than"),
        ("%r0 = scf.execute_region -> $v { scf.yield %v : $v }", "scf.execute_region is not supported"),
        ("%t = tensor.empty() : tensor<4xi4> %r0 = arith.sitofp %t : tensor<4xi4> to $v", r"on tensor<4xi4>"),
        ("%r0 = func.call @f(%x, %v) : ($x, $v) -> $v", "calls deep"),
        ("%r0 = tosa.abs %v : ($v) -> $v", "tosa"),
    ],
)
def test_what_is_unsupported_is_named_with_its_place(body, message):
    with pytest.raises(weft.Error, match=f"<text>:[23]:\\d+: .*{message}"):
        program(body, [random(4)], x=random((4, 3)), v=random(4))


def test_sizes_that_must_agree_are_checked():
    a = random((3, 4))
    function = program("%r0 = linalg.matmul ins(%a, %b : $a, $b) outs(%c : $c) -> $r0", [a], True, a=a, b=a, c=a)
    with pytest.raises(weft.Error, match=r"argument b is f32.3, 4. but must be"):
        function(a, a, a)

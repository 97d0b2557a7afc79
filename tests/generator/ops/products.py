"""Matrix products and attention."""

import math

import numpy as np
from checks import BF16, FLOATS

import weft

from ..data import draw_shape
from ..rules import sums_of_products
from ..table import idiom, op
from . import formulas
from .dtypes import NUMBERS


def _dtype(d):
    return d.dtype(FLOATS if d.chance(0.7) else NUMBERS)


def _sides(d, count):
    """Sizes of which any two make a matrix of a few times the usual number of elements."""
    side = min(int(3 * math.sqrt(d.elements)) + 8, 530)
    sizes = [d.size(side) for _ in range(count)]
    if d.chance(0.15):
        sizes = [d.size(12) for _ in range(count - 1)] + [d.size(d.elements // 2)]
        d.shuffle(sizes)
    return [-(-size // 8) * 8 for size in sizes] if d.chance(0.4) else sizes


def operand(d, dtype, dims, recipe=None):
    """A tensor of these sizes, which may be transposed, converted, scaled or gathered on its way into a product."""
    luck, recipe = (
        d.random(),
        recipe or d.choice(["small", "small", "small", "halves" if dtype in FLOATS else None, None]),
    )
    if luck < 0.2 and len(dims) > 1:
        return d.step("matrix_transpose", d.shaped(dtype, (*dims[:-2], dims[-1], dims[-2]), recipe))
    if luck < 0.3:
        x = d.step("astype", d.input(d.dtype([np.int8, np.float32, BF16]), dims, "small"), dtype=np.dtype(dtype).name)
        return d.step("multiply", x, d.beside(x, recipe="signs")) if d.chance(0.5) else x
    if luck < 0.38:
        axis = d.choice([max(len(dims) - 2, 0), d.randrange(len(dims))])
        table = d.input(dtype, (*dims[:axis], d.randint(1, 40), *dims[axis + 1 :]), recipe)
        return d.step("gather", table, indices=d.indices(dims[axis : axis + 1], table.dims[axis]), axis=axis)
    return d.shaped(dtype, dims, recipe)


def _options(d, dtype):
    wider = {"float16": "float32", "bfloat16": "float32", "int8": "int32", "uint8": "int32", "float32": "float64"}
    if dtype == np.float32 and d.chance(0.2):
        return {"tf32": True}
    return {"dtype": wider[dtype.name]} if dtype.name in wider and d.chance(0.2) else {}


def _left(d, rank):
    """The left operand, and a number of columns for the right."""
    if d.pool and d.chance(0.4):
        a = d.tensor(NUMBERS, rank)
        return a, d.size(min(4 * d.room(*a.shape[:-1]), 4 * d.room(*a.shape[:-2], a.shape[-1]), 300))
    rows, depth, columns = _sides(d, 3)
    batch = [d.size(3) for _ in range(rank - 2)]
    return operand(d, _dtype(d), (*batch, rows, depth)[-rank:]), columns


@op("matmul contract", sums_of_products)
def _matmul(d, name):
    a, columns = _left(d, d.choice([2, 2, 2, 3, 3, 4, *[1] * (name == "matmul")]))
    dims = (*a.dims[:-2], a.dims[-1], columns)
    if name == "matmul" and d.chance(0.4):
        dims = d.choice([dims[-2:], dims[-2:], dims[-2:-1], (*[1] * (a.ndim - 2), *dims[-2:]), (2, *dims)])
    return d.step(name, a, operand(d, a.dtype, dims), **_options(d, a.dtype))


@idiom
def _segment_matmul(d):
    a, columns = _left(d, 2)
    offsets = d.offsets(a.dims[0], 5)
    b = operand(d, a.dtype, (offsets.dims[0] + -1, a.dims[1], columns))
    d.step("matmul", a, b, offsets=offsets, **_options(d, a.dtype))


@op("einsum", sums_of_products, lambda a, b, subscripts, **options: weft.einsum(subscripts, a, b, **options))
def _einsum(d, name):
    letters = "abcde"[: d.randint(1, 5)]
    sizes = dict(zip(letters, draw_shape(d, len(letters), 4 * d.elements), strict=True))
    left, right = (d.sample(letters, d.randint(1, min(len(letters), 4))) for _ in range(2))
    if d.chance(0.1) and sizes[left[0]] < 40:
        left.append(left[0])
    used = sorted({*left, *right})
    subscripts = f"{''.join(left)},{''.join(right)}->{''.join(d.sample(used, d.randint(0, len(used))))}"
    dtype = _dtype(d)
    d.step(name, *(operand(d, dtype, [sizes[k] for k in side]) for side in (left, right)), subscripts=subscripts)


@idiom
def _epilogue(d):
    y = _matmul(d, "matmul")
    y = d.step(d.choice(["add", "multiply"]), y, d.beside(y))
    if y.ndim and y.size and y.dtype.kind != "c":
        d.step(d.choice(["sum", "max", "argmin"]), y, axis=d.choice([-1, -1, 0]))


@idiom
def _gated(d):
    a, columns = _left(d, 2)
    gate, up = (d.step("matmul", a, operand(d, a.dtype, (a.dims[1], columns))) for _ in range(2))
    d.step("multiply", d.step(d.choice(["silu", "relu"]) if a.dtype in FLOATS else "negative", gate), up)


def _attention_operands(d, grouped):
    """Their scores are exact, and small enough that many keys have some weight."""
    dtype, (queries, keys) = d.dtype([*FLOATS, np.dtype(np.float16), np.dtype(BF16)]), _sides(d, 2)
    depth, width = (d.choice([8, 16, 32, 64, 64, 128, d.size(80), d.size(270)]) for _ in range(2))
    if max(queries, keys) > 530:
        depth, width = min(depth, 16), min(width, 16)
    heads = [d.randint(1, 2) for _ in range(d.choice([0, 1, 2, 2]))]
    share = d.choice([1, 2, 3]) if grouped and heads else 1
    queries, keys = queries // (2 * len(heads) or 1) or 1, max(keys, 1)
    q = operand(d, dtype, (*heads[:-1], *[share * n for n in heads[-1:]], queries, depth), "halves")
    k = operand(d, dtype, (*heads, keys, q.dims[-1]), "halves")
    return q, k, operand(d, dtype, (*k.dims[:-1], d.choice([width, q.dims[-1]])), "small")


@op("attention", formulas.attention)
def _attention(d, name):
    q, k, v = _attention_operands(d, grouped=True)

    def like_scores():
        return [dim if d.chance(0.75) else 1 for dim in (*q.dims[:-1], k.dims[-2])][d.randint(0, q.ndim - 1) :]

    options = d.some(causal=True, scale=d.choice([0.125, 0.25]), return_lse=True)
    if d.chance(0.3):
        options["hide"] = d.input(np.bool_, like_scores(), d.choice(["rare", "runs"]))
    if d.chance(0.3):
        options["bias"] = d.input(q.dtype, like_scores(), "halves")
    if d.chance(0.2):
        options["softcap"] = d.choice([2.0, 8.0])
    if d.chance(0.2):
        options["gate"] = d.input(q.dtype, like_scores(), "signs")
    if q.ndim > 2 and d.chance(0.3):
        options["key_lengths"] = d.indices(q.dims[:1], k.dims[-2] + 1)
    d.steps(name, q, k, v, **options)


def _visible(d, scores):
    """A mask made of positions or of documents. Each query sees the first key."""
    i, j = (d.step("iota", shape=scores.dims[-2:], axis=axis, dtype=d.choice(["int32", "int64"])) for axis in (0, 1))
    if d.chance(0.3):
        shapes = [(scores.dims[-2], 1), scores.dims[-1:]]
        seen = d.step("equal", *(d.input(np.int32, shape, "runs") for shape in shapes))
    else:
        behind = d.step("subtract", i, j)
        seen = d.step(d.choice(["greater_equal", "less"]), behind, d.choice([0, 0, 1, -17, 64]))
        if d.chance(0.5):
            seen = d.step("bitwise_and", seen, d.step("less", d.step("abs", behind), d.choice([5, 64, 130])))
    return d.step("bitwise_or", seen, d.step("equal", j, 0)) if d.chance(0.5) else seen


@idiom
def _attention_typed_out(d):
    q, k, v = _attention_operands(d, grouped=False)
    scores = d.step("multiply", d.step("matmul", q, d.step("matrix_transpose", k)), d.choice([0.125, 0.25, -0.25]))
    if d.chance(0.3):
        scores = d.step("add", scores, d.beside(scores, recipe="halves"))
    style = d.choice(["softmax", "softmax", "by hand", "relu", "sigmoid"])
    if d.chance(0.6):
        scores = d.step("where", scores, -math.inf, condition=_visible(d, scores))
    if style == "by hand":
        scores = d.step("astype", scores, dtype=np.promote_types(np.float32, scores.dtype).name)
        weights = d.step("exp", d.step("subtract", scores, d.step("max", scores, axis=-1, keepdims=True)))
        weights = d.step("divide", weights, d.step("sum", weights, axis=-1, keepdims=True))
    else:
        weights = d.step(style, scores)
    d.step("matmul", d.step("astype", weights, dtype=v.dtype.name), v)


@idiom
def _attention_gradients(d):
    q, k, v = _attention_operands(d, grouped=False)
    g = operand(d, q.dtype, (*q.dims[:-1], v.dims[-1]), "signs")
    scores, effects = (d.step("matmul", a, d.step("matrix_transpose", b)) for a, b in ((q, k), (g, v)))
    scores = d.step("multiply", scores, 0.125)
    weights = d.step(d.choice(["exp", "exp", "relu"]), d.step("subtract", scores, d.beside(scores, recipe="halves")))
    if d.chance(0.6):
        weights = d.step("where", weights, 0.0, condition=_visible(d, scores))
    slopes = d.step("multiply", weights, d.step("subtract", effects, d.beside(effects, recipe="small")))
    d.step("matmul", slopes, k)
    for left, right in d.sample([(slopes, q), (weights, g)], d.randint(0, 2)):
        d.step("matmul", d.step("matrix_transpose", left), right)

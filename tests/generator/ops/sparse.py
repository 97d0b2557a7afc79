"""CSR ops. A matrix is an operand with its values and an option with its pattern; a result is its three arrays."""

import math

import numpy as np
from checks import FLOATS

import weft
from weft import sparse

from ..program import Step
from ..rules import exact, monotone, promising, sums, sums_of_products
from ..table import idiom, op
from ..values import require
from . import formulas
from .combiners import COMBINERS, combined, draw_combiner
from .dtypes import COMPUTED, NUMBERS


def _matrix(pattern, values=None):
    offsets, columns, width, tidy = pattern
    values = columns if values is None else values
    if tidy:
        # Only a matrix that was made outside jit is known to be tidy. This is how one arrives.
        return sparse.Csr(sparse.Pattern(offsets, columns, weft.empty((width, 0), "bool"), None, ()), values)
    return sparse.csr(offsets, columns, values, (offsets.shape[0] - 1, width))


def _parts(matrix):
    return matrix.offsets, matrix.columns, matrix.values


def _is_valid(offsets, columns, width, tidy):
    if not (len(offsets) and offsets[0] == 0 and offsets[-1] == len(columns) and (np.diff(offsets) >= 0).all()):
        return False
    cells = np.repeat(np.arange(len(offsets) - 1), np.diff(offsets)) * width + columns
    return ((columns >= 0) & (columns < width)).all() and (not tidy or (np.diff(cells) > 0).all())


def _sparse_op(name, rule, run, counts=False):
    def all_valid(*_, **options):
        return all(_is_valid(*options[key]) for key in ("a", "b", "at") if key in options)

    return op(f"sparse.{name}", promising(all_valid, rule), run, counts)


def _side(d, dense):
    return max(d.size(int(2 * math.sqrt(d.elements)) if dense else d.elements // d.choice([2, 16, 200])), 1)


def _pattern(d, height=None, width=None, dense=False, entries=None):
    """With `dense`, the whole matrix is small enough to store."""
    earlier = [
        node.options["a"]
        for node in d.nodes.values()
        if isinstance(node, Step) and "sparse" in node.op and "a" in node.options
    ]
    if earlier and not (height or width) and d.chance(0.8):
        offsets, columns, size, tidy = d.choice(earlier)
        if not dense or d.term(offsets).size * d.concrete(size) <= 8 * d.elements:
            return d.term(offsets), d.term(columns), size, tidy
    height, width = height or _side(d, dense), width or _side(d, dense)
    entries, dtype, tidy = d.size(entries or d.elements), d.choice([np.int32, np.int64]), d.chance(0.5)
    if not tidy:
        columns = d.input(dtype, (entries,), "below", width)
        return d.input(dtype, (height + 1,), "offsets", columns.dims[0]), columns, width, False
    entries, seed = min(entries, math.prod(d.concrete((height, width)))), d.getrandbits(30)
    columns = d.input(dtype, (entries,), "tidy_columns", height, width, entries, seed=seed)
    return d.input(dtype, (height + 1,), "tidy_offsets", height, width, entries, seed=seed), columns, width, True


def _height(pattern):
    return pattern[0].dims[0] + -1


def _values(d, pattern, dtype, *heads):
    return d.shaped(dtype, (pattern[1].dims[0], *heads))


def _columns(d):
    return d.choice([1, 2, 4, 8, 16, 32, 64, 128, d.size(140)])


@_sparse_op("matmul", sums_of_products, lambda v, x, a, **options: sparse.matmul(_matrix(a, v), x, **options))
def _times_dense(d, name):
    dtype, transpose, heads = d.dtype(NUMBERS), d.chance(0.25), [d.randint(1, 3)] * d.chance(0.15)
    columns = [_columns(d)] * d.chance(0.6)
    a = _pattern(d, dense=bool(columns), entries=4 * d.room(*columns))
    x = d.shaped(dtype, (_height(a) if transpose else a[2], *heads, *columns))
    d.step(name, _values(d, a, dtype, *heads), x, a=a, transpose=transpose)


@_sparse_op("sampled_matmul", sums_of_products, lambda x, y, a: sparse.sampled_matmul(_matrix(a), x, y).values)
def _sampled(d, name, dtypes=NUMBERS, recipe=None):
    dtype, depth = d.dtype(dtypes), _columns(d)
    a = _pattern(d, dense=True, entries=4 * d.room(depth))
    left = d.shaped(dtype, (_height(a), depth), recipe)
    return a, d.step(name, left, d.shaped(dtype, (left.dims[1], a[2]), recipe), a=a)


@idiom
def _graph_attention(d):
    a, scores = _sampled(d, "sparse.sampled_matmul", FLOATS, "halves")
    weights = d.step("sparse.row_softmax", scores, a=a)
    d.step("sparse.matmul", weights, d.shaped(scores.dtype, (a[2], _columns(d)), "small"), a=a)


def _row_softmax_rule(call):
    call.options = {"axis": 0, "offsets": call.options["a"][0]}
    return formulas.softmax(call)


def _of_values(name, dtypes, rule, run, dense=False, **choices):
    @_sparse_op(name, rule, run)
    def draw(d, name):
        a = _pattern(d, dense=dense)
        options = {key: d.choice(options) for key, options in choices.items()}
        d.steps(name, _values(d, a, d.dtype(dtypes), *[d.randint(1, 4)] * d.chance(0.2)), a=a, **options)


_of_values("row_softmax", FLOATS, _row_softmax_rule, lambda v, a: _matrix(a, v).row_softmax().values)
_of_values("row_sum", COMPUTED, sums, lambda v, a: _matrix(a, v).row_sum())
_of_values("transpose", COMPUTED, monotone, lambda v, a: (*_parts(_matrix(a, v).T), _matrix(a).rows))
_of_values("permutation", COMPUTED, exact, lambda v, a: _matrix(a, v).transpose_with_permutation()[1])
_of_values("to_dense", NUMBERS, sums, lambda v, a, how: _matrix(a, v).to_dense(how), True, how=["add", "last"])


@_sparse_op("row_reduce", combined, lambda v, a, combine: _matrix(a, v).row_reduce(COMBINERS[combine].function, True))
def _row_reduce(d, name):
    a, combine = _pattern(d), draw_combiner(d, tuples=False)
    d.step(name, _values(d, a, d.dtype(COMBINERS[combine].members[0])), a=a, combine=combine)


def _draw_of_dense(d, name):
    a, dtype = _pattern(d, dense=True), d.dtype(NUMBERS)
    values = [_values(d, a, dtype)] if name == "sparse.scatter_add" else []
    d.step(name, d.shaped(dtype, (_height(a), a[2])), *values, a=a)


_sparse_op("gather", monotone, lambda x, a: sparse.gather(_matrix(a), x))(_draw_of_dense)
_sparse_op("scatter_add", sums, lambda x, v, a: sparse.scatter_add(_matrix(a, v), x))(_draw_of_dense)
_sparse_op("to_dense_backward", monotone, lambda x, a: sparse.to_dense_backward(_matrix(a), x, "last"))(_draw_of_dense)


@_sparse_op("from_dense", exact, lambda x: _parts(sparse.from_dense(x)), counts=True)
def _from_dense(d, name):
    d.steps(name, d.tensor(COMPUTED, 2, exact=True))


def _from_coo(values, rows, columns, **options):
    return _parts(sparse.from_coo(rows, columns, values, **options))


@_sparse_op("from_coo", sums, _from_coo, counts=True)
def _draw_from_coo(d, name):
    x, shape = d.tensor(NUMBERS, 1), (_side(d, d.chance(0.5)), _side(d, d.chance(0.5)))
    rows, columns = (d.input(d.choice([np.int32, np.int64]), x.dims, "below", size) for size in shape)
    d.steps(name, x, rows=rows, columns=columns, shape=shape, sum_duplicates=d.chance(0.7))


def _add(u, v, a, b, alpha, planned):
    a, b = _matrix(a, u), _matrix(b, v)
    return _parts(sparse.add(a, b, alpha, plan=sparse.add_prepare(a, b) if planned else None))


@_sparse_op("add", sums, _add, counts=True)
def _draw_add(d, name):
    a, dtype = _pattern(d, dense=d.chance(0.5)), d.dtype(NUMBERS)
    b = _pattern(d, _height(a), a[2])
    d.steps(name, _values(d, a, dtype), _values(d, b, dtype), a=a, b=b, alpha=d.randint(1, 2), planned=d.chance(0.5))


def _factors(d):
    a = _pattern(d, dense=True, entries=d.elements // 4 + 2)
    return a, _pattern(d, a[2], dense=d.chance(0.5), entries=6 * a[2])


def _terms(a, b):
    """The number in each row of a product."""
    return np.diff(np.concatenate([[0], np.cumsum(np.diff(b[0])[a[1]])])[a[0]])


def _within_limits(*_, a, b, limit, row_limit):
    return row_limit is None or _terms(a, b).max(initial=0) <= row_limit


def _draw_product(d, name):
    a, b = _factors(d)
    terms = _terms(*d.concrete((a, b)))
    require(terms.sum() <= 8 * d.elements, "too large")
    dtype, most = d.dtype(NUMBERS), int(terms.max())
    values = [_values(d, pattern, dtype) for pattern in (a, b) if name == "sparse.product"]
    limit, row_limit = int(terms.sum()) + d.choice([0, 50]), d.choice([None, most, most + 9, max(most, 3072)])
    d.steps(name, *values, a=a, b=b, limit=limit, row_limit=row_limit)


def _product(u, v, a, b, **limits):
    return _parts(sparse.matmul(_matrix(a, u), _matrix(b, v), **limits))


def _product_pattern(a, b, **limits):
    pattern = sparse.product_pattern(_matrix(a), _matrix(b), **limits)
    return pattern.offsets, pattern.columns


_sparse_op("product", promising(_within_limits, sums_of_products), _product, counts=True)(_draw_product)
_sparse_op("product_pattern", promising(_within_limits, exact), _product_pattern, counts=True)(_draw_product)


def _sampled_product(u, v, at, a, b, limit):
    return sparse.sampled_sparse_matmul(_matrix(at), _matrix(a, u), _matrix(b, v), limit=limit).values


@_sparse_op("sampled_sparse_matmul", sums_of_products, _sampled_product)
def _draw_sampled_product(d, name):
    a, b = _factors(d)
    at, dtype = _pattern(d, _height(a), b[2], entries=d.elements // 8 + 2), d.dtype(NUMBERS)
    limit = int(np.diff(at[0].value.data).astype(int) @ np.diff(a[0].value.data)) + d.choice([0, 50])
    require(limit <= 8 * d.elements + 50, "too large")
    d.step(name, _values(d, a, dtype), _values(d, b, dtype), at=at, a=a, b=b, limit=limit)

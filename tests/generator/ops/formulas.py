"""Rules for ops that are defined by formulas. Each formula is worked through with the rules of its own ops."""

import functools
import math

import numpy as np

from ..rules import monotone
from ..table import apply
from ..values import Value, computed_in, epsilon, is_complex, magnitude, require, rounded, wide


def _do(name, *operands, **options):
    return apply(name, *operands, **options)[0]


def _where(mask, a, b):
    return _do("where", a, b, condition=np.asarray(mask))


def _precise(x):
    dtype = computed_in(x.data.dtype)
    return _do("astype", x, dtype="float32" if dtype.kind in "biu" else dtype.name)


def _rule(formula):
    def rule(call):
        answers = formula(*call.operands, **call.options)
        return [
            rounded(
                answer.data.astype(result.dtype).reshape(result.shape),
                wide(answer.data).reshape(result.shape),
                answer.errors.reshape(result.shape),
                True,
            )
            for result, answer in zip(call.results, answers if isinstance(answers, tuple) else [answers], strict=False)
        ]

    return rule


class _Over:
    """Reductions over some axes or segments of `x`, which keep those axes."""

    def __init__(self, x, axis=None, offsets=None, keepdims=False):
        self._axis, self._offsets = axis, offsets
        self.fold = functools.partial(_do, axis=axis, offsets=offsets, keepdims=True)
        self.lengths = self.fold("sum", np.ones(x.data.shape, np.int8)).data

    def back(self, x):
        if self._offsets is None:
            return x
        return x.moved(lambda array: np.repeat(array, np.diff(self._offsets.astype(int)), self._axis))

    def mean(self, x):
        return _do("divide", self.fold("sum", x), self.lengths)

    def exponentials(self, x):
        """The maximum, `x` less that, the exponentials of those, and their sum."""
        highest = self.fold("max", x)
        shifted = _do("subtract", x, self.back(highest))
        weights = _do("exp", shifted)
        return highest, shifted, weights, self.fold("sum", weights)


@_rule
def mean(x, **options):
    return _Over(x, **options).mean(_precise(x))


def _variance(x, correction=0, **options):
    over, x = _Over(x, **options), _precise(x)
    centred = _do("subtract", x, over.back(over.mean(x)))
    squares = _do("square", _do("abs", centred) if is_complex(x.data) else centred)
    return _do("divide", over.fold("sum", squares), np.maximum(over.lengths - correction, 0))


var = _rule(_variance)


@_rule
def std(x, **options):
    return _do("sqrt", _variance(x, **options))


def _softmax(x, axis=-1, offsets=None):
    over = _Over(x, axis, offsets)
    _, _, weights, total = over.exponentials(_precise(x))
    return _do("divide", weights, over.back(total))


softmax = _rule(_softmax)


def _log_softmax(x, axis=-1, offsets=None):
    over = _Over(x, axis, offsets)
    _, shifted, _, total = over.exponentials(_precise(x))
    return _do("subtract", shifted, over.back(_do("log", total)))


log_softmax = _rule(_log_softmax)


def _logsumexp(x, **options):
    highest, _, _, total = _Over(x, **options).exponentials(_precise(x))
    return _where(np.isinf(highest.data), highest, _do("add", highest, _do("log", total)))


logsumexp = _rule(_logsumexp)


@_rule
def cross_entropy(x, labels, axis, ignore_index):
    labels = np.expand_dims(labels.astype(int), axis)
    ignored = labels == ignore_index
    chosen = _log_softmax(x, axis).moved(lambda array: np.take_along_axis(array, labels * ~ignored, axis))
    return _where(ignored, 0.0, _do("negative", chosen))


def _normalised(x, over, eps, weight=None, bias=None):
    x = _do("multiply", x, _do("rsqrt", _do("add", over.mean(_do("square", x)), eps)))
    x = x if weight is None else _do("multiply", x, weight)
    return x if bias is None else _do("add", x, bias)


@_rule
def rms_norm(x, *weight, eps, axis):
    return _normalised(_precise(x), _Over(x, axis), eps, *weight)


@_rule
def layer_norm(x, *affine, eps, axis):
    over, x = _Over(x, axis), _precise(x)
    return _normalised(_do("subtract", x, over.mean(x)), over, eps, *affine)


def logcumsumexp(call):
    """Each term may be rescaled once for every element, and once more by its distance from the maximum."""
    x = call.operands[0]
    (value,) = monotone(call)
    true, length = call.last(wide(x.data)), x.data.shape[call.options["axis"]]
    slack = value.errors + epsilon(computed_in(call.dtype)) * (4 * length + 16 + 2 * magnitude(true))
    return [rounded(value.data, true, slack, True)]


@_rule
def attention(q, k, v, hide=None, bias=None, scale=None, softcap=None, causal=False, key_lengths=None, gate=None, **_):
    (queries, depth), keys, dtype = q.data.shape[-2:], k.data.shape[-2], q.data.dtype
    if q.data.ndim > 2 and k.data.shape[-3]:
        k, v = (x.moved(lambda array: array.repeat(q.data.shape[-3] // array.shape[-3], -3)) for x in (k, v))
    lengths = keys if key_lengths is None else key_lengths.astype(int).reshape(-1, *[1] * (q.data.ndim - 1))
    key = np.arange(keys)
    v = _where(key[:, None] < lengths, v, 0.0)
    require(keys and np.isfinite(wide(v.data)).all(), "a hidden value that may or may not reach the result")
    scores = _do("matmul", q, k.moved(lambda array: array.swapaxes(-1, -2)))
    scores = _do("multiply", scores, 1 / math.sqrt(max(depth, 1)) if scale is None else scale)
    if softcap:
        capped = _do("tanh", _do("divide", scores, softcap))
        coarse = 2.0**-11 * (dtype.itemsize == 2) * magnitude(capped.data)
        scores = _do("multiply", Value(capped.data, capped.errors + coarse), softcap)
    if bias is not None:
        scores = _do("add", scores, bias)
    hidden = key > np.arange(queries)[:, None] + lengths - queries if causal else key >= lengths
    scores = _where(hidden if hide is None else hidden | hide, -math.inf, scores)
    blind = (wide(scores.data) == -math.inf).all(-1, keepdims=True)
    weights = _softmax(_where(blind, 0.0, scores))
    weights = _do("astype", weights if gate is None else _do("multiply", weights, gate), dtype=dtype.name)
    return _where(blind, 0.0, _do("matmul", weights, v)), _logsumexp(scores, axis=-1)

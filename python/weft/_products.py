"""Matrix products and attention."""

from typing import Any

from . import _core
from ._dtypes import to_dtype
from ._jit import located_op, op
from ._states import optional
from ._tensor import Tensor, to_handle
from ._trace import refuse

__all__ = ["attention", "contract", "einsum", "matmul"]


def _options(dtype: Any, tf32: bool) -> _core.ProductOptions:
    return _core.ProductOptions(None if dtype is None else to_dtype(dtype), tf32)


@op
def _matmul(x1: Any, x2: Any, dtype: Any, tf32: bool) -> Any:
    return Tensor(_core.matmul(to_handle(x1), to_handle(x2), _options(dtype, tf32)))


@located_op
def _segment_matmul(x1: Any, x2: Any, offsets: Any, dtype: Any, tf32: bool) -> Any:
    return Tensor(_core.segment_matmul(to_handle(x1), to_handle(x2), to_handle(offsets), _options(dtype, tf32)))


def matmul(x1: Any, x2: Any, /, *, offsets: Any = None, dtype: Any = None, tf32: bool = False) -> Any:
    """NumPy's `x1 @ x2`. `dtype` widens the result, and `tf32` lets a GPU round float32 operands to 11 bits.

    With `offsets`, the rows of `x1` lie in segments, and those of segment `s` are multiplied by `x2[s]`.
    """
    return _matmul(x1, x2, dtype, tf32) if offsets is None else _segment_matmul(x1, x2, offsets, dtype, tf32)


@op
def contract(x1: Any, x2: Any, /, *, dtype: Any = None, tf32: bool = False) -> Any:
    """`matmul` with no broadcasting and no promotion, as the dialect has it."""
    return Tensor(_core.contract(to_handle(x1), to_handle(x2), _options(dtype, tf32)))


@op
def einsum(subscripts: str, /, *operands: Any, dtype: Any = None, tf32: bool = False) -> Any:
    """NumPy's einsum of two operands."""
    if len(operands) != 2:
        raise refuse(f"einsum: takes two operands, not {len(operands)}")
    return Tensor(_core.einsum(subscripts, to_handle(operands[0]), to_handle(operands[1]), _options(dtype, tf32)))


def _attend(q: Any, k: Any, v: Any, rest: tuple[Any, ...], causal: bool, return_lse: bool) -> Any:
    hide, bias, scale, softcap, key_lengths, gate = map(optional, rest)
    q, k, v = map(to_handle, (q, k, v))
    output, lse = _core.attention(q, k, v, hide, bias, scale, softcap, causal, key_lengths, gate)
    return (Tensor(output), Tensor(lse)) if return_lse else Tensor(output)


_attend_plain, _attend_located = op(_attend), located_op(_attend)


def attention(
    q: Any,
    k: Any,
    v: Any,
    hide: Any = None,
    bias: Any = None,
    scale: Any = None,
    softcap: Any = None,
    causal: bool = False,
    key_lengths: Any = None,
    return_lse: bool = False,
    gate: Any = None,
) -> Any:
    """`softmax(q @ k.mT * scale) @ v` for `[batch, heads, length, head size]`, with no array of scores stored.

    `k` and `v` may have fewer heads than `q`. The scores are capped to `softcap * tanh(scores / softcap)`, and `bias`
    is added. A key is hidden where `hide` is true, past its sequence's `key_lengths`, or with `causal` if it comes
    after the query, the last query being at the last key. A query that sees no key gives zeros. `gate` multiplies the
    weights after the softmax, as dropout does.
    """
    if isinstance(softcap, int | float):
        if not softcap >= 0:
            raise refuse(f"attention: softcap is positive, or 0 for none, not {softcap}")
        softcap = float(softcap) or None
    attend = _attend_plain if key_lengths is None else _attend_located
    return attend(q, k, v, (hide, bias, scale, softcap, key_lengths, gate), bool(causal), bool(return_lse))


def _operator(reflected: bool) -> Any:
    def method(self: Tensor, other: Any) -> Any:
        if not isinstance(other, Tensor) and not _core.is_array(other):
            return NotImplemented
        return matmul(other, self) if reflected else matmul(self, other)

    return method


for _name in ("__matmul__", "__rmatmul__"):
    setattr(Tensor, _name, _operator(reflected=_name == "__rmatmul__"))

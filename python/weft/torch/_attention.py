"""`scaled_dot_product_attention` as one op with a gradient, in place of whichever kernel PyTorch would pick."""

import contextlib
import math
from collections.abc import Iterator
from typing import Any

import torch

import weft

from ._table import aten, precise, translates

_OPERANDS = "Tensor q, Tensor k, Tensor v, Tensor? mask, bool causal, float? scale"
_library = torch.library.Library("weft", "FRAGMENT")
_library.define(f"attention({_OPERANDS}) -> (Tensor, Tensor)")
_library.define(f"attention_backward(Tensor grad, Tensor out, Tensor lse, {_OPERANDS}) -> (Tensor, Tensor, Tensor)")
_forward, _backward = torch.ops.weft.attention.default, torch.ops.weft.attention_backward.default


def _masks(q: Any, k: Any, mask: Any, causal: bool) -> tuple[Any, Any]:
    """What is hidden, and the bias. PyTorch's bool mask says what is seen; its causal one starts at the top left."""
    is_bool = mask is not None and mask.dtype.name == "bool"
    hide = ~mask if is_bool else None
    if causal:
        later = weft.arange(k.shape[-2]) > weft.arange(q.shape[-2])[:, None]
        hide = later if hide is None else later | hide
    return hide, None if is_bool else mask


def _factor(q: Any, scale: float | None) -> Any:
    """PyTorch's default, which both passes take from here so that they cannot disagree."""
    return weft.rsqrt(weft.maximum(q.shape[-1], 1) * 1.0) if scale is None else scale


@translates(_forward)
def _attend(_out: Any, q: Any, k: Any, v: Any, mask: Any, causal: bool, scale: float | None) -> Any:
    return weft.attention(q, k, v, *_masks(q, k, mask, causal), scale=_factor(q, scale), return_lse=True)


@translates(_backward)
def _gradients(
    _out: Any, grad: Any, out: Any, lse: Any, q: Any, k: Any, v: Any, mask: Any, causal: bool, scale: float | None
) -> Any:
    hide, bias = _masks(q, k, mask, causal)
    factor = _factor(q, scale)
    group = q.shape[-3] // k.shape[-3] if q.ndim > 2 and k.shape[-3] != q.shape[-3] else None
    keys, values = (weft.repeat(x, int(group), -3) if group else x for x in (k, v))

    scores = weft.matmul(q, keys.mT, dtype=lse.dtype) * factor
    weights = weft.exp((scores if bias is None else scores + bias) - weft.where(lse == -math.inf, 0, lse)[..., None])
    weights = weights if hide is None else weft.where(hide, 0, weights)
    expected = (precise(grad) * out).sum(-1, keepdims=True)
    slopes = (weights * (weft.matmul(grad, values.mT, dtype=lse.dtype) - expected)).astype(q.dtype)

    def for_key_heads(x: Any) -> Any:
        return x.reshape(*k.shape[:-2], group, *x.shape[-2:]).sum(-3) if group else x

    return (
        slopes @ keys * factor,
        for_key_heads(slopes.mT @ q * factor),
        for_key_heads(weights.astype(q.dtype).mT @ grad),
    )


def _like(x: Any, width: Any) -> Any:
    """Laid out as `x` is, as PyTorch's kernels lay out their results. Code may view those."""
    return torch.empty_like(x) if x.shape[-1] == width else x.new_empty(*x.shape[:-1], width)


def _fake_forward(q: Any, _k: Any, v: Any, *_: Any) -> Any:
    return _like(q, v.shape[-1]), q.new_empty(q.shape[:-1], dtype=torch.promote_types(q.dtype, torch.float32))


def _fake_backward(_grad: Any, _out: Any, _lse: Any, q: Any, k: Any, v: Any, *_: Any) -> Any:
    return torch.empty_like(q), torch.empty_like(k), torch.empty_like(v)


def _keep(ctx: Any, inputs: tuple[Any, ...], output: tuple[Any, Any]) -> None:
    ctx.save_for_backward(*output, *inputs[:4])
    ctx.settings = inputs[4:]


torch.library.register_fake(_forward, _fake_forward)
torch.library.register_fake(_backward, _fake_backward)
torch.library.register_autograd(
    _forward,
    lambda ctx, grad, _: (*_backward(grad, *ctx.saved_tensors, *ctx.settings), None, None, None),
    setup_context=_keep,
)


def _choose(
    q: Any, k: Any, v: Any, attn_mask: Any = None, dropout_p: float = 0.0, is_causal: bool = False, *,
    scale: float | None = None, enable_gqa: bool = False,
) -> Any:  # fmt: skip
    shared = -3 if enable_gqa else -2
    is_plain = q.shape[:shared] == k.shape[:shared] and k.shape[:-1] == v.shape[:-1] and q.dim() == k.dim() <= 7
    has_plain_mask = attn_mask is None or (not attn_mask.requires_grad and attn_mask.dim() <= q.dim())
    if is_plain and has_plain_mask and dropout_p == 0 and q.device.type in ("cpu", "cuda") and not q.is_nested:
        return _forward(q, k, v, attn_mask, is_causal, scale)[0]
    if attn_mask is not None and attn_mask.dtype == torch.bool:
        attn_mask = torch.where(attn_mask, q.new_zeros(()), -math.inf)
    math_form = aten._scaled_dot_product_attention_math.default
    return math_form(q, k, v, attn_mask, dropout_p, is_causal, scale=scale, enable_gqa=enable_gqa)[0]


@contextlib.contextmanager
def attention_as_one_op() -> Iterator[None]:
    """A decomposition would come too late: PyTorch picks a kernel before autograd sees the op.

    This changes only the Python dispatcher, which only tracing uses, and Dynamo traces on one thread at a time.
    """
    op, key = aten.scaled_dot_product_attention.default, torch._C.DispatchKey.CompositeImplicitAutograd
    before = dict(op.py_kernels)
    op.py_kernels[key] = _choose
    op._dispatch_cache.clear()
    try:
        yield
    finally:
        op.py_kernels.clear()
        op.py_kernels.update(before)
        op._dispatch_cache.clear()

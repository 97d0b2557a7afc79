"""`scaled_dot_product_attention` as one op with a gradient, in place of whichever kernel PyTorch would pick."""

import contextlib
import math
from collections.abc import Iterator
from typing import Any

import torch
from torch.fx import Graph, Node

import weft

from ._table import arguments_of, aten, fake, is_view, precise, refusal, size_hint, translates

_OPERANDS = "Tensor q, Tensor k, Tensor v, Tensor? mask, Tensor? noise, float chance, bool causal, float? scale"
_library = torch.library.Library("weft", "FRAGMENT")
_library.define(f"attention({_OPERANDS}) -> (Tensor, Tensor)")
_library.define(
    f"attention_backward(Tensor grad, Tensor out, Tensor lse, {_OPERANDS}) -> (Tensor, Tensor, Tensor, Tensor)"
)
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


def _dropout(noise: Any, queries: Any, chance: float) -> Any:
    """A factor for each weight, from a random word for its query and one for its key. Both passes mix those anew."""
    words = noise.astype("uint32")
    word = (words[..., :queries, None] ^ words[..., None, queries:]) * 0x9E3779B1
    word = (word ^ word >> 15) * 0x85EBCA6B
    return weft.where(word >= int(chance * 2**32), 1 / (1 - chance), 0.0)


@translates(_forward)
def _attend(
    _out: Any, q: Any, k: Any, v: Any, mask: Any, noise: Any, chance: float, causal: bool, scale: float | None
) -> Any:
    gate = _dropout(noise, q.shape[-2], chance) if chance else None
    out, lse = weft.attention(q, k, v, *_masks(q, k, mask, causal), scale=_factor(q, scale), return_lse=True, gate=gate)
    # A query that sees no key then gets weights of 0 in the backward pass.
    return out, weft.where(lse == -math.inf, 0, lse)


@translates(_backward)
def _gradients(
    _out: Any, grad: Any, out: Any, lse: Any, q: Any, k: Any, v: Any, mask: Any, noise: Any, chance: float,
    causal: bool, scale: float | None,
) -> Any:  # fmt: skip
    """The gradients of `q`, `k` and `v` are a stream each, unless the mask's is used too."""
    hide, bias = _masks(q, k, mask, causal)
    factor = _factor(q, scale)
    group = q.shape[-3] // k.shape[-3] if q.ndim > 2 and k.shape[-3] != q.shape[-3] else None
    keys, values = (weft.repeat(x, int(group), -3) if group else x for x in (k, v))

    scores = weft.matmul(q, keys.mT, dtype=lse.dtype) * factor
    weights = weft.exp((scores if bias is None else scores + bias) - lse[..., None])
    weights = weights if hide is None else weft.where(hide, 0, weights)
    kept, effects = weights, weft.matmul(grad, values.mT, dtype=lse.dtype)
    if chance:
        gate = _dropout(noise, q.shape[-2], chance)
        kept, effects = weights * gate, effects * gate
    slopes = (weights * (effects - (precise(grad) * out).sum(-1, keepdims=True))).astype(q.dtype)

    def for_key_heads(x: Any) -> Any:
        return x.reshape(*k.shape[:-2], group, *x.shape[-2:]).sum(-3) if group else x

    return (
        slopes @ keys * factor,
        for_key_heads(slopes.mT @ q * factor),
        for_key_heads(kept.astype(q.dtype).mT @ grad),
        slopes,
    )


def _like(x: Any, width: Any) -> Any:
    """Laid out as `x` is, as PyTorch's kernels lay out their results. Code may view those."""
    return torch.empty_like(x) if x.shape[-1] == width else x.new_empty(*x.shape[:-1], width)


def _fake_forward(q: Any, _k: Any, v: Any, *_: Any) -> Any:
    return _like(q, v.shape[-1]), q.new_empty(q.shape[:-1], dtype=torch.promote_types(q.dtype, torch.float32))


def _fake_backward(_grad: Any, _out: Any, _lse: Any, q: Any, k: Any, v: Any, *_: Any) -> Any:
    return torch.empty_like(q), torch.empty_like(k), torch.empty_like(v), q.new_empty(*q.shape[:-1], k.shape[-2])


def _keep(ctx: Any, inputs: tuple[Any, ...], output: tuple[Any, Any]) -> None:
    ctx.save_for_backward(*output, *inputs[:5])
    ctx.settings = inputs[5:]


def _differentiate(ctx: Any, grad: Any, _: Any) -> Any:
    """Autograd sums the scores' gradient down to the mask's shape."""
    *of_operands, of_scores = _backward(grad, *ctx.saved_tensors, *ctx.settings)
    return *of_operands, of_scores if ctx.needs_input_grad[3] else None, None, None, None, None


torch.library.register_fake(_forward, _fake_forward)
torch.library.register_fake(_backward, _fake_backward)
torch.library.register_autograd(_forward, _differentiate, setup_context=_keep)


def mask_makers(graph: Graph) -> set[Node]:
    """The elementwise ops that make attention's masks out of vectors. Repeated in each kernel, they need no memory and
    show which tiles are hidden."""

    def is_matrix(node: Node) -> bool:
        value = fake(node)
        return isinstance(value, torch.Tensor) and value.dim() > 1 and min(map(size_hint, value.shape[-2:])) > 1

    def mask_of(node: Node) -> Any:
        return arguments_of(node)[-5] if node.target in (_forward, _backward) else None

    made: dict[Node, None] = {}
    for node in filter(is_matrix, graph.nodes):
        is_elementwise = torch.Tag.pointwise in getattr(node.target, "tags", ())
        is_cheap = is_elementwise or is_view(node) or node.target in (aten.full.default, aten._to_copy.default)
        if is_cheap and refusal(node) is None and all(x in made for x in node.all_input_nodes if is_matrix(x)):
            made[node] = None
    makers: set[Node] = set()
    for node in reversed(made):
        users = [user for user in node.users if fake(user) is not None or user.op == "output"]
        if users and all(user in makers or mask_of(user) is node for user in users):
            makers.add(node)
    return makers


def head_repeaters(graph: Graph) -> set[Node]:
    """The ops by which a model copies each key head for the query heads that share it, as `transformers` does."""
    repeaters: set[Node] = set()
    for attention in graph.find_nodes(op="call_function", target=_forward):
        for node in arguments_of(attention)[1:3]:
            chain = []
            while node.target is aten.clone.default or is_view(node):
                chain.append(node)
                node = node.args[0]
            # An input may be written to before the backward pass.
            if node.op != "placeholder" and {aten.clone.default, aten.expand.default} <= {x.target for x in chain}:
                repeaters.update(chain)
    return repeaters


def _choose(
    q: Any, k: Any, v: Any, attn_mask: Any = None, dropout_p: float = 0.0, is_causal: bool = False, *,
    scale: float | None = None, enable_gqa: bool = False,
) -> Any:  # fmt: skip
    own = -3 if enable_gqa else -2
    has_plain_mask = attn_mask is None or attn_mask.dim() <= q.dim()
    is_plain = has_plain_mask and not q.is_nested and q.dim() == k.dim() == v.dim() <= 7
    if is_plain and k.shape[own:-1] == v.shape[own:-1] and 0 <= dropout_p < 1 and q.device.type in ("cpu", "cuda"):
        batch = torch.broadcast_shapes(*(x.shape[:own] for x in (q, k, v)))
        q, k, v = (x if x.shape[:own] == batch else x.expand(*batch, *x.shape[own:]) for x in (q, k, v))
        seeds = (*q.shape[:-2], q.shape[-2] + k.shape[-2])
        noise = torch.randint(-(2**31), 2**31, seeds, dtype=torch.int32, device=q.device) if dropout_p else None
        return _forward(q, k, v, attn_mask, noise, dropout_p, is_causal, scale)[0]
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

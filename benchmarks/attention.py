"""Attention, beside PyTorch's fused kernels and FlexAttention. Masks other than the causal one are plain ops."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from harness import DEVICE, INDUCTOR_MODES, WORKLOADS, Call, Workload, rand, scaled, size_of, workload
from products import NARROW
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.attention.flex_attention import create_block_mask, flex_attention

import weft

# Of scores, a head, a query and a key, for `xp` either Weft or PyTorch.
Change = Callable[[Any, Any, Any, Any, Any], Any]


def inputs(length: int, depth: int, dtype: Any = NARROW) -> list[Any]:
    return [rand(scaled(4, 4), scaled(16, 4), scaled(length, 4), depth, dtype=dtype) for _ in range(3)]


def fused(q: Any, k: Any, v: Any, **options: Any) -> dict[str, Call]:
    def call(backend: SDPBackend) -> Any:
        with sdpa_kernel(backend):
            return torch.nn.functional.scaled_dot_product_attention(q, k, v, **options)

    backends = {"flash": SDPBackend.FLASH_ATTENTION}
    if DEVICE == "cuda":
        backends |= {"cudnn": SDPBackend.CUDNN_ATTENTION, "efficient": SDPBackend.EFFICIENT_ATTENTION}
    return {name: partial(call, backend) for name, backend in backends.items()}


def flex(q: Any, k: Any, v: Any, shows: Callable[..., Any] | None = None, **options: Any) -> dict[str, Call]:
    if shows:
        options["block_mask"] = create_block_mask(
            lambda _b, _h, i, j: shows(i, j), None, None, q.shape[2], k.shape[2], DEVICE
        )
    return {
        name.replace("inductor", "flex"): partial(
            torch.compile(flex_attention, dynamic=False, mode=mode), q, k, v, **options
        )
        for name, mode in INDUCTOR_MODES.items()
    }


def exact(q: Any, k: Any, v: Any, change: Change | None) -> Any:
    """One head at a time, since the scores of all would not fit."""
    i, j = torch.arange(q.shape[2], device=DEVICE)[:, None], torch.arange(k.shape[2], device=DEVICE)
    heads = []
    for h in torch.arange(q.shape[1], device=DEVICE):
        own_k, own_v = (x[:, h * k.shape[1] // q.shape[1]].double() for x in (k, v))
        scores = q[:, h].double() @ own_k.mT / math.sqrt(q.shape[3])
        heads.append((change(torch, scores, h, i, j) if change else scores).softmax(-1) @ own_v)
    return torch.stack(heads, 1)


def attending(
    ours: Callable[..., Any], arrays: list[Any], peers: dict[str, Call], change: Change | None = None, share: float = 1
) -> Workload:
    """`share` is the part of the scores that is visible."""
    q, k, v = arrays[:3]
    operations = 4 * q.numel() * k.shape[2] * share * (6 if q.dtype == torch.float32 else 1)
    return Workload(
        partial(weft.jit(ours), *arrays),
        peers,
        partial(exact, q, k, v, change),
        size_of(q, *arrays),
        operations=operations,
    )


def as_plain_ops(shows: Callable[..., Any], change: Change, *extra: Any) -> Workload:
    """`shows` says whether a query sees a key, from their positions and any more arrays."""
    q, k, v = inputs(4096, 128)

    def masked(xp: Any, scores: Any, h: Any, i: Any, j: Any, more: tuple[Any, ...] = extra) -> Any:
        return xp.where(shows(i, j, *more), change(xp, scores, h, i, j), -math.inf)

    def ours(q: Any, k: Any, v: Any, *more: Any) -> Any:
        h, i, j = weft.arange(q.shape[1])[:, None, None], weft.arange(q.shape[2])[:, None], weft.arange(k.shape[2])
        return weft.softmax(masked(weft, q @ k.mT / math.sqrt(128), h, i, j, more)).astype(v.dtype) @ v

    peers = flex(q, k, v, lambda i, j: shows(i, j, *extra), score_mod=lambda s, _b, h, i, j: change(torch, s, h, i, j))
    everywhere = torch.arange(q.shape[2], device=DEVICE)
    share = float(shows(everywhere[:, None], everywhere, *extra).float().mean())
    return attending(ours, [q, k, v, *extra], peers, masked, share)


@workload
def attention_full() -> Workload:
    arrays = inputs(4096, 128)
    return attending(lambda q, k, v: weft.attention(q, k, v), arrays, fused(*arrays))


@workload
def attention_causal() -> Workload:
    q, k, v = inputs(4096, 128)
    return attending(
        lambda q, k, v: weft.attention(q, k, v, causal=True),
        [q, k, v],
        fused(q, k, v, is_causal=True),
        lambda xp, s, _h, i, j: xp.where(j > i, -math.inf, s),
        0.5,
    )


@workload
def attention_softcap_causal() -> Workload:
    return as_plain_ops(lambda i, j: j <= i, lambda xp, s, *_: 30 * xp.tanh(s / 30))


@workload
def attention_bias() -> Workload:
    q, k, v = inputs(2048, 64)
    bias = rand(1, q.shape[1], q.shape[2], k.shape[2], dtype=NARROW)
    peers = fused(q, k, v, attn_mask=bias) | flex(q, k, v, score_mod=lambda s, _b, h, i, j: s + bias[0, h, i, j])
    return attending(
        lambda q, k, v, b: weft.attention(q, k, v, bias=b), [q, k, v, bias], peers, lambda _xp, s, h, *_: s + bias[0, h]
    )


def decoding() -> list[Any]:
    return [rand(scaled(8, 4), *shape, 128, dtype=NARROW) for shape in [(32, 1), *[(8, scaled(16384, 4))] * 2]]


@workload
def attention_decode() -> Workload:
    q, k, v = decoding()
    return attending(lambda q, k, v: weft.attention(q, k, v), [q, k, v], fused(q, k, v, enable_gqa=True))


@workload
def attention_f32() -> Workload:
    arrays = inputs(2048, 64, torch.float32)
    return attending(lambda q, k, v: weft.attention(q, k, v), arrays, fused(*arrays))


@workload
def masks_alibi() -> Workload:
    return as_plain_ops(lambda i, j: j <= i, lambda xp, s, h, i, j: s + xp.exp2(-0.5 * (h + 1.0)) * (j - i))


@workload
def masks_sliding_window() -> Workload:
    return as_plain_ops(lambda i, j: (j <= i) & (i - j < scaled(1024, 4)), lambda _xp, s, *_: s)


@workload
def masks_documents() -> Workload:
    documents = (torch.rand(scaled(4096, 4), device=DEVICE) < 1 / scaled(512, 4)).cumsum(0).int()
    return as_plain_ops(lambda i, j, ids: ids[i] == ids[j], lambda _xp, s, *_: s, documents)


@workload
def paged_decode() -> Workload:
    """The peer is Weft on a cache that is all in one piece."""
    q, k, v = decoding()
    table = torch.randperm(k.shape[0] * k.shape[2] // 16, device=DEVICE).reshape(len(k), -1)
    pages = [x.transpose(1, 2).reshape(-1, 16, 8, 128)[table.flatten().argsort()] for x in (k, v)]
    lengths = torch.full((len(k),), k.shape[2], device=DEVICE)

    def paged(q: Any, keys: Any, values: Any, table: Any, lengths: Any) -> Any:
        k, v = (x[table].reshape(q.shape[0], -1, *x.shape[2:]).swapaxes(1, 2) for x in (keys, values))
        return weft.attention(q, k, v, key_lengths=lengths)

    ours = partial(weft.jit(paged), q, *pages, table.int(), lengths)
    return Workload(
        ours, {"contiguous": partial(weft.attention, q, k, v)}, partial(exact, q, k, v, None), size_of(k, v)
    )


def training(depth: int, causal: bool, dropout: float = 0.0) -> Workload:
    """Both passes, under `torch.compile`. With dropout, the result that is checked is one without."""
    *arrays, grad = *(x.requires_grad_() for x in inputs(2048, depth)), inputs(2048, depth)[0]
    sdpa = partial(torch.nn.functional.scaled_dot_product_attention, is_causal=causal)
    ours = torch.compile(lambda *x, chance: sdpa(*x, dropout_p=chance), backend="weft", dynamic=False)

    def step(forward: Call) -> Any:
        return torch.autograd.grad(forward(), arrays, grad)

    def reference() -> Any:
        wide = [x[:1].detach().double().requires_grad_() for x in arrays]
        return torch.autograd.grad(sdpa(*wide), wide, grad[:1].double())

    return Workload(
        partial(step, partial(ours, *arrays, chance=dropout)),
        {name: partial(step, call) for name, call in fused(*arrays, is_causal=causal, dropout_p=dropout).items()},
        reference,
        finish=lambda _: tuple(x[:1] for x in step(partial(ours, *arrays, chance=0.0))),
        operations=14 * grad.numel() * grad.shape[2] * (0.5 if causal else 1),
    )


WORKLOADS["training_full"] = partial(training, 64, False)
WORKLOADS["training_causal"] = partial(training, 128, True)
WORKLOADS["training_dropout"] = partial(training, 64, True, 0.1)

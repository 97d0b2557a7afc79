"""`torch.compile(backend="weft")`, beside eager PyTorch."""

import copy
import random
import subprocess
import sys

import pytest

import weft

torch = pytest.importorskip("torch")
nn, F = torch.nn, torch.nn.functional
from torch.multiprocessing.reductions import StorageWeakRef  # noqa: E402

from weft.torch import explain  # noqa: E402
from weft.torch._backend import _compile  # noqa: E402

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")


@pytest.fixture(autouse=True)
def afresh(request):
    if (
        "device" in request.fixturenames
        and request.getfixturevalue("device") == "cuda"
        and not torch.cuda.is_available()
    ):
        pytest.skip("PyTorch has no GPU")
    torch._dynamo.reset()
    torch.manual_seed(0)


def compiled(function, fallback=False, **options):
    return torch.compile(function, backend="weft", options={"fallback": fallback}, **options)


def same(function, *args, fallback=False, **tolerances):
    """Results, their strides, gradients, and what is left in the arguments."""

    def outcome(function):
        own = copy.deepcopy(args)
        results = torch.utils._pytree.tree_leaves(function(*own))
        leaves = [arg for arg in own if getattr(arg, "requires_grad", False)]
        if not leaves:
            return results, own
        loss = sum((x.float() * torch.arange(x.numel(), device=x.device).view(x.shape).sin()).sum() for x in results)
        return results, own, torch.autograd.grad(loss, leaves)

    actual, expected = outcome(compiled(function, fallback, fullgraph=True)), outcome(function)
    torch.testing.assert_close(actual, expected, **({"rtol": 1e-4, "atol": 1e-4} | tolerances))
    return actual[0], expected[0]


def test_views_and_strides_are_those_of_eager(device):
    def f(x):
        y = x.permute(2, 0, 1) * 2
        return y, y[1:, 0], x.transpose(0, 1), x.clone()

    actual, expected = same(f, torch.randn(3, 4, 5, device=device))
    assert [x.stride() for x in actual] == [x.stride() for x in expected]
    assert actual[1].untyped_storage().data_ptr() == actual[0].untyped_storage().data_ptr()
    x = torch.randn(3, 4, 5, device=device)
    assert [y.data_ptr() == x.data_ptr() for y in compiled(f)(x)[2:]] == [True, False]


def test_inputs_are_mutated(device):
    def f(a, b, cache, at):
        old = a.clone()
        a.copy_(b.flip(0))
        b.copy_(old)
        cache[at] += a
        return old.sum()

    a, b, cache = (torch.randn(shape, device=device) for shape in (4, 4, (6, 4)))
    same(f, a, b, cache, torch.tensor([5, 1], device=device))


def test_a_write_waits_for_the_eager_ops_that_read_the_old_value(device):
    def f(x):
        y = torch.lgamma(torch.lgamma(x).abs() + x)
        x.add_(1)
        return y

    same(f, torch.rand(9, device=device) + 1, fallback=True)


def test_new_sizes_neither_trace_nor_compile_again(device):
    def f(x, y):
        return torch.cat([x, y * x.shape[0]]).view(-1, 2, 4).sum(1)[1:] / y.numel()

    function = compiled(f, dynamic=True)
    for step, rows in enumerate([(5, 7), (9, 3), (6, 11)]):
        x, y = (torch.randn(n, 8, device=device) for n in rows)
        compiles = weft.stats().compiles
        with torch.compiler.set_stance("fail_on_recompile" if step else "default"):
            torch.testing.assert_close(function(x, y), f(x, y))
        assert step == 0 or weft.stats().compiles == compiles


def test_other_ops_run_in_eager_pytorch_and_are_listed(device):
    model = nn.Sequential(nn.Tanh(), nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.ReLU(), nn.Flatten(), nn.Linear(144, 2))
    x = torch.randn(5, 3, 8, 8, device=device, requires_grad=True)
    same(model.to(device), x, fallback=True, atol=5e-3)
    explanation = explain(model, x)
    assert explanation.fallbacks == {"aten.convolution.default": 1} and len(explanation.regions) == 2
    assert "in eager PyTorch, 1 x: aten.convolution.default" in repr(explanation)
    with pytest.raises(torch._dynamo.exc.BackendCompilerFailed, match=r"fallback is off.*aten.convolution"):
        compiled(model)(x)
    with pytest.raises(torch._dynamo.exc.BackendCompilerFailed, match="has no option fallbak"):
        torch.compile(model, backend="weft", options={"fallbak": False})(x)


def test_a_bad_index_names_the_models_line(device):
    def lookup(table, ids):
        return F.embedding(ids, table)

    with pytest.raises(weft.Error, match=rf"out of range.*test_torch_backend.py:{lookup.__code__.co_firstlineno + 1}"):
        compiled(lookup)(torch.randn(3, 2, device=device), torch.tensor([3], device=device))
        weft.synchronize()


def test_autocast(device):
    def f(x, w):
        with torch.autocast(device, torch.bfloat16):
            y = F.gelu(F.linear(x, w))
            return y, F.scaled_dot_product_attention(x[None], y[None], y[None]), F.mse_loss(y, x)

    x, w = torch.randn(24, 16, device=device), torch.randn(16, 16, device=device) / 4
    same(f, x.requires_grad_(), w.requires_grad_(), rtol=5e-2, atol=0.15)


@pytest.mark.parametrize("how", ["plain", "causal", "mask", "bias", "learned bias", "grouped", "shared keys"])
def test_attention_follows_pytorchs_conventions(device, how):
    q, k, v = (torch.randn(2, 4, n, d, device=device) for n, d in ((9, 16), (13, 16), (13, 8)))
    mask = {"mask": torch.rand(2, 1, 9, 13) > 0.4, "bias": torch.randn(9, 13), "learned bias": torch.randn(9, 13)}.get(
        how
    )
    if how == "mask":
        mask[0, 0, 3] = False
    k, v = (x[:, :2].clone() if how == "grouped" else x[:1].clone() if how == "shared keys" else x for x in (k, v))
    extra = [] if mask is None else [mask.to(device).requires_grad_(how == "learned bias")]

    def f(*operands):
        return F.scaled_dot_product_attention(
            *operands, is_causal=how == "causal", enable_gqa=how == "grouped", scale=0.3
        )

    same(f, q.requires_grad_(), k.requires_grad_(), v.requires_grad_(), *extra)


@pytest.mark.parametrize("target", ["", "sm_90"])
@pytest.mark.parametrize("chance", [0.0, 0.1])
def test_training_attention_stores_no_weights(target, chance):
    @torch.compiler.disable
    def differentiate(out):
        out.backward(out.detach())

    def step(q, k, v):
        differentiate(F.scaled_dot_product_attention(q, k, v, dropout_p=chance, is_causal=True))

    operands = [torch.randn(1, 8, 2048, 16, dtype=torch.bfloat16, requires_grad=True) for _ in range(3)]
    _, backward = regions = explain(step, *operands, target=target).regions
    assert len(backward.kernels) == 4
    assert max(report.scratch_bytes for report in regions) < 2048 * 2048


def test_attention_drops_the_same_weights_in_both_passes(device):
    function = compiled(lambda *x: F.scaled_dot_product_attention(*x, dropout_p=0.25))
    q, k = (torch.randn(2, 3, n, 16, device=device, requires_grad=True) for n in (150, 200))
    v = torch.eye(200, device=device).repeat(2, 3, 1, 1).requires_grad_()
    out, grad = function(q, k, v), torch.randn(2, 3, 150, 200, device=device)
    expected = ((q @ k.mT / 4).softmax(-1) * (out != 0) / 0.75) @ v
    torch.testing.assert_close(*[(x, torch.autograd.grad(x, (q, k, v), grad)) for x in (out, expected)])

    dropped = out == 0
    corners = dropped[..., 1:, :] & dropped[..., :-1, :]
    for events, chance in [
        (dropped, 1 / 4),
        (dropped & (function(q, k, v) == 0), 1 / 16),
        (dropped[0] & dropped[1], 1 / 16),
        (corners, 1 / 16),
        (corners[..., 1:] & corners[..., :-1], 1 / 256),
    ]:
        assert abs(events.float().mean().item() - chance) < 5 * (chance / events.numel()) ** 0.5


def test_a_mask_made_of_positions_is_not_saved(device):
    def f(q, documents):
        i, j = torch.arange(40, device=q.device)[:, None], torch.arange(40, device=q.device)
        mask = (j <= i) & (documents[:, None] == documents)
        return F.scaled_dot_product_attention(F.scaled_dot_product_attention(q, q, q, mask), q, q, mask)

    args = torch.randn(2, 40, 16, device=device, requires_grad=True), torch.arange(40, device=device) // 9
    same(f, *args)
    out = compiled(f)(*args)
    assert all(saved.shape[-2:] != (40, 40) for saved in out.grad_fn.saved_tensors)


def test_shared_key_heads_are_saved_once(device):
    def f(q, k):
        shared = k.sin()[:, :, None].expand(2, 2, 3, 50, 16).reshape(2, 6, 50, 16)
        return F.scaled_dot_product_attention(q, shared, shared)

    args = [torch.randn(2, *shape, 16, device=device, requires_grad=True) for shape in [(6, 20), (2, 50)]]
    same(f, *args)
    out = compiled(f)(*args)
    assert max(saved.numel() for saved in out.grad_fn.saved_tensors) == out.numel()


def test_a_loss_saves_no_copy_of_its_logits(device):
    def f(logits, labels):
        return F.cross_entropy(logits.float(), labels)

    args = torch.randn(30, 500, device=device).bfloat16().requires_grad_(), torch.arange(30, device=device) * 7
    args[1][3] = -100
    same(f, *args, rtol=1e-2, atol=1e-4)
    loss = compiled(f)(*args)
    assert [x.data_ptr() for x in loss.grad_fn.saved_tensors if x.numel() > 30] == [args[0].data_ptr()]


@pytest.mark.parametrize("part", [slice(2, 5), slice(-3, None), slice(-90, 2), slice(90, None), slice(1, None, 2)])
def test_the_gradient_of_a_slice(device, part):
    same(lambda x: x[:, part].sin(), torch.randn(3, 7, device=device, requires_grad=True))


def test_the_backward_pass_frees_what_was_saved_as_it_goes(device, monkeypatch):
    monkeypatch.setattr("weft.torch._memory._LEAST_GAIN", 1)
    saved, alive = [], []

    def f(x, *weights):
        for weight in weights:
            x = (x @ weight).tanh()
        return x.sum()

    def observe(partition):
        for region in partition.regions:
            region.observe = lambda *_: alive.append(sum(not storage.expired() for storage in saved))

    args = [torch.randn(n, 32, device=device).div(6).requires_grad_() for n in (64, *[32] * 12)]
    same(f, *args)
    loss = torch.compile(f, backend=lambda graph, inputs: _compile(graph, inputs, {}, observe))(*args)
    saved += [StorageWeakRef(x.untyped_storage()) for x in loss.grad_fn.saved_tensors if not x.requires_grad]
    loss.backward()
    assert 3 <= len(alive) <= 6 and alive[1:] == sorted(set(alive[1:]), reverse=True)


def test_an_embeddings_gradient_waits_until_the_layers_have_freed_theirs(device, monkeypatch):
    monkeypatch.setattr("weft.torch._memory._LEAST_GAIN", 1)
    pieces = []

    def f(ids, table, weight):
        x = F.embedding(ids, table)
        for _ in range(12):
            x = (x @ weight).tanh()
        return x.sum()

    ids = torch.arange(64, device=device) * 3
    args = ids, *(torch.randn(n, 32, device=device).div(6).requires_grad_() for n in (256, 32))
    same(f, *args)
    torch.compile(f, backend=lambda graph, inputs: _compile(graph, inputs, {}, pieces.append))(*args).backward()
    assert len(pieces[-1].regions[-1].inputs) <= 3


def test_the_cpus_own_attention_op_keeps_its_second_result():
    def f(q):
        return torch.ops.aten._scaled_dot_product_flash_attention_for_cpu(q, q, q)[1]

    q = torch.randn(1, 2, 5, 8)
    torch.testing.assert_close(torch.compile(f, backend="weft")(q), f(q))


def test_random_integers_fill_their_range(device):
    counts = (
        compiled(lambda x: torch.randint(-3, 4, (70000,), device=x.device))(torch.ones(1, device=device)) + 3
    ).bincount()
    assert len(counts) == 7 and (counts - 10000).abs().max() < 500


def test_dropout_follows_pytorchs_seed_and_its_gradient_its_mask(device):
    function = compiled(lambda x: (F.dropout(x, 0.25), F.dropout(x, 0.25)))
    x = torch.ones(200, 500, device=device, requires_grad=True)

    def draw(seed):
        torch.manual_seed(seed)
        return function(x)

    first, second = draw(1)
    assert torch.equal(first, draw(1)[0]) and not torch.equal(first, draw(2)[0])
    for dropped, chance in [
        (first == 0, 0.25),
        ((first == 0) & (second == 0), 0.0625),
        (first[1:] + first[:-1] == 0, 0.0625),
    ]:
        assert abs(dropped.float().mean().item() - chance) < 0.006
    torch.testing.assert_close(torch.autograd.grad(first.sum(), x)[0], first.detach())
    assert first.max().item() == pytest.approx(4 / 3)


class Transformer(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.head = nn.Embedding(50, 32), nn.Linear(32, 50)
        layer = nn.TransformerEncoderLayer(32, 4, 64, 0.0, "gelu", batch_first=True, norm_first=True)
        self.layers = nn.TransformerEncoder(layer, 2, enable_nested_tensor=False)

    def forward(self, tokens):
        mask = nn.Transformer.generate_square_subsequent_mask(tokens.shape[1] - 1, tokens.device)
        logits = self.head(self.layers(self.embed(tokens[:, :-1]), mask, is_causal=True))
        return F.cross_entropy(logits.flatten(0, 1), tokens[:, 1:].flatten())


def test_twenty_training_steps_follow_eager(device):
    model, batches = Transformer().to(device), (torch.randint(50, (20, 8, 1)) + torch.arange(17)).to(device) % 50

    def train(model, wrap):
        optimiser, forward, losses = torch.optim.AdamW(model.parameters(), 3e-3), wrap(model), []
        for batch in batches:
            losses.append(forward(batch))
            optimiser.zero_grad()
            losses[-1].backward()
            optimiser.step()
        return torch.stack(losses).detach()

    losses = train(copy.deepcopy(model), lambda model: compiled(model, fullgraph=True))
    torch.testing.assert_close(losses, train(model, lambda model: model), rtol=1e-4, atol=0)
    assert losses[-1] < 0.7 * losses[0]


TWO_RANKS = """
import torch, weft
torch.distributed.init_process_group("gloo")
rank = torch.distributed.get_rank()

class Model(torch.nn.ModuleList):
    def forward(self, x):
        return self[1](self[0](x).tanh())

def gradients(wrap):
    torch.manual_seed(0)
    model = Model([torch.nn.Linear(600, 600), torch.nn.Linear(600, 600)])
    shared = wrap(torch.nn.parallel.DistributedDataParallel(model, bucket_cap_mb=1))
    torch.manual_seed(rank)
    shared(torch.randn(8, 600)).square().mean().backward()
    return [parameter.grad for parameter in model.parameters()]

ours = gradients(lambda model: torch.compile(model, backend="weft", options={"fallback": False}))
torch.testing.assert_close(ours, gradients(lambda model: model))
print(f"rank {rank} ran kernels: {weft.stats().launches > 0}", flush=True)
torch.distributed.destroy_process_group()
"""


def test_two_ranks_share_one_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("WEFT_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    (tmp_path / "ranks.py").write_text(TWO_RANKS)
    command = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--rdzv-backend=c10d"]
    command += ["--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1", tmp_path / "ranks.py"]
    done = subprocess.run(command, capture_output=True, text=True, check=False, timeout=200)
    assert done.returncode == 0 and done.stdout.count("ran kernels: True") == 2, done.stdout + done.stderr
    assert list((tmp_path / "cache").glob("*.weftcache"))


@pytest.mark.parametrize("part", range(4))
def test_a_slice_of_the_ops_that_the_docs_list(part):
    pytest.importorskip("expecttest")
    import opinfo

    for name, dtype in random.Random(0).sample(opinfo.documented(), 120)[part::4]:
        assert opinfo.check(name, dtype, most=2) in ("", None), (name, dtype)

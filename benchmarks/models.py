"""Times whole models under `torch.compile`: Weft beside eager PyTorch and Inductor, in one process.

The models are built from their configurations, with random bf16 weights. Each cell has the median milliseconds of a
call, then in brackets the seconds to the first result and the peak of PyTorch's memory in MiB. A wrong result stops the
run. Point TORCHINDUCTOR_CACHE_DIR and WEFT_CACHE_DIR at empty folders, or first results come from those.
"""

import argparse
import statistics
import time
from collections.abc import Callable
from typing import Any

import torch
import transformers

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
WAYS: dict[str, dict[str, Any] | None] = {
    "eager": None,
    "weft": {"backend": "weft", "options": {"fallback": False}},
    "inductor": {},
    "reduce-overhead": {"mode": "reduce-overhead"},
    # PyTorch's own tracing with no compiler behind it, which no back end's first result can beat.
    "tracing": {"backend": "aot_eager"},
}
# The batch and the tokens in a sequence.
CASES = {"batch-1": (1, 128), "large": (32, 512), "train": (8, 512)}


def build(name: str, layers: int) -> Any:
    if name == "gpt2":
        model = transformers.GPT2LMHeadModel(transformers.GPT2Config(n_layer=layers, use_cache=False))
    elif name == "bert":
        model = transformers.BertForMaskedLM(transformers.BertConfig(num_hidden_layers=layers))
    else:
        sizes = {"hidden_size": 2048, "intermediate_size": 5632, "num_attention_heads": 16, "num_key_value_heads": 4}
        model = transformers.LlamaForCausalLM(
            transformers.LlamaConfig(num_hidden_layers=layers, use_cache=False, **sizes)
        )
    # With no dropout, gradients can be compared too.
    return model.to(torch.bfloat16).eval()


def step_for(model: Any, settings: dict[str, Any] | None, tokens: Any, trains: bool) -> Callable[[], Any]:
    def forward(ids: Any) -> Any:
        return model(ids, labels=ids).loss if trains else model(ids).logits

    function = forward if settings is None else torch.compile(forward, dynamic=False, **settings)

    def step() -> Any:
        torch.compiler.cudagraph_mark_step_begin()
        with torch.set_grad_enabled(trains):
            result = function(tokens)
        if not trains:
            return result
        model.zero_grad()
        result.backward()
        return model.get_input_embeddings().weight.grad

    return step


def seconds(step: Callable[[], Any], calls: int) -> float:
    start = time.perf_counter()
    for _ in range(calls):
        step()
        if DEVICE == "cuda":
            torch.cuda.synchronize()
    return (time.perf_counter() - start) / calls


def peak_of(step: Callable[[], Any]) -> int:
    if DEVICE != "cuda":
        return 0
    torch.cuda.reset_peak_memory_stats()
    step()
    return int(torch.cuda.max_memory_allocated()) >> 20


def measure(model: Any, case: str, ways: list[str]) -> str:
    torch._dynamo.reset()
    tokens = torch.randint(1000, CASES[case], device=DEVICE)
    steps = {way: step_for(model, WAYS[way], tokens, case == "train") for way in ["eager", *ways]}
    first = {way: seconds(step, 1) for way, step in steps.items()}
    rounds = [{way: seconds(step, 5) for way, step in steps.items()} for _ in range(7)]
    peaks = {way: peak_of(step) for way, step in steps.items()}
    expected = steps["eager"]().float()
    error = ((steps[ways[0]]().float() - expected).norm() / expected.norm()).item()
    if not error < 0.05:
        raise SystemExit(f"{ways[0]} differs from eager by {error:.3f}")
    medians = {way: 1e3 * statistics.median(times[way] for times in rounds) for way in steps}
    return " | ".join(f"{way} {medians[way]:.2f} [{first[way]:.1f} s, {peaks[way]}]" for way in steps)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", default=["gpt2", "bert", "llama"])
    parser.add_argument("--cases", nargs="+", default=list(CASES), choices=CASES)
    parser.add_argument("--ways", nargs="+", default=list(WAYS)[1:4], choices=WAYS)
    parser.add_argument("--layers", type=int, default=12)
    options = parser.parse_args()
    # Keeps each compiler's one-time start-up out of the first figure.
    for way in options.ways:
        torch.compile(lambda x: x.sin().sum(), **(WAYS[way] or {}))(
            torch.ones(9, device=DEVICE, requires_grad=True)
        ).backward()
    for name in options.models:
        with torch.device(DEVICE):
            model = build(name, options.layers)
        for case in options.cases:
            print(f"{name} {case}: {measure(model, case, options.ways)}", flush=True)


if __name__ == "__main__":
    main()

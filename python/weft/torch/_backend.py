"""From Dynamo's graph, through AOTAutograd, to forward and backward graphs that call regions."""

import functools
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import torch
from torch._dynamo.backends.common import aot_autograd

from .._core import Error, Report
from .._jit import Function
from ._attention import attention_as_one_op
from ._decompositions import decompositions
from ._memory import split_passes
from ._partition import Partition

Observer = Callable[[Partition], None]


def _compile(graph: Any, inputs: list[Any], options: dict[str, Any], observe: Observer | None = None) -> Any:
    if unknown := options.keys() - {"fallback"}:
        raise Error(f"the weft back end has no option {', '.join(sorted(unknown))}; it has only fallback")

    def translate(aten_graph: Any, _inputs: list[Any], is_backward: bool = False) -> Any:
        partition = Partition(aten_graph, is_backward)
        if partition.fallbacks and not options.get("fallback", True):
            raise Error(f"fallback is off, and Weft cannot run {'; '.join(dict.fromkeys(partition.fallbacks))}")
        if observe:
            observe(partition)
        call: Any = functools.partial(partition.module.forward)
        call._boxed_call = True
        return call

    with attention_as_one_op():
        return aot_autograd(
            fw_compiler=translate,
            bw_compiler=lambda graph, inputs: translate(graph, inputs, is_backward=True),
            partition_fn=split_passes,
            decompositions=decompositions(),
            keep_inference_input_mutations=True,
        )(graph, inputs)


def backend(graph: Any, inputs: list[Any], *, options: dict[str, Any] | None = None, mode: str | None = None) -> Any:
    """What `torch.compile` calls. With `options={"fallback": False}`, an op that Weft cannot run is an error."""
    del mode  # Inductor's modes trade compile time and memory for speed; Weft has nothing to trade.
    return _compile(graph, inputs, options or {})


@dataclass
class Explanation:
    """A report for each region that ran, and how often each op that runs in eager PyTorch stands in the graphs."""

    regions: list[Report] = field(default_factory=list)
    fallbacks: Counter[str] = field(default_factory=Counter)

    def __repr__(self) -> str:
        kernels = sum(len(report.kernels) for report in self.regions)
        lines = [f"{len(self.regions)} region(s), {kernels} kernel(s)"]
        return "\n".join(lines + [f"in eager PyTorch, {count} x: {op}" for op, count in self.fallbacks.items()])


def explain(model: Callable[..., Any], /, *args: Any, target: str = "", **kwargs: Any) -> Explanation:
    """Compiles a model and calls it once, to say what became of it. This resets `torch.compile`.

    The backward pass is included if the call runs it. `target` may name a GPU that is not here.
    """
    explanation = Explanation()

    def report(function: Function, values: tuple[Any, ...]) -> None:
        explanation.regions.append(function.explain(*values, target=target))

    def observe(partition: Partition) -> None:
        explanation.fallbacks.update(partition.fallbacks)
        for region in partition.regions:
            region.observe = report

    torch.compiler.reset()
    try:
        torch.compile(model, backend=lambda graph, inputs: _compile(graph, inputs, {}, observe))(*args, **kwargs)
    finally:
        torch.compiler.reset()
    return explanation

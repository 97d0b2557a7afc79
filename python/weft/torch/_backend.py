"""From Dynamo's graph, through AOTAutograd, to forward and backward graphs that call regions."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import torch
from torch._dynamo.backends.common import aot_autograd
from torch._functorch.aot_autograd import make_boxed_func
from torch._functorch.partitioners import min_cut_rematerialization_partition

from .._core import Error, Report
from .._jit import Function
from ._attention import attention_as_one_op
from ._decompositions import decompositions
from ._partition import Partition

Observer = Callable[[Partition], None]


def _compile(graph: Any, inputs: list[Any], options: dict[str, Any], observe: Observer | None = None) -> Any:
    if unknown := options.keys() - {"fallback"}:
        raise Error(f"the weft back end has no option {', '.join(sorted(unknown))}; it has only fallback")

    def translate(aten_graph: Any, _inputs: list[Any]) -> Any:
        partition = Partition(aten_graph)
        if partition.fallbacks and not options.get("fallback", True):
            raise Error(f"fallback is off, and Weft cannot run {'; '.join(dict.fromkeys(partition.fallbacks))}")
        if observe:
            observe(partition)
        return make_boxed_func(partition.module.forward)

    with attention_as_one_op():
        return aot_autograd(
            fw_compiler=translate,
            bw_compiler=translate,
            partition_fn=min_cut_rematerialization_partition,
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

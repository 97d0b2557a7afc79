"""What a training step keeps in memory: what the forward pass saves, and when the backward pass lets go of it."""

import itertools
import math
from collections.abc import Callable
from typing import Any

import torch
from torch._functorch.partitioners import min_cut_rematerialization_partition
from torch.fx import GraphModule, Node
from torch.utils.checkpoint import CheckpointPolicy

from ._attention import head_repeaters, mask_makers
from ._table import aten, fake, size_hint

_LEAST_GAIN = 32 << 20


def split_passes(joint: GraphModule, *args: Any, **kwargs: Any) -> Any:
    """PyTorch's own split, which saves whatever an op reads unless it knows that Inductor fuses that op."""
    for node in joint.graph.find_nodes(op="call_function", target=aten.detach.default):
        node.target = aten.alias.default
    for node in mask_makers(joint.graph) | head_repeaters(joint.graph):
        node.meta.setdefault("recompute", CheckpointPolicy.MUST_RECOMPUTE)
    return min_cut_rematerialization_partition(joint, *args, **kwargs)


def _bytes(node: Node) -> float:
    value = fake(node)
    if isinstance(value, list | tuple):
        return math.inf
    return math.prod(map(size_hint, value.shape)) * value.element_size() if isinstance(value, torch.Tensor) else 0


def backward_pieces(members: list[Node], readers: Callable[[Node], list[Node]]) -> list[list[Node]]:
    """Cuts a region of a backward graph where that lowers the peak.

    A region holds all its inputs and all its results at once. So a piece makes no more gradients than fit in what those
    before it have freed. Each piece is compiled on its own, so they are as few as that allows.
    """
    place = {node: number for number, node in enumerate(members, 1)}
    # At each cut: the bytes of saved tensors that are no longer needed, of results, and of what crosses it.
    freed, made, crossing = ([0.0] * (len(members) + 1) for _ in range(3))

    def last_use(node: Node) -> float:
        return max((place.get(reader, math.inf) for reader in readers(node)), default=0)

    for node in members[0].graph.find_nodes(op="placeholder"):
        if not node.name.startswith("primals") and 0 < (last := last_use(node)) < math.inf:
            freed[int(last)] += _bytes(node)
    for node, number in place.items():
        if (last := last_use(node)) < math.inf:
            for cut in range(number, int(last)):
                crossing[cut] += _bytes(node)
        else:
            made[number] = _bytes(node)
    slack = max(made)
    freed, made = list(itertools.accumulate(freed)), list(itertools.accumulate(made))
    gain = max(_LEAST_GAIN, (freed[-1] + made[-1]) / 16)

    cuts = [0]
    while made[-1] > (room := slack + max(freed[cuts[-1]], made[cuts[-1]])):
        gains = [cut for cut in range(cuts[-1], len(members)) if freed[cut] - crossing[cut] >= freed[cuts[-1]] + gain]
        if not gains:
            break
        # Scratch grows with a piece's largest tensor and lasts to its end, so a huge one gets a short piece.
        is_huge = freed[gains[0]] - freed[gains[0] - 1] >= 2 * gain
        fitting = [] if is_huge else [cut for cut in gains if made[cut] <= room]
        cuts.append(max(fitting, key=lambda cut: freed[cut] - 4 * crossing[cut], default=gains[0]))
    # The last piece is cut before a huge tensor too, such as an embedding's gradient, if it has freed as much by then.
    largest: float = _LEAST_GAIN
    for cut, node in enumerate(members[cuts[-1] :], cuts[-1]):
        if (size := _bytes(node)) < math.inf:
            if freed[cut] - crossing[cut] - freed[cuts[-1]] >= size >= 2 * largest:
                cuts.append(cut)
            largest = max(largest, size)
    return [members[start:end] for start, end in itertools.pairwise([*cuts, len(members)])]

"""A part of an ATen graph, traced into one Weft program."""

import functools
import operator
import re
from collections.abc import Callable
from typing import Any

import torch
from torch.fx import Node

from .. import _trace
from .._creation import empty
from .._jit import Function
from ._random import Draws
from ._table import arguments_of, aten, fake, is_own_file, size_hint, tensors_of, translated


def axis_order(like: Any) -> list[int] | None:
    """A fake tensor's axes from the outermost in memory, unless that is their own order."""
    strides = [
        size_hint(stride) for stride, size in zip(like.stride(), like.shape, strict=True) if size_hint(size) != 1
    ]
    if strides == sorted(strides, reverse=True):
        return None
    return sorted(range(like.dim()), key=lambda axis: -size_hint(like.stride(axis)))


def _laid_out(value: Any, order: list[int] | None) -> tuple[Any, Any]:
    """A new tensor with the axes in that order, and a view of it that is the value again."""
    if order is None:
        return (value.copy(),) * 2
    stored = empty([value.shape[axis] for axis in order], value.dtype)
    view = stored.transpose([order.index(axis) for axis in range(len(order))])
    view[...] = value
    return stored, view


@functools.lru_cache(1024)
def _place_of(stack_trace: str) -> tuple[str, int]:
    """The innermost line of the model's source, from the stack trace that Dynamo keeps."""
    frames = re.findall(r'^ *File "(.+?)", line (\d+), in ', stack_trace, re.MULTILINE)
    return next(((file, int(line)) for file, line in reversed(frames) if not is_own_file(file)), ("", 0))


class Region:
    """`entry` takes the values of `inputs`, and returns those of `results`, each with its axes in `axis_order`."""

    def __init__(self, members: list[Node], free: set[Node], results: list[Node]) -> None:
        self._members, self._results = members, dict.fromkeys(results)
        self._device = tensors_of(members[0])[0].device
        self.inputs: list[Node] = []
        #: If set, each call first gives it the program and its arguments.
        self.observe: Callable[[Function, tuple[Any, ...]], None] | None = None
        reached = set(members)
        pending = [source for node in members for source in node.all_input_nodes]
        for node in pending:
            if node not in reached:
                reached.add(node)
                if node in free:
                    pending.extend(node.all_input_nodes)
                else:
                    self.inputs.append(node)

        function = Function(lambda *values: self._trace(values))
        function._inline.__name__ = "region"
        is_random = any(torch.Tag.nondeterministic_seeded in getattr(node.target, "tags", ()) for node in members)
        # Weft runs where its arguments are, and returns their kind.
        has_tensor = any(isinstance(fake(node), torch.Tensor) for node in self.inputs)

        def region(*values: Any) -> Any:
            if is_random:
                values += (torch.randint(-(2**63), 2**63 - 1, (), device=self._device),)
            elif not has_tensor:
                values += (torch.empty(0, device=self._device),)
            if self.observe:
                self.observe(function, values)
            return function(*values)

        self.entry = region

    def _trace(self, arguments: tuple[Any, ...]) -> list[Any]:
        values: dict[Node, Any] = dict(zip(self.inputs, arguments, strict=False))
        self._name_sizes(values)
        place = ("", 0)
        _trace.current().builder.set_locator(lambda: place)

        def value_of(node: Node) -> Any:
            nonlocal place
            if node not in values:
                given = torch.fx.node.map_arg(arguments_of(node), value_of)
                place = _place_of(node.meta.get("stack_trace") or "")
                values[node] = translated(node, given)
            return values[node]

        results = {}
        with Draws(arguments[-1]):
            for node in self._members:
                value = value_of(node)
                if node in self._results:
                    results[node], values[node] = _laid_out(value, axis_order(fake(node)))
        # A value may be a view of an argument, so all are read before any is written.
        for node, value in [(node, values[node].copy()) for node in self._members if node.target is aten.copy_.default]:
            values[node.args[0]][...] = value
        return [results[node] for node in self._results]

    def _name_sizes(self, values: dict[Node, Any]) -> None:
        """Tells Weft what PyTorch knows: which sizes are constant, and which are equal."""
        known: dict[Any, Any] = {}
        for node in self.inputs:
            if isinstance(fake(node), torch.Tensor):
                for size, own in zip(fake(node).shape, values[node].shape, strict=True):
                    # Comparing sizes makes the answer a requirement, from which Weft learns it.
                    operator.eq(own, size if isinstance(size, int) else known.setdefault(size.node.expr, own))
        for node in self.inputs:
            if isinstance(fake(node), torch.SymInt):
                values[node] = known.get(fake(node).node.expr, values[node])

"""Cuts an ATen graph into regions that Weft runs, with eager PyTorch between them.

Each node gets a level: odd for a region, even for eager ops. Views, arithmetic on sizes and attention's masks get none
of their own. They are repeated wherever they are used, so a view that leaves a region stays a view, of a base with the
expected strides.
"""

import itertools
import operator
from collections import defaultdict
from typing import Any

import torch
from torch.fx import Graph, GraphModule, Node
from torch.fx.graph import _BoxedCodeGen

from . import _elementwise, _folds, _indexing, _products, _shapes  # noqa: F401 (they fill the table)
from ._attention import mask_makers
from ._memory import backward_pieces
from ._region import Region, axis_order
from ._table import aten, fake, is_view, refusal, subgraph, tensors_of

#: These check what tracing has already made sure of.
_IDLE = {aten._assert_tensor_metadata.default, aten.sym_constrain_range_for_size.default}


def _is_mutation(node: Node) -> bool:
    return isinstance(node.target, torch._ops.OpOverload) and node.target._schema.is_mutable


class Partition:
    def __init__(self, source: GraphModule, is_backward: bool = False) -> None:
        self.regions: list[Region] = []
        #: The op of each node that runs in eager PyTorch, and why.
        self.fallbacks: list[str] = []
        self._levels: dict[Node, int] = {}
        self._free = mask_makers(source.graph)
        self._last_eager = self._highest = 0
        self._graph = Graph()
        self._outer: dict[Node, Node] = {}

        *nodes, end = (node for node in source.graph.nodes if node.target not in _IDLE)
        for node in nodes:
            self._place(node)
            self._highest = max(self._highest, self._levels[node])
        self._sink(nodes)
        steps = defaultdict(list)
        for node in nodes:
            if node not in self._free:
                steps[self._levels[node], str(tensors_of(node)[0].device) if self._levels[node] % 2 else ""].append(
                    node
                )
        for (level, _), members in sorted(steps.items()):
            if level % 2:
                for piece in backward_pieces(members, self._readers) if is_backward else [members]:
                    self._call_region(piece)
            else:
                for node in members:
                    self._outside(node)
        self._outside(end)
        # It takes its arguments out of a list, so that each is freed after its last use.
        self._graph.set_codegen(_BoxedCodeGen())
        self.module = GraphModule(source, self._graph)

    def _place(self, node: Node) -> None:
        level = max((self._levels[source] for source in node.all_input_nodes), default=0)
        if node.target is operator.getitem:
            if node.args[0] in self._free:
                self._free.add(node)
            self._levels[node] = level
            return
        reason = refusal(node)
        has_tensor_result = any(isinstance(leaf, torch.Tensor) for leaf in torch.utils._pytree.tree_leaves(fake(node)))
        if node in self._free or subgraph(node) or (reason is None and (is_view(node) or not has_tensor_result)):
            self._free.add(node)
            self._levels[node] = level
            return
        # A write comes after all that reads the old value; those stand before it in the graph.
        if _is_mutation(node):
            level = self._highest
        if reason is None:
            self._levels[node] = level | 1
            return
        if node.op == "call_function" and tensors_of(node):
            self.fallbacks.append(f"{node.target}{reason}")
            # Eager ops keep their order, which random ones depend on.
            level = self._last_eager = max(level + level % 2, self._last_eager)
        self._levels[node] = level + level % 2

    def _readers(self, node: Node) -> list[Node]:
        """The nodes that use a node, or a view of it."""
        users = (user for user in node.users if user.target not in _IDLE)
        return [*itertools.chain.from_iterable(self._readers(user) if user in self._free else [user] for user in users)]

    def _sink(self, nodes: list[Node]) -> None:
        """Moves what is made from the graph's inputs alone, such as a cast weight, to the region that first uses it."""
        if self._highest < 3:
            return
        for node in reversed(nodes):
            movable = self._levels[node] == 1 and node not in self._free and node.target is not operator.getitem
            if movable and not _is_mutation(node) and isinstance(fake(node), torch.Tensor):
                first = min((self._levels.get(reader, 1) for reader in self._readers(node)), default=1)
                self._levels[node] = first - 1 | 1

    def _outside(self, node: Node) -> Node:
        if node not in self._outer:
            self._outer[node] = self._graph.node_copy(node, self._outside)
        return self._outer[node]

    def _call_region(self, members: list[Node]) -> None:
        inside = set(members)
        results = [
            node
            for node in members
            if isinstance(fake(node), torch.Tensor)
            and not _is_mutation(node)
            and not inside.issuperset(self._readers(node))
        ]
        region = Region(members, self._free, results)
        self.regions.append(region)
        call = self._graph.call_function(region.entry, tuple(map(self._outside, region.inputs)))
        for position, node in enumerate(results):
            value: Any = self._graph.call_function(operator.getitem, (call, position))
            if order := axis_order(fake(node)):
                value = self._graph.call_method("permute", (value, [order.index(axis) for axis in range(len(order))]))
            self._outer[node] = value
        for node in filter(_is_mutation, members):
            self._outer[node] = self._outside(node.args[0])

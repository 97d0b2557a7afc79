"""A program as plain data, which can be edited, printed and sent to another process."""

from dataclasses import dataclass, field, replace

from .memory import Layout


@dataclass(frozen=True)
class Ref:
    """One of a node's results."""

    node: int
    part: int = 0

    def __repr__(self):
        return f"v{self.node}" + (f"_{self.part}" if self.part else "")


@dataclass(frozen=True)
class Axis:
    """A size that follows another value's, so that a program stays valid when it is resized."""

    of: Ref
    axis: int
    plus: int = 0

    def __add__(self, more):
        return replace(self, plus=self.plus + more)

    def __repr__(self):
        return f"{self.of}.shape[{self.axis}]" + (f" + {self.plus}" if self.plus else "")


@dataclass(frozen=True)
class Input:
    """An argument, which is a Python number if it has no shape. `recipe` and `bounds` say what `data` puts in it.

    If it is `fixed`, its sizes or its value are compiled in.
    """

    dtype: str
    shape: tuple | None
    recipe: str
    seed: int = 0
    bounds: tuple = ()
    layout: Layout = field(default_factory=Layout)
    fixed: bool = False


@dataclass(frozen=True)
class Step:
    """A call of an op in the table. Rounding errors may flow in through the operands, but never through an option."""

    op: str
    operands: tuple
    options: dict

    def __repr__(self):
        words = [*map(repr, self.operands), *(f"{name}={value!r}" for name, value in self.options.items())]
        return f"{self.op}({', '.join(words)})"


@dataclass(frozen=True)
class Output:
    """A value that is returned, or stored in a new array with a layout, or written over an input."""

    value: Ref
    into: Layout | Ref | None = None


@dataclass(frozen=True)
class Program:
    nodes: dict
    outputs: tuple

    def of_kind(self, kind):
        return {number: node for number, node in self.nodes.items() if isinstance(node, kind)}

    def with_node(self, number, node):
        return replace(self, nodes=self.nodes | {number: node})

    def pruned(self):
        """Without the nodes that no output needs."""
        needed = {ref.node for ref in refs_in(self.outputs)}
        for number in reversed(self.nodes):
            if number in needed:
                needed |= {ref.node for ref in refs_in(self.nodes[number])}
        return replace(self, nodes={number: node for number, node in self.nodes.items() if number in needed})

    def __str__(self):
        return "\n".join([*(f"v{number} = {node}" for number, node in self.nodes.items()), *map(str, self.outputs)])


_PARTS = {
    Input: ("shape", "bounds"),
    Step: ("operands", "options"),
    Output: ("value", "into"),
    Program: ("nodes", "outputs"),
}


def map_leaves(tree, change):
    """A copy of a program or any part of one, with `change` applied to each `Ref`, `Axis` and literal."""
    if type(tree) in _PARTS:
        return replace(tree, **{name: map_leaves(getattr(tree, name), change) for name in _PARTS[type(tree)]})
    if isinstance(tree, tuple | list):
        return tuple(map_leaves(item, change) for item in tree)
    if isinstance(tree, dict):
        return {name: map_leaves(item, change) for name, item in tree.items()}
    if isinstance(tree, slice):
        return slice(*map_leaves((tree.start, tree.stop, tree.step), change))
    return change(tree)


def leaves(tree):
    found = []
    map_leaves(tree, found.append)
    return found


def refs_in(tree):
    return [leaf.of if isinstance(leaf, Axis) else leaf for leaf in leaves(tree) if isinstance(leaf, Ref | Axis)]


def resolve(tree, array_of):
    """The tree with arrays and sizes in place of its references."""

    def look_up(leaf):
        if isinstance(leaf, Axis):
            return array_of(leaf.of).shape[leaf.axis] + leaf.plus
        return array_of(leaf) if isinstance(leaf, Ref) else leaf

    return map_leaves(tree, look_up)

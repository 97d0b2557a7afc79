"""The table of translations from ATen ops to Weft's, and which nodes of a graph it covers."""

import contextlib
import operator
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

import torch
from torch.fx import Node
from torch.utils._pytree import tree_leaves

from .. import _core, _trace
from .._creation import full
from .._dtypes import to_dtype
from .._elementwise import astype
from .._tensor import Tensor

aten, prims = torch.ops.aten, torch.ops.prims
MAX_RANK = 8
_IN_COMBINER = ContextVar("in_combiner", default=False)


@dataclass(frozen=True)
class Translation:
    #: Takes the node's fake result, and then each argument of the op's schema.
    function: Callable[..., Any]
    #: Takes the same with fake tensors, and says if that use is covered.
    when: Callable[..., bool] | None
    #: Beside bools, integers and the floats that are computed on: "c" for complex numbers, and "8" for float8.
    takes: str


TABLE: dict[Any, Translation] = {}


def overloads(op: Any) -> list[Any]:
    """An overload itself, or all of a packet's that are functional and work on tensors."""
    if not isinstance(op, torch._ops.OpOverloadPacket):
        return [op]
    every = (getattr(op, name) for name in op.overloads())
    return [one for one in every if not one._schema.is_mutable and torch._C._dispatch_has_kernel(one.name())]


def translates(*ops: Any, when: Callable[..., bool] | None = None, takes: str = "") -> Callable[[Any], Any]:
    def add(function: Callable[..., Any]) -> Callable[..., Any]:
        TABLE.update({overload: Translation(function, when, takes) for op in ops for overload in overloads(op)})
        return function

    return add


def is_own_file(path: str) -> bool:
    """An error names the model's line, and none of Weft's."""
    return path.startswith(_trace._PACKAGE)


def fake(value: Any) -> Any:
    return torch.fx.node.map_arg(value, lambda node: node.meta.get("val"))


def size_hint(size: Any) -> int:
    return size if isinstance(size, int) else size.node.hint or 2**40


def subgraph(value: Any) -> Any:
    """The graph that a node stands for, if it is the body of a higher-order op."""
    if isinstance(value, Node) and value.op == "get_attr":
        return getattr(operator.attrgetter(value.target)(value.graph.owning_module), "graph", None)
    return None


def arguments_of(node: Node) -> list[Any]:
    """By position, with defaults filled in."""
    if not isinstance(node.target, torch._ops.OpOverload):
        return [subgraph(argument) or argument for argument in node.args]
    rest = node.target._schema.arguments[len(node.args) :]
    return [*node.args, *(node.kwargs.get(argument.name, argument.default_value) for argument in rest)]


def tensors_of(node: Node) -> list[Any]:
    return [leaf for leaf in tree_leaves(fake([node, *node.all_input_nodes])) if isinstance(leaf, torch.Tensor)]


def is_view(node: Node) -> bool:
    if node.target is operator.getitem:
        return is_view(node.args[0])
    return getattr(node.target, "is_view", False) or node.target is aten._unsafe_view.default


def refusal(node: Node) -> str | None:
    """Why Weft cannot run a node, after its op's name; None if it can."""
    translation, tensors = TABLE.get(node.target), tensors_of(node)
    if translation is None:
        return ""
    if len({tensor.device for tensor in tensors}) > 1:
        return " across devices"
    for tensor in tensors:
        name = str(tensor.dtype).removeprefix("torch.")
        kind = "c" if tensor.is_complex() else "8" if name.startswith("float8") else ""
        if _core.parse_dtype(name) is None or kind not in translation.takes:
            return f" on {name}"
        if tensor.device.type not in ("cpu", "cuda") or tensor.layout != torch.strided or tensor.dim() > MAX_RANK:
            return f" on a {tensor.layout} tensor of {tensor.dim()} axes on {tensor.device}"
    if translation.when and not translation.when(fake(node), *fake(arguments_of(node))):
        return " with these arguments"
    return None


@contextlib.contextmanager
def in_combiner() -> Iterator[None]:
    """Within it, a tensor of PyTorch's is one of Weft's scalars, which elsewhere stand for numbers."""
    token = _IN_COMBINER.set(True)
    try:
        yield
    finally:
        _IN_COMBINER.reset(token)


def is_number(value: Any) -> bool:
    return not isinstance(value, Tensor) or (value.handle.is_scalar() and not _IN_COMBINER.get())


def cast(value: Any, dtype: Any) -> Any:
    """Converts a tensor that has another dtype. A number stays as it is, to take the dtype of what it meets."""
    return value if is_number(value) or value.dtype == to_dtype(dtype) else value.astype(dtype)


def tensor(value: Any, dtype: Any) -> Any:
    """The same, but a number becomes a tensor of no axes."""
    if not is_number(value):
        return cast(value, dtype)
    return astype(value, dtype) if _IN_COMBINER.get() else full((), value, dtype)


def precise(value: Any) -> Any:
    """In the dtype in which PyTorch does arithmetic on it."""
    return value.astype("float32") if value.dtype.name in ("float16", "bfloat16") else value


def translated(node: Node, arguments: list[Any]) -> Any:
    """A node's value in Weft, from those of its arguments."""
    if node.target is operator.getitem:
        return arguments[0][arguments[1]]

    def typed(value: Any, like: Any) -> Any:
        if isinstance(like, list | tuple):
            return [typed(*pair) for pair in zip(value, like, strict=True)]
        return tensor(value, like.dtype) if isinstance(like, torch.Tensor) and value is not None else value

    return typed(TABLE[node.target].function(fake(node), *arguments), fake(node))

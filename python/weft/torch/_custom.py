"""Makes a function of Weft's tensors into a PyTorch op with a gradient.

Eager PyTorch runs the function as a program of its own. The back end traces it into the region around it.
"""

import functools
import inspect
import os
import traceback
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.autograd import forward_ad
from torch.utils._pytree import tree_leaves

from .. import _trace
from .._core import Error
from .._jit import Function
from ..sparse import Pattern
from ._table import is_own_file, translates

#: Takes the results' gradients, and by name the arguments that it needs, which alone are kept, or `out` for the result.
#: Gives, by name, a function for each argument's gradient, so that those which nobody wants cost nothing.
Gradients = Callable[..., dict[str, Callable[[], Any]]]


def require_tensor(op: str, name: str, value: Any) -> None:
    if not isinstance(value, torch.Tensor):
        raise Error(f"{op}: {name} must be a torch.Tensor, not {type(value).__name__}")
    if value.layout != torch.strided:
        raise Error(f"{op}: {name} cannot be a sparse tensor; weft.torch.sparse.from_matrix takes one apart")
    # PyTorch would drop the tangent without a word.
    if forward_ad._current_level >= 0 and forward_ad.unpack_dual(value).tangent is not None:
        raise Error(f"{op}: forward-mode differentiation is not supported")


def require_pattern(op: str, value: Any) -> None:
    if not isinstance(value, Pattern) or not isinstance(value.columns, torch.Tensor):
        given = "one of other arrays" if isinstance(value, Pattern) else type(value).__name__
        raise Error(f"{op}: needs a pattern of torch tensors, not {given}; see weft.torch.sparse.from_matrix")


def _tensors_in(pattern: Pattern) -> list[Any]:
    """An op takes only tensors, so the span stands a second time to say that a pattern is tidy."""
    offsets, columns, span, transposition, _ = pattern._parts
    own = [offsets, columns, span, span if pattern.tidy else None]
    return own if transposition is None else [*own, *transposition[0]._parts[:3], transposition[1]]


def _pattern_from(tensors: Sequence[Any]) -> Pattern:
    tidy = None if tensors[3] is None else ()
    transposition = (Pattern(tensors[4], tensors[5], tensors[6], None, tidy), tensors[7]) if tensors[4:] else None
    return Pattern(tensors[0], tensors[1], tensors[2], transposition, tidy)


def _models_line() -> tuple[str, int]:
    torchs = os.path.dirname(torch.__file__) + os.sep
    places = ((frame.f_code.co_filename, line) for frame, line in traceback.walk_stack(inspect.currentframe()))
    return next((place for place in places if not is_own_file(place[0]) and not place[0].startswith(torchs)), ("", 0))


class Op:
    """`signature` is a PyTorch schema, in which `Pattern` is a type too.

    `shape` takes the arguments, as PyTorch's tensors or as Weft's, and gives the results' one shape or raises
    `Error`. Results have the promoted dtype of the arguments of type `Tensor` and `Tensor?`.
    """

    def __init__(self, signature: str, shape: Callable[..., Sequence[Any]], compute: Callable[..., Any]) -> None:
        self._name, parameters = signature.partition(")")[0].split("(")
        self._kinds, self._names = zip(*(parameter.split() for parameter in parameters.split(",")), strict=True)
        self._shape = shape
        self._gradients: Gradients | None = None
        self._needs: list[str] = []

        def alone(*arguments: Any) -> Any:
            _trace.current().builder.set_locator(_models_line)
            self._checked_shape(self._unpack(arguments), " ({}:{})".format(*_models_line()))
            return compute(*self._unpack(arguments))

        alone.__name__ = self._name
        program = Function(alone)
        schema = signature.removeprefix(self._name).replace("Pattern", "Tensor?[]")
        op = torch.library.custom_op(
            f"weft::{self._name}", lambda *arguments: program(*arguments), mutates_args=(), schema=schema
        )
        op.register_fake(self._fake)
        op.register_autograd(self._backward, setup_context=self._keep)
        self._overload = getattr(torch.ops.weft, self._name).default
        translates(self._overload, takes="c")(lambda _out, *arguments: compute(*self._unpack(arguments)))

    def __call__(self, *arguments: Any) -> Any:
        packed = []
        for kind, name, argument in zip(self._kinds, self._names, arguments, strict=True):
            if kind == "Pattern":
                require_pattern(self._name, argument)
            elif kind == "Tensor" or (kind == "Tensor?" and argument is not None):
                require_tensor(self._name, name, argument)
            packed.append(_tensors_in(argument) if kind == "Pattern" else argument)
        return self._overload(*packed)

    def gradients(self, function: Gradients) -> Gradients:
        """A decorator. An op that has none refuses to be differentiated."""
        self._gradients = function
        self._needs = [name for name in inspect.signature(function).parameters if name in (*self._names, "out")]
        return function

    def _unpack(self, arguments: Sequence[Any]) -> list[Any]:
        return [_pattern_from(x) if kind == "Pattern" else x for kind, x in zip(self._kinds, arguments, strict=True)]

    def _checked_shape(self, arguments: Sequence[Any], where: str = "") -> Sequence[Any]:
        try:
            return self._shape(*arguments)
        except Error as error:
            raise Error(f"{self._name}: {error}{where}") from None

    def _fake(self, *arguments: Any) -> Any:
        shape = self._checked_shape(self._unpack(arguments))
        devices = {str(x.device) for x in tree_leaves(arguments) if isinstance(x, torch.Tensor)}
        if len(devices) > 1:
            raise Error(f"{self._name}: the arguments must be on one device, not on {' and '.join(sorted(devices))}")
        operands = [x for x in arguments if isinstance(x, torch.Tensor)]
        dtype = functools.reduce(torch.promote_types, (x.dtype for x in operands))
        results = tuple(operands[0].new_empty(shape, dtype=dtype) for _ in self._overload._schema.returns)
        return results if len(results) > 1 else results[0]

    def _keep(self, ctx: Any, inputs: Sequence[Any], output: Any) -> None:
        known = dict(zip(self._names, self._unpack(inputs), strict=True), out=output)
        ctx.saved_names = [name for name in self._needs if isinstance(known[name], torch.Tensor)]
        ctx.save_for_backward(*(known[name] for name in ctx.saved_names))
        ctx.others = {name: known[name] for name in self._needs if name not in ctx.saved_names}
        ctx.is_complex = {name: x.is_complex() for name, x in known.items() if isinstance(x, torch.Tensor)}

    def _backward(self, ctx: Any, *grads: Any) -> tuple[Any, ...]:
        if self._gradients is None:
            raise Error(f"{self._name.removesuffix('_backward')}: second derivatives are not supported")
        makers = self._gradients(*grads, **dict(zip(ctx.saved_names, ctx.saved_tensors, strict=True)), **ctx.others)

        def gradient(name: str, wanted: Any) -> Any:
            if isinstance(wanted, list):
                return [None] * len(wanted)
            if not wanted:
                return None
            made = makers[name]()
            return made.real if made.is_complex() and not ctx.is_complex[name] else made

        return tuple(map(gradient, self._names, ctx.needs_input_grad))


def custom_op(signature: str, shape: Callable[..., Sequence[Any]]) -> Callable[[Callable[..., Any]], Op]:
    return lambda compute: Op(signature, shape, compute)

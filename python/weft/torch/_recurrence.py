"""Linear recurrences, as one scan forward and one the other way for the gradients."""

from typing import Any

import torch

import weft

from .._core import Error
from ._custom import custom_op, require_tensor
from ._table import precise


def _scan(a: Any, b: Any, axis: int, reverse: bool) -> Any:
    def then(first: Any, second: Any) -> Any:
        return first[0] * second[0], first[1] * second[0] + second[1]

    # Earlier data is the combiner's left operand, whichever way the scan runs.
    dtype = weft.result_type(a, b)
    return weft.scan((precise(a.astype(dtype)), precise(b.astype(dtype))), then, axis, reverse)[1]


def _is_start(x: Any, axis: int, reverse: bool) -> Any:
    return weft.iota(x.shape, axis) == (x.shape[axis] - 1 if reverse else 0)


def _previous(x: Any, axis: int, reverse: bool) -> Any:
    """What came one step before, and 0 at the start."""
    return weft.window(x, [(1 if reverse else -1) * (k == axis) for k in range(x.ndim)], x.shape)


def _shape_of_first(first: Any, *_: Any) -> Any:
    return first.shape


@custom_op("linear_recurrence(Tensor a, Tensor b, Tensor? initial, int axis, bool reverse) -> Tensor", _shape_of_first)
def _recurrence(a: Any, b: Any, initial: Any, axis: int, reverse: bool) -> Any:
    axis = int(axis)
    terms = b if initial is None else weft.where(_is_start(b, axis, reverse), a * initial + b, b)
    return _scan(a, terms, axis, reverse).astype(weft.result_type(a, terms))


@custom_op(
    "linear_recurrence_backward(Tensor grad, Tensor a, Tensor h, Tensor? initial, int axis, bool reverse)"
    " -> (Tensor, Tensor)",
    _shape_of_first,
)
def _backward(grad: Any, a: Any, h: Any, initial: Any, axis: int, reverse: bool) -> Any:
    axis = int(axis)
    of_b = _scan(_previous(a, axis, not reverse).conj(), grad, axis, not reverse)
    before = _previous(h, axis, reverse)
    if initial is not None:
        before = weft.where(_is_start(h, axis, reverse), initial, before)
    return (of_b * before.conj()).astype(h.dtype), of_b.astype(h.dtype)


@_recurrence.gradients
def _(grad: Any, a: Any, out: Any, initial: Any, axis: int, reverse: bool) -> Any:
    of_a, of_b = _backward(grad, a, out, initial, axis, reverse)
    start = (*[slice(None)] * axis, slice(-1, None) if reverse else slice(1))
    # The sum gives zeros if there is no step.
    return {
        "a": lambda: of_a,
        "b": lambda: of_b,
        "initial": lambda: (of_b[start] * a[start].conj_physical()).sum(axis, keepdim=True),
    }


def _broadcast(first: Any, second: Any) -> list[Any] | None:
    rank = max(len(first), len(second))
    pairs = list(zip(*([1] * (rank - len(shape)) + list(shape) for shape in (first, second)), strict=True))
    return [n if m == 1 else m for m, n in pairs] if all(m == 1 or n == 1 or m == n for m, n in pairs) else None


def linear_recurrence(
    a: torch.Tensor, b: torch.Tensor, dim: int = -1, *, initial: torch.Tensor | None = None, reverse: bool = False
) -> torch.Tensor:
    """Every `h[t] = a[t] * h[t - 1] + b[t]` along `dim`, or with `reverse`, `h[t] = a[t] * h[t + 1] + b[t]`.

    `a` and `b` broadcast together. `initial` is the state before the first step, by default 0, and broadcasts to the
    result's shape without `dim`.
    """
    for name, value in (("a", a), ("b", b), ("initial", b if initial is None else initial)):
        require_tensor("linear_recurrence", name, value)
    shape = _broadcast(a.shape, b.shape)
    if shape is None:
        raise Error(f"linear_recurrence: cannot broadcast a of {list(a.shape)} with b of {list(b.shape)}")
    if not isinstance(dim, int) or not -len(shape) <= dim < len(shape):
        raise Error(f"linear_recurrence: dim {dim} is not one of {len(shape)} axes")
    axis = dim % len(shape)
    if initial is not None:
        state = shape[:axis] + shape[axis + 1 :]
        if _broadcast(initial.shape, state) != state:
            raise Error(f"linear_recurrence: cannot broadcast initial of {list(initial.shape)} to a state of {state}")
        initial = initial.expand(state).unsqueeze(axis)
    return _recurrence(a.expand(shape), b.expand(shape), initial, axis, bool(reverse))

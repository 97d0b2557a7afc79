"""How a user's combiner, and the tuples that it takes, reach the C++ ops."""

from collections.abc import Callable
from typing import Any

from . import _core
from ._tensor import Tensor, to_handle

Function = Callable[..., Any]
Handles = list[_core.Tensor]


def optional(value: Any) -> _core.Tensor | None:
    return None if value is None else to_handle(value)


def binary(function: Function) -> Callable[..., _core.Tensor]:
    return lambda earlier, later: to_handle(function(Tensor(earlier), Tensor(later)))


class State:
    """Converts between the user's form of a state, one value or a tuple of them, and a list of handles."""

    def __init__(self, model: Any) -> None:
        self._model = model

    @staticmethod
    def flatten(state: Any) -> Handles:
        handles: Handles = []
        _core.map_tree(state, lambda leaf: handles.append(to_handle(leaf)))
        return handles

    def seed(self, state: Any) -> Handles | None:
        return None if state is None else self.flatten(state)

    def rebuild(self, handles: Handles) -> Any:
        members = iter(handles)
        return _core.map_tree(self._model, lambda _: Tensor(next(members)))

    def combiner(self, combine: Function) -> Callable[..., Handles]:
        return lambda earlier, later: self.flatten(combine(self.rebuild(earlier), self.rebuild(later)))

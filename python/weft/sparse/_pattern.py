"""Where a matrix's entries are, and what has been worked out from that."""

import weakref
from typing import Any, ClassVar, TypeVar

from .. import _core, _trace
from .._jit import op
from .._tensor import Tensor, to_handle

R = TypeVar("R", bound="Record")


class Record(_core.Record):
    """An object that `weft.jit` sees through, to the arrays in `_parts`."""

    _parts: tuple[Any, ...]

    def __init__(self, *parts: Any) -> None:
        super().__init__()
        self._parts = parts

    @classmethod
    def _of(cls: type[R], parts: tuple[Any, ...]) -> R:
        return cls(*parts)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), self._parts


class Pattern(Record):
    """Offsets and columns, which matrices with different values share. They must not be changed afterwards."""

    # The third part is an array with a row for each column and no elements, which makes the width a size like any
    # other. The fourth is the transposition, once it is known. The fifth is an empty tuple if the pattern is tidy and
    # otherwise None, which unlike a bool tells one traced program from another.
    _living: ClassVar["weakref.WeakValueDictionary[tuple[int, ...], Pattern]"] = weakref.WeakValueDictionary()

    def __init__(self, offsets: Any, columns: Any, span: Any, transposition: Any = None, tidy: Any = None) -> None:
        super().__init__(offsets, columns, span, transposition, tidy)
        self._rows: Any = None
        if _core.is_array(columns):
            self._living.setdefault((id(offsets), id(columns), id(span)), self)

    @classmethod
    def _of(cls, parts: tuple[Any, ...]) -> "Pattern":
        """A pattern that a function hands back unchanged is the same object, and keeps what it knows."""
        return cls._living.get((id(parts[0]), id(parts[1]), id(parts[2]))) or cls(*parts)

    @classmethod
    def from_handle(cls, handle: _core.Pattern) -> "Pattern":
        span = _core.unspecified([handle.width, _core.Size(0)], _core.DType.bool)
        return cls(Tensor(handle.offsets), Tensor(handle.columns), Tensor(span), None, () if handle.tidy else None)

    @property
    def handle(self) -> _core.Pattern:
        width = to_handle(self._parts[2]).shape()[0]
        return _core.Pattern(to_handle(self.offsets), to_handle(self.columns), width, self.tidy)

    @property
    def tidy(self) -> bool:
        """Whether the columns are known to rise in each row, with no repeat."""
        return self._parts[4] is not None

    @property
    def offsets(self) -> Any:
        return self._parts[0]

    @property
    def columns(self) -> Any:
        return self._parts[1]

    @property
    def shape(self) -> tuple[Any, Any]:
        return self.offsets.shape[0] - 1, self._parts[2].shape[0]

    @property
    def nnz(self) -> Any:
        return self.columns.shape[0]

    def _can_keep(self) -> bool:
        """An array that a traced function found in a closure outlives the trace."""
        return isinstance(self.columns, Tensor) or not _trace.is_tracing()

    @property
    def rows(self) -> Any:
        """Each entry's row."""
        if self._rows is not None:
            return self._rows
        rows = _rows(self)
        if self._can_keep():
            self._rows = rows
        return rows

    @property
    def has_transposition(self) -> bool:
        return self._parts[3] is not None

    def transpose_with_permutation(self) -> tuple["Pattern", Any]:
        """The transposed pattern, whose entry `k` is entry `permutation[k]` of this one.

        It is worked out once and kept, and then jitted functions that take this pattern use it too.
        """
        transposition: tuple[Pattern, Any] = self._parts[3] or _transpose(self)
        if self._can_keep():
            self._parts = (*self._parts[:3], transposition, self._parts[4])
        return transposition

    def __repr__(self) -> str:
        return f"weft.sparse.Pattern(shape={self.shape}, nnz={self.nnz})"


@op
def _rows(pattern: Pattern) -> Any:
    return Tensor(pattern.handle.rows())


@op
def _transpose(pattern: Pattern) -> Any:
    turned, permutation = _core.sparse_transpose_with_permutation(pattern.handle)
    return Pattern.from_handle(turned), Tensor(permutation)

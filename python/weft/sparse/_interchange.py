"""Making a matrix from arrays, from other libraries' matrices and from files."""

import os
from typing import Any

import numpy as np

from .. import _core, _trace
from .._dtypes import to_dtype
from .._jit import located_op
from .._tensor import Tensor, to_handle
from .._trace import refuse
from ._bounds import fetch
from ._matrix import Csr, shape_of
from ._pattern import Pattern


def _checked(offsets: Any, columns: Any, shape: Any) -> Pattern:
    height, width = shape_of(shape)
    given = _core.Pattern(to_handle(offsets), to_handle(columns), width, False)
    pattern = Pattern.from_handle(_core.sparse_validated(given))
    if not pattern.handle.offsets.shape()[0].is_equal(height.add(_core.Size(1))):
        raise refuse(f"csr: {shape[0]} rows need {shape[0] + 1} offsets, not {offsets.shape[0]}")
    return pattern


@located_op
def _validate(offsets: Any, columns: Any, shape: Any) -> Any:
    """Reads every index, and returns the pattern's third part and whether it is tidy."""
    pattern = _checked(offsets, columns, shape)
    return pattern._parts[2], Tensor(_core.sparse_is_tidy(pattern.handle)), pattern.offsets.sum()


def csr(offsets: Any, columns: Any, values: Any, shape: Any) -> Csr:
    """A matrix on these arrays, which are not copied. Offsets and columns are int32 or int64, and are checked."""
    offsets, columns, values = (
        part if isinstance(part, Tensor) or _core.is_array(part) else np.asarray(part, dtype)
        for part, dtype in ((offsets, np.int64), (columns, np.int64), (values, None))
    )
    if _trace.is_tracing():
        return Csr(_checked(offsets, columns, shape), None).with_values(values)
    span, tidy, _ = _validate(offsets, columns, tuple(shape))
    _core.synchronize()
    known = () if fetch(tidy) else None
    return Csr(Pattern(offsets, columns, span, None, known), None).with_values(values)


def asmatrix(matrix: Any) -> Csr:
    """A matrix from one of SciPy's, CuPy's or PyTorch's. If that is CSR, its arrays are not copied."""
    if isinstance(matrix, Csr):
        return matrix
    if hasattr(matrix, "tocsr"):
        matrix = matrix.tocsr()
        return csr(matrix.indptr, matrix.indices, matrix.data, matrix.shape)
    if hasattr(matrix, "to_sparse_csr"):
        matrix = matrix.to_sparse_csr()
        return csr(matrix.crow_indices(), matrix.col_indices(), matrix.values(), tuple(matrix.shape[:2]))
    raise refuse(f"expected a sparse matrix, not {type(matrix).__name__}; for a dense one, use from_dense")


def read_mtx(path: str | os.PathLike[str], dtype: Any = None, *, device: str | None = None) -> Csr:
    """Reads a Matrix Market file into NumPy arrays, or with a device into `weft.Array`s.

    A symmetric matrix comes back whole. Within a row, entries keep the file's order, repeats and zeros included.
    """
    offsets, columns, values, *shape = _core.read_matrix_market(path, None if dtype is None else to_dtype(dtype))
    parts = [part.numpy() if device is None else _core.copy_to(part, device) for part in (offsets, columns, values)]
    return csr(parts[0], parts[1], parts[2], shape)

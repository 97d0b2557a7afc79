"""Dtypes, and the spellings that are accepted for them."""

from typing import Any

import numpy as np

from . import _core
from ._core import DType, Error

_PYTHON_TYPES = {bool: "bool", int: "int64", float: "float64", complex: "complex128"}


def to_dtype(given: Any) -> DType:
    """Takes Weft's, NumPy's, PyTorch's or JAX's dtype, or its name."""
    if isinstance(given, DType):
        return given
    if isinstance(given, type):
        name = _PYTHON_TYPES.get(given, given.__name__)
    else:
        name = given.name if isinstance(given, np.dtype) else str(given).removeprefix("torch.")
    dtype = _core.parse_dtype(name)
    if dtype is None:
        raise Error(f"{given!r} is not one of Weft's dtypes: {', '.join(DType.__members__)}")
    return dtype


def promote_types(first: Any, second: Any) -> DType:
    """The dtype that tensors of these two dtypes give together."""
    a, b = to_dtype(first), to_dtype(second)
    dtype = _core.promote(a, b)
    if dtype is None:
        raise Error(f"{a.name} and {b.name} have no common dtype")
    return dtype


def category(dtype: DType) -> int:
    """Orders bool, integer, float and complex."""
    return {"b": 0, "i": 1, "u": 1, "f": 2, "c": 3}[_core.describe_dtype(dtype)[0]]

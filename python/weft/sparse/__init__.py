"""CSR matrices. They pass into and out of `weft.jit` as arrays do, and their ops fuse with dense ones."""

from ._interchange import asmatrix, csr, read_mtx
from ._matrix import (
    AddPlan,
    Csr,
    add,
    add_prepare,
    from_coo,
    from_dense,
    gather,
    matmul,
    product_pattern,
    sampled_matmul,
    sampled_sparse_matmul,
    scatter_add,
    to_dense_backward,
)
from ._pattern import Pattern

__all__ = [
    "AddPlan", "Csr", "Pattern", "add", "add_prepare", "asmatrix", "csr", "from_coo", "from_dense", "gather", "matmul",
    "product_pattern", "read_mtx", "sampled_matmul", "sampled_sparse_matmul", "scatter_add", "to_dense_backward",
]  # fmt: skip

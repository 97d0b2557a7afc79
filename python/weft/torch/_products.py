"""Matrix products."""

from typing import Any

import torch

import weft

from ._table import aten, translates


def product(a: Any, b: Any) -> Any:
    """With the accuracy that PyTorch's own setting asks for."""
    return weft.matmul(a, b, tf32=a.dtype.name == "float32" and torch.backends.cuda.matmul.fp32_precision == "tf32")


@translates(aten.mm.default, aten.bmm.default, aten.mv, aten.dot, takes="c")
def _product(_out: Any, a: Any, b: Any) -> Any:
    return product(a, b)


@translates(aten.addmm.default, aten.baddbmm.default, aten.addmv, takes="c")
def _product_and_sum(out: Any, start: Any, a: Any, b: Any, beta: Any, alpha: Any) -> Any:
    if not (out.is_floating_point() or out.is_complex()):
        alpha, beta = int(alpha), int(beta)
    scaled = product(a, b) * alpha
    # With beta 0, PyTorch ignores even a NaN in the start.
    return scaled if isinstance(beta, int | float) and beta == 0 else scaled + start * beta

"""Which of PyTorch's own decompositions reduce the other ops to those in the table."""

import functools
from typing import Any

from torch._decomp import core_aten_decompositions, get_decompositions

from ._table import TABLE, aten, overloads

#: Beside those of the core set.
_MORE = """_adaptive_avg_pool2d _batch_norm_no_update _batch_norm_with_update _batch_norm_with_update_functional
_native_batch_norm_legit _native_batch_norm_legit_functional _native_batch_norm_legit_no_training arange as_strided_copy
dist narrow_copy permute_copy tril_indices triu_indices unbind_copy view_copy batch_norm_backward elu glu
grid_sampler_2d hardtanh index_add index_copy leaky_relu linalg_vector_norm nan_to_num native_batch_norm
native_batch_norm_backward native_group_norm native_group_norm_backward native_layer_norm native_layer_norm_backward
upsample_nearest1d upsample_nearest2d upsample_nearest3d upsample_bilinear2d upsample_linear1d upsample_trilinear3d
upsample_bicubic2d _log_softmax"""


def _for_floats(decomposition: Any) -> Any:
    """It rounds otherwise than eager PyTorch does, which in integers is a wrong result."""

    def guarded(*args: Any, dtype: Any = None, **kwargs: Any) -> Any:
        return (
            decomposition(*args, dtype=dtype, **kwargs) if dtype is None or dtype.is_floating_point else NotImplemented
        )

    return guarded


@functools.cache
def decompositions() -> dict[Any, Any]:
    table = dict(core_aten_decompositions()) | get_decompositions([getattr(aten, name) for name in _MORE.split()])
    for overload in overloads(aten.linspace) + overloads(aten.logspace):
        table[overload] = _for_floats(table[overload])
    # Its second result would be the weights, where the op's own is their log-sum-exp.
    table.pop(aten._scaled_dot_product_flash_attention_for_cpu.default, None)
    return {op: function for op, function in table.items() if op not in TABLE}

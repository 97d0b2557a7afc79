"""Weft compiles tensor programs at run time, for NVIDIA GPUs and CPUs. Start with `weft.jit`."""

from typing import TYPE_CHECKING, Any

from . import _core, _elementwise
from . import sparse as sparse
from ._array import asarray as asarray
from ._core import Array as Array
from ._core import DType as DType
from ._core import Error as Error
from ._core import Report as Report
from ._core import cuda_device_count as cuda_device_count
from ._core import stats as stats
from ._core import synchronize as synchronize
from ._creation import *  # noqa: F403
from ._cuda import cuda_function as cuda_function
from ._dtypes import promote_types as promote_types
from ._elementwise import *  # noqa: F403
from ._folds import *  # noqa: F403
from ._grouping import *  # noqa: F403
from ._jit import Function as Function
from ._jit import jit as jit
from ._loaded import Plan as Plan
from ._loaded import load as load
from ._loaded import load_plan as load_plan
from ._loaded import parse as parse
from ._products import *  # noqa: F403
from ._tensor import Size as Size
from ._tensor import Tensor as Tensor
from ._views import *  # noqa: F403

__version__ = _core.version()
Error.__module__ = "weft"
newaxis = None

# The dtypes and the ops of fixed arity come from the C++ tables.
globals().update(DType.__members__, **_elementwise.TABLE)

if TYPE_CHECKING:

    def __getattr__(name: str) -> Any: ...

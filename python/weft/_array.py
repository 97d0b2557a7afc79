"""`weft.Array`: memory that Weft owns, for using a GPU with no other library."""

from typing import Any

import numpy as np

from . import _core, _trace
from ._core import Array
from ._dtypes import to_dtype
from ._elementwise import astype
from ._tensor import Tensor, to_handle


def asarray(data: Any, /, dtype: Any = None, *, device: str | None = None) -> Any:
    """Copies an array or nested lists into a `weft.Array` on `device` ("cpu", "cuda" or "cuda:N").

    Inside `jit`, makes a traced tensor of them.
    """
    if not _core.is_array(data) and not isinstance(data, Tensor):
        data = np.asarray(data)
    array = Tensor(to_handle(data)) if _trace.is_tracing() else _core.copy_to(data, device or "")
    return array if dtype is None else astype(array, dtype)


def _to_numpy(self: Array, dtype: Any = None, copy: bool | None = None) -> Any:
    return np.array(self.numpy(), dtype=dtype, copy=copy or None)


def _export(
    self: Array, *, stream: int | None = None, max_version: tuple[int, int] | None = None,
    dl_device: tuple[int, int] | None = None, copy: bool | None = None,
) -> Any:  # fmt: skip
    kind, ordinal = dl_device or _device(self)
    if copy or (kind, ordinal) != _device(self):
        if copy is False or kind not in (1, 2):
            raise BufferError(f"an array on {self.device} cannot be exported to DLPack's device {dl_device}")
        self = _core.copy_to(self, "cpu" if kind == 1 else f"cuda:{ordinal}")
    # Work on a Weft array is queued on the default stream, which DLPack calls 1; -1 asks for no waiting.
    if stream not in (None, 1, -1):
        _core.synchronize()
    return self.capsule(max_version is not None and max_version[0] >= 1)


def _device(self: Array) -> tuple[int, int]:
    return (1, 0) if self.device == "cpu" else (2, int(self.device.removeprefix("cuda:")))


for _name, _member in {
    "__array__": _to_numpy,
    "__dlpack__": _export,
    "__dlpack_device__": _device,
    "__repr__": lambda self: f"weft.Array({self.dtype_name}{list(self.shape)}, device={self.device!r})",
    "dtype": property(lambda self: to_dtype(self.dtype_name)),
    "ndim": property(lambda self: len(self.shape)),
}.items():
    setattr(Array, _name, _member)

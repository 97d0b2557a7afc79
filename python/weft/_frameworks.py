"""What differs between the array libraries. None is imported until one of its arrays is seen."""

import importlib
from typing import Any

import numpy as np

from . import _core

_CUDA = (2, 13)


def numpy_dtype(name: str) -> np.dtype[Any]:
    if name.startswith(("bfloat", "float8")):
        try:
            importlib.import_module("ml_dtypes")
        except ImportError:
            raise _core.Error(f"NumPy has no {name}; install ml_dtypes, or convert with astype") from None
    return np.dtype(name)


class Adapter:
    """Any library that speaks DLPack. Its results are `weft.Array`s."""

    writable = True

    def stream(self, array: Any) -> int:
        return 0

    def export(self, array: Any, stream: int) -> Any:
        # DLPack calls the default stream 1.
        options = {"stream": stream or 1} if array.__dlpack_device__()[0] in _CUDA else {}
        try:
            return array.__dlpack__(max_version=(1, 1), **options)
        except TypeError:
            return array.__dlpack__(**options)

    def empty(self, shape: tuple[int, ...], dtype: str, device: str) -> tuple[Any, int]:
        array = _core.empty(shape, dtype, device)
        return array, array.pointer

    def finish(self, result: Any) -> Any:
        # The library may reuse an input's memory as soon as the call returns, on a stream that Weft cannot see.
        _core.synchronize()
        return result

    def wrote(self, array: Any) -> None:
        _core.synchronize()


class Jax(Adapter):
    writable = False

    def finish(self, result: Any) -> Any:
        return importlib.import_module("jax.dlpack").from_dlpack(super().finish(result))


class StreamOrdered(Adapter):
    """A library whose allocator follows its current stream, so nothing needs to wait."""

    def finish(self, result: Any) -> Any:
        return result

    def wrote(self, array: Any) -> None:
        pass


class Cupy(StreamOrdered):
    def __init__(self) -> None:
        self.cupy = importlib.import_module("cupy")

    def stream(self, array: Any) -> int:
        return int(self.cupy.cuda.get_current_stream(array.device.id).ptr)

    def empty(self, shape: tuple[int, ...], dtype: str, device: str) -> tuple[Any, int]:
        with self.cupy.cuda.Device(int(device.removeprefix("cuda:"))):
            array = self.cupy.empty(shape, numpy_dtype(dtype))
        return array, array.data.ptr


class Torch(StreamOrdered):
    def __init__(self) -> None:
        self.torch = importlib.import_module("torch")
        self.is_neg, self.is_conj = self.torch.Tensor.is_neg, self.torch.Tensor.is_conj

    def allocator(self, device: str) -> Any:
        """The function that Inductor allocates with, which is five times as fast as `torch.empty`, if it exists."""
        return getattr(self.torch._C._dynamo.guards, f"_empty_strided_{device}", None)

    def stream(self, array: Any) -> int:
        return int(self.torch.cuda.current_stream(array.device).cuda_stream) if array.is_cuda else 0

    def plain(self, array: Any) -> Any:
        """The tensor with no gradient and no pending negation or conjugation."""
        if array.requires_grad and self.torch.is_grad_enabled():
            raise _core.Error(
                "an input requires a gradient, which weft.jit does not compute; detach it or use torch.no_grad()"
            )
        return array.detach().resolve_conj().resolve_neg()

    def export(self, array: Any, stream: int) -> Any:
        if array.is_conj() or array.is_neg():
            raise _core.Error(
                "call resolve_conj() and resolve_neg() on this tensor first, or use PyTorch 2.10 or newer"
            )
        return super().export(self.plain(array), stream)

    def empty(self, shape: tuple[int, ...], dtype: str, device: str) -> tuple[Any, int]:
        array = self.torch.empty(shape, dtype=getattr(self.torch, dtype), device=device)
        return array, array.data_ptr()

    def wrote(self, array: Any) -> None:
        # Autograd must notice if a tensor that it saved has been overwritten.
        self.torch.autograd.graph.increment_version(array)


_ADAPTERS: dict[str, type[Adapter]] = {"torch": Torch, "cupy": Cupy, "jax": Jax, "jaxlib": Jax}


def adapter_for(kind: type) -> Adapter | None:
    """None if objects of this type are not arrays."""
    if any(base.__name__ == "MaskedArray" for base in kind.__mro__):
        raise _core.Error("a masked array would lose its mask; pass its filled() data and its mask")
    if not hasattr(kind, "__dlpack__"):
        return None
    packages = (base.__module__.partition(".")[0] for base in kind.__mro__)
    return next((_ADAPTERS[name] for name in packages if name in _ADAPTERS), Adapter)()

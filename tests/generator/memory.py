"""Arrays with any strides and alignment on either device, and the poisoned memory around them."""

import ctypes
import mmap
from dataclasses import dataclass

import numpy as np

import weft

# All ones are a NaN in every float, so a stray read spoils a sum. No result is likely to equal the other poison.
AROUND_INPUTS, UNWRITTEN = 0xFF, 0xCB
MARGIN_BYTES = 256


@dataclass(frozen=True)
class Layout:
    """Strides for any shape. `order` lists axes from the outermost, and `steps` and `gaps` are by axis.

    A step of 0 broadcasts, and a gap follows an axis's last element. `offset` counts elements from an aligned address.
    """

    order: tuple = ()
    steps: tuple = ()
    gaps: tuple = ()
    offset: int = 0

    def strides(self, shape):
        steps, gaps = dict(enumerate(self.steps)), dict(enumerate(self.gaps))
        order = self.order if len(self.order) == len(shape) else range(len(shape))
        strides, pitch = [0] * len(shape), 1
        for axis in reversed(order):
            strides[axis] = pitch * steps.get(axis, 1)
            pitch *= max(shape[axis] * abs(steps.get(axis, 1)), 1) + gaps.get(axis, 0)
        return strides

    def imposed_on(self, array):
        """The values that an array with this layout can hold."""
        first = tuple(slice(None) if step else slice(1) for step in self.steps[: array.ndim])
        return np.broadcast_to(array[(*first, ...)], array.shape).copy()

    def __repr__(self):
        return f"Layout({', '.join(f'{name}={value}' for name, value in vars(self).items() if value)})"


def draw_layout(rng, rank, may_broadcast):
    if rng.random() < 0.45:
        return Layout()

    def sometimes(chance, choices, otherwise):
        return tuple(rng.choice(choices) if rng.random() < 0.5 else otherwise for _ in range(rank * chance))

    steps = [-1, -1, 2, 2, 3, -2, *[0, 0] * may_broadcast]
    return Layout(
        tuple(rng.sample(range(rank), rank)) if rng.random() < 0.5 else (),
        sometimes(rng.random() < 0.4 and rank <= 4, steps, 1),
        sometimes(rng.random() < 0.3 and rank <= 4, [1, 1, 3, 4, 8, 16], 0),
        rng.choice([1, 1, 2, 3, 4, 7, 8]) if rng.random() < 0.35 else 0,
    )


_protect = ctypes.CDLL(None).mprotect
_protect.argtypes = [ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int]


def _fenced(count):
    """Bytes that end at a page which cannot be read. No CPU code depends on their alignment."""
    end = -(-count // mmap.PAGESIZE) * mmap.PAGESIZE
    whole = np.frombuffer(mmap.mmap(-1, end + mmap.PAGESIZE), np.uint8)
    assert _protect(whole.ctypes.data + end, mmap.PAGESIZE, 0) == 0
    return whole[end - count : end]


class _Exported(ctypes.Structure):
    """DLPack's `DLManagedTensor`."""

    _fields_ = (
        ("data", ctypes.c_void_p),
        ("device", ctypes.c_int32 * 2),
        ("rank", ctypes.c_int32),
        ("dtype", ctypes.c_uint32),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("unused", ctypes.c_uint64 * 3),
    )


_CAPSULE_NAME = b"dltensor"
_new_capsule = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.c_char_p, ctypes.c_void_p)(
    ("PyCapsule_New", ctypes.pythonapi)
)
_open_capsule = ctypes.PYFUNCTYPE(ctypes.POINTER(_Exported), ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class Placed:
    """An array inside a larger block of memory. On a GPU it passes through DLPack, as a `weft.Array` has no views.

    One that is only read ends where its block does, so that reading on is a fault on a CPU and on the emulator.
    """

    def __init__(self, array, layout, device, written=False):
        self._dtype, self._shape, self._strides = array.dtype, array.shape, layout.strides(array.shape)
        reaches = [(size - 1) * stride for size, stride in zip(self._shape, self._strides, strict=True) if array.size]
        margin = MARGIN_BYTES * written
        self._start = margin + (layout.offset - sum(min(reach, 0) for reach in reaches)) * array.itemsize
        count = self._start + (sum(max(reach, 0) for reach in reaches) + 1) * array.itemsize + margin
        self._before = np.full(count, UNWRITTEN if written else AROUND_INPUTS, np.uint8)
        self._view(self._before)[...] = array
        if device == "cpu":
            self._block = _fenced(count)
            self._block[:] = self._before
        else:
            self._block = weft.asarray(self._before, device=device)
            model = weft.asarray(np.zeros((), array.dtype)).__dlpack__()
            self._dlpack_dtype = _open_capsule(model, _CAPSULE_NAME).contents.dtype

    def _view(self, block):
        strides = [stride * self._dtype.itemsize for stride in self._strides]
        return np.ndarray(self._shape, self._dtype, block, self._start, strides)

    @property
    def argument(self):
        return self._view(self._block) if isinstance(self._block, np.ndarray) else self

    def __array__(self, dtype=None, copy=None):
        return self._view(np.array(self._block))

    def is_untouched(self, but_for_elements=False):
        now = np.array(self._block)
        if but_for_elements:
            self._view(now)[...] = self._view(self._before)
        return np.array_equal(now, self._before)

    def __dlpack_device__(self):
        return self._block.__dlpack_device__()

    def __dlpack__(self, **_):
        sizes = ctypes.c_int64 * len(self._shape)
        self._exported = _Exported(
            self._block.pointer + self._start,
            self.__dlpack_device__(),
            len(self._shape),
            self._dlpack_dtype,
            sizes(*self._shape),
            sizes(*self._strides),
        )
        return _new_capsule(ctypes.addressof(self._exported), _CAPSULE_NAME, None)


def poison(like):
    return np.full(like.nbytes, UNWRITTEN, np.uint8).view(like.dtype).reshape(like.shape)

"""Random numbers inside a region: hashes of one seed, which PyTorch's generator gives afresh for each call."""

import math
import threading
from typing import Any

import torch

import weft

from ._table import aten, translates

_state = threading.local()
_GOLDEN_RATIO = 0x9E3779B97F4A7C15


class Draws:
    """Within it, each random op takes the next stretch of the sequence that starts at the seed."""

    def __init__(self, seed: Any) -> None:
        self._seed = seed
        self._used: Any = 0

    def __enter__(self) -> None:
        _state.draws = self

    def __exit__(self, *_: object) -> None:
        del _state.draws

    def bits(self, shape: list[Any]) -> Any:
        """64 for each element, by the SplitMix64 generator, whose state is a counter."""
        first, self._used = self._used, self._used + math.prod(shape)
        word = weft.arange(first, self._used).reshape(shape).astype("uint64") * _GOLDEN_RATIO + self._seed.astype(
            "uint64"
        )
        for shift, multiplier in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
            word = (word ^ word >> shift) * multiplier
        return word ^ word >> 31


@translates(aten.rand.default)
def _uniform(out: Any, shape: list[Any], *_: Any) -> Any:
    # No more bits than the dtype holds, so that rounding never gives 1.
    digits = 1 - round(math.log2(torch.finfo(out.dtype).eps))
    top = _state.draws.bits(shape) >> 64 - digits
    return (top if digits > 32 else top.astype("int32")).astype("float64" if digits > 32 else "float32") * 2.0**-digits


@translates(aten.randint.low)
def _between(_out: Any, low: Any, high: Any, shape: list[Any], *_: Any) -> Any:
    return (_state.draws.bits(shape) % weft.full((), high - low, "uint64")).astype("int64") + low


@translates(aten.native_dropout)
def _dropout(out: Any, x: Any, chance: Any, training: bool | None) -> Any:
    if training is False:
        return x, weft.ones(x.shape, "bool")
    kept = (_state.draws.bits(list(x.shape)) >> 40).astype("int32") >= chance * 2**24
    return weft.where(kept, x * weft.reciprocal(1.0 - chance), 0), kept

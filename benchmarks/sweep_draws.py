"""The shapes, dtypes and layouts that the sweep draws."""

import math
import random
from collections.abc import Sequence
from typing import Any

import torch
from harness import DEVICE

FLOATS = [torch.float16, torch.bfloat16, torch.float32, torch.float64]
INTEGERS = [torch.int8, torch.int32, torch.int64]
NUMBERS = [*FLOATS, *FLOATS, *INTEGERS, torch.complex64]
LAYOUTS = ["dense", "dense", "dense", "transposed", "sliced", "misaligned"]
SKEWS = {"even": 1, "skewed": 3, "very skewed": 12}


def _is_prime(number: int) -> bool:
    return all(number % factor for factor in range(2, math.isqrt(number) + 1))


class Draw(random.Random):
    """`elements` is about how many the operands are to have together. `notes` describe the case."""

    def __init__(self, name: str, smallest: float, largest: float) -> None:
        super().__init__(name)
        self.elements = self.between(smallest, largest)
        self.notes: list[str] = []

    def between(self, low: float, high: float) -> float:
        return math.exp(self.uniform(math.log(low), math.log(high)))

    def noted(self, options: Sequence[Any]) -> Any:
        chosen = self.choice(options)
        self.notes.append(str(chosen))
        return chosen

    def side(self, about: float) -> int:
        """Round in half of all draws, and otherwise odd or prime."""
        kind, size = self.choice(["power", "multiple", "odd", "prime"]), max(round(about), 2)
        if kind == "power" or (kind == "multiple" and size < 16):
            return int(2 ** round(math.log2(size)))
        if kind == "multiple":
            return size // 8 * 8
        size |= 1
        while kind == "prime" and not _is_prime(size):
            size += 2
        return size

    def shape(self, rank: int, elements: float, least: int = 2) -> list[int]:
        shares = [self.random() + 0.15 for _ in range(rank)]
        sides: list[int] = []
        for axis, share in enumerate(shares):
            sides.append(max(self.side((elements / math.prod(sides)) ** (share / sum(shares[axis:]))), least))
        self.shuffle(sides)
        return sides

    def tensor(self, shape: Sequence[int], dtype: Any, mean: float = 0.0, layouts: Sequence[str] = LAYOUTS) -> Any:
        layout = self.choice(layouts)
        if layout == "transposed" and len(shape) > 1:
            x = torch.empty(*shape[:-2], shape[-1], shape[-2], dtype=dtype, device=DEVICE).mT
        elif layout == "sliced" and len(shape) > 1:
            x = torch.empty(*shape[:-1], shape[-1] + 8, dtype=dtype, device=DEVICE)[..., :-8]
        elif layout == "misaligned":
            x = torch.empty(math.prod(shape) + 1, dtype=dtype, device=DEVICE)[1:].view(*shape)
        else:
            x, layout = torch.empty(*shape, dtype=dtype, device=DEVICE), "dense"
        self.notes.append(f"{str(dtype).removeprefix('torch.')}{list(shape)} {layout}".removesuffix(" dense"))
        return x.normal_(mean) if dtype.is_floating_point or dtype.is_complex else x.random_(-9, 10)

    def owners(self, entries: int, segments: int) -> Any:
        """The segment of each entry, in order."""
        power = SKEWS[self.noted(list(SKEWS))]
        return (torch.rand(entries, device=DEVICE, dtype=torch.float64) ** power * segments).long().sort().values

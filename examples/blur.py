"""Sharpens an image with a mirrored 3 x 3 blur. The nine windows and the arithmetic become one kernel."""

from typing import Any

import numpy as np

import weft


@weft.jit
def sharpen(image: Any, amount: float) -> Any:
    taps = [weft.window(image, (i, j), image.shape, boundary="mirror") for i in (-1, 0, 1) for j in (-1, 0, 1)]
    return weft.clamp(image + amount * (image - sum(taps) / 9), 0, 1)


device = "cuda" if weft.cuda_device_count() else "cpu"
image = weft.asarray(np.random.default_rng(0).random((480, 640), dtype=np.float32), device=device)
print(sharpen(image, 1.5), np.asarray(sharpen(image, 0.5))[0, :4])
print(sharpen.explain(image, 1.5), end="")

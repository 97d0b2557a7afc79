"""A graph attention layer with several heads, on random features: python graph_attention.py GRAPH.mtx"""

import sys
from typing import Any

import numpy as np

import weft


@weft.jit
def layer(graph: Any, features: Any, source: Any, target: Any) -> Any:
    """`features` is `[nodes, heads, width]`, and the two attention vectors are `[heads, width]`."""
    left, right = (features * source).sum(-1), (features * target).sum(-1)
    scores = weft.leaky_relu(left[graph.rows] + right[graph.columns], 0.2)
    return graph.with_values(scores).row_softmax() @ features


def main(path: str) -> None:
    device = "cuda" if weft.cuda_device_count() else "cpu"
    graph, random = weft.sparse.read_mtx(path, device=device), np.random.default_rng(0)
    shapes = [(graph.shape[1], 4, 16), (4, 16), (4, 16)]
    inputs = [weft.asarray(random.standard_normal(shape, np.float32), device=device) for shape in shapes]
    result = np.asarray(layer(graph, *inputs))
    print(f"{result.shape}, mean square {np.square(result).mean():.4f}")


if __name__ == "__main__":
    main(sys.argv[1])

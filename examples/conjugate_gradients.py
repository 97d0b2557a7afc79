"""Solves `A x = b` for a symmetric positive definite matrix: python conjugate_gradients.py MATRIX.mtx"""

import sys
from typing import Any

import numpy as np

import weft


@weft.jit
def start(a: Any, b: Any) -> Any:
    inverse_diagonal = 1 / a.with_values(weft.where(a.rows == a.columns, a.values, 0)).row_sum()
    return inverse_diagonal, weft.zeros_like(b), b.copy(), inverse_diagonal * b


@weft.jit
def step(a: Any, inverse_diagonal: Any, x: Any, residual: Any, direction: Any) -> Any:
    """One iteration with Jacobi's preconditioner, in place. Returns the residual's norm."""
    before, image = (residual * inverse_diagonal * residual).sum(), a @ direction
    length = before / (direction * image).sum()
    x += length * direction
    residual -= length * image
    direction[...] = inverse_diagonal * residual + (residual * inverse_diagonal * residual).sum() / before * direction
    return weft.sqrt((residual * residual).sum())


def main(path: str) -> None:
    device = "cuda" if weft.cuda_device_count() else "cpu"
    a = weft.sparse.read_mtx(path, weft.float64, device=device)
    b = a @ weft.ones(a.shape[1], weft.float64, device=device)
    state, enough = start(a, b), 1e-10 * np.linalg.norm(np.asarray(b))
    for count in range(1, 10 * a.shape[0]):
        if np.asarray(step(a, *state)) <= enough:
            print(f"{count} iterations; largest error {np.abs(np.asarray(state[1]) - 1).max():.1e}")
            return
    sys.exit("it did not converge; is the matrix symmetric and positive definite?")


if __name__ == "__main__":
    main(sys.argv[1])

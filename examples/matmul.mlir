// `relu(x @ w.T + bias)`. The transposition becomes a way of loading, and the rest runs on the product's tiles.
weft.program @matmul(%x: bf16[m, k], %w: bf16[n, k], %bias: bf16[n]) sizes(m = 200, k = 192, n = 264) {
  %columns = view %w : bf16[n, k] -> [k, n] (i, j) -> (j, i)
  %product = contract %x : bf16[m, k], %columns : bf16[k, n] -> f32
  %rows = view %bias : bf16[n] -> [m, n] (i, j) -> (j)
  %y = map [m, n] (%p = %product : f32, %b = %rows : bf16) -> bf16 {
    %zero = constant 0 : f32
    %s = add %p, %b : f32
    %r = maximum %s, %zero : f32
    yield %r : f32
  }
  return %y : bf16[m, n]
}

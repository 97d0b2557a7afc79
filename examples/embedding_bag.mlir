// Sums the table's rows for each bag of ids. The gathered rows are never stored.
weft.program @embedding_bag(%table: f32[v, d], %ids: i32[n] below v, %offsets: i32[m] offsets n)
    sizes(v = 1000, d = 64, n = 3000, m = 201) {
  %rows = gather %table : f32[v, d] -> [n, d] with (t = %ids : i32[n]) (i, j) -> (t, j)
  %bags = reduce [n, d] (%a, %b = %rows : f32 from 0) over (0) in %offsets : i32[m] commutative {
    %s = add %a, %b : f32
    yield %s : f32
  }
  return %bags : f32[m - 1, d]
}

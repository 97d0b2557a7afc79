// Looks up token embeddings and writes them into a cache, in place, from a run-time position on.
weft.program @cache_append(%cache: f16[length, d], %table: f16[vocabulary, d], %tokens: i32[n] below vocabulary, %position: i64 = 5)
    sizes(length = 128, d = 64, vocabulary = 1000, n = 16) {
  %ids = view %tokens : i32[n] -> [n, d] (i, j) -> (i)
  %rows = gather %table : f16[vocabulary, d] -> [n, d] with (t = %ids : i32[n, d]) (i, j) -> (t, j)
  %filled = update %cache : f16[length, d], %rows : f16[n, d] (i, j) -> (position + i, j) drop
  assign %cache = %filled : f16[length, d]
  return
}

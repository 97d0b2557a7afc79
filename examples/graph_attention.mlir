// A graph attention layer with h heads, whose three reductions merge into one pass.
// `--input graph.mtx` fills the offsets and the columns.
weft.program @graph_attention(%offsets: i32[n + 1] offsets nnz, %columns: i32[nnz] below n, %left: f32[n, h],
    %right: f32[n, h], %v: f32[n, h, d]) sizes(n = 300, nnz = 2000, h = 4, d = 16) {
  %rows, %positions = expand %offsets : i32[n + 1] -> [nnz]
  %from = gather %left : f32[n, h] -> [nnz, h] with (t = %rows : i64[nnz]) (e, k) -> (t, k)
  %to = gather %right : f32[n, h] -> [nnz, h] with (t = %columns : i32[nnz]) (e, k) -> (t, k)
  %scores = map [nnz, h] (%a = %from : f32, %b = %to : f32) -> f32 {
    %slope = constant 0.2 : f32
    %sum = add %a, %b : f32
    %leak = multiply %sum, %slope : f32
    %score = maximum %sum, %leak : f32
    yield %score : f32
  }

  %highest = reduce [nnz, h] (%a, %b = %scores : f32 from -inf) over (0) in %offsets : i32[n + 1] commutative {
    %c = maximum %a, %b : f32
    yield %c : f32
  }
  %shift = gather %highest : f32[n, h] -> [nnz, h] with (t = %rows : i64[nnz]) (e, k) -> (t, k)
  %weights = map [nnz, h] (%a = %scores : f32, %b = %shift : f32) -> f32 {
    %c = subtract %a, %b : f32
    %w = exp %c : f32
    yield %w : f32
  }

  %totals = reduce [nnz, h] (%a, %b = %weights : f32 from 0) over (0) in %offsets : i32[n + 1] commutative {
    %c = add %a, %b : f32
    yield %c : f32
  }
  %total = gather %totals : f32[n, h] -> [nnz, h] with (t = %rows : i64[nnz]) (e, k) -> (t, k)
  %shares = map [nnz, h] (%a = %weights : f32, %b = %total : f32) -> f32 { %c = divide %a, %b : f32  yield %c : f32 }

  %wide = view %shares : f32[nnz, h] -> [nnz, h, d] (e, k, j) -> (e, k)
  %features = gather %v : f32[n, h, d] -> [nnz, h, d] with (t = %columns : i32[nnz]) (e, k, j) -> (t, k, j)
  %terms = map [nnz, h, d] (%a = %wide : f32, %b = %features : f32) -> f32 { %c = multiply %a, %b : f32  yield %c : f32 }
  %out = reduce [nnz, h, d] (%a, %b = %terms : f32 from 0) over (0) in %offsets : i32[n + 1] commutative {
    %c = add %a, %b : f32
    yield %c : f32
  }
  return %out : f32[n, h, d]
}

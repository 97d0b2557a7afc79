// `A @ x + y` for a CSR matrix. `--input matrix.mtx` fills the first three arguments.
weft.program @spmv(%offsets: i32[m + 1] offsets nnz, %columns: i32[nnz] below n, %values: f32[nnz], %x: f32[n], %y: f32[m])
    sizes(m = 500, n = 400, nnz = 3000) {
  %picked = gather %x : f32[n] -> [nnz] with (t = %columns : i32[nnz]) (e) -> (t)
  %terms = map [nnz] (%a = %values : f32, %b = %picked : f32) -> f32 { %p = multiply %a, %b : f32  yield %p : f32 }
  %rows = reduce [nnz] (%a, %b = %terms : f32 from 0) over (0) in %offsets : i32[m + 1] commutative {
    %s = add %a, %b : f32
    yield %s : f32
  }
  %result = map [m] (%a = %rows : f32, %b = %y : f32) -> f32 { %s = add %a, %b : f32  yield %s : f32 }
  return %result : f32[m]
}

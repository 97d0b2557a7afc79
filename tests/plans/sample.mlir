// The program of the sample plans, which stand for the files that users have kept. It has a tensor map, arithmetic on the
// host, a fault, a count and a call of the C library. Each format's samples were made once, by
//
//   weft compile sample.mlir --size n=125..128 --target x86-64-v2 -o 1-x86-64-v2.plan
//   WEFT_EMBED_LLVM=1 weft compile sample.mlir --size n=125..128 --target sm_90 -o 1-sm_90.plan

weft.program @sample(%x: bf16[n, 64], %w: bf16[64, 64], %ids: i32[n] below n, %s: f32) {
  %product = contract %x : bf16[n, 64], %w : bf16[64, 64] -> f32
  %rows = gather %product : f32[n, 64] -> [n, 64] with (t = %ids : i32[n]) (i, j) -> (t, j)
  %y = map [n, 64] (%a = %rows : f32) -> f32 {
    %eight = constant 8.0 : f32
    %grown = exp %s : f32
    %scale = divide %grown, %eight : f32
    %angle = multiply %a, %scale : f32
    %sine = sin %angle : f32
    yield %sine : f32
  }
  %half = iota [] () -> (n + 1) floordiv 2
  count k = %half : i64[] upto n
  %first = view %ids : i32[n] -> [k] (i) -> (i) unchecked
  return %y : f32[n, 64], %first : i32[k], %half : i64[]
}

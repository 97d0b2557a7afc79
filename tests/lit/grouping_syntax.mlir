// RUN: weft-opt %s | weft-opt | FileCheck %s

// CHECK-LABEL: @folds(%x: f16[n, d], %o: i32[m] offsets n, %len: i64[n])
weft.program @folds(%x: f16[n, d], %o: i32[m] offsets n, %len: i64[n]) {
  // CHECK: reduce [n, d] (%{{.*}}, %{{.*}} = %x : f16 from -inf) over (0, 1) commutative {
  %all = reduce [n, d] (%a, %b = %x : f16 from -inf) over (0, 1) commutative { %c = maximum %a, %b : f32  yield %c : f32 }
  // CHECK: over (0) in %o : i32[m] {
  %each = reduce [n, d] (%a, %b = %x : f16 from 0) over (0) in %o : i32[m] { %c = add %a, %b : f32  yield %c : f32 }
  %some = reduce [n, d] (%a, %b = %x : f16 from 0) over (1) { yield %b : f32 }
  // CHECK: scan [n, d] (%{{.*}}, %{{.*}} = %x : f16) over (1) reverse {
  %run = scan [n, d] (%a, %b = %x : f16) over (1) reverse { yield %a : f32 }
  // CHECK: sort [n] (%len : i64, %{{.*}} : f16) over (0) descending below d + 1
  %keys, %moved = sort [n] (%len : i64, %some : f16) over (0) descending below d + 1
  // CHECK: expand %o : i32[m] -> [n]
  %segment, %position = expand %o : i32[m] -> [n]
  // CHECK: search %len : i64[n], %{{.*}}#0 : i64[n] between %segment : i64[n], %len : i64[n] right
  %at = search %len : i64[n], %keys : i64[n] between %segment : i64[n], %len : i64[n] right
  // CHECK: group %o : i32[m] in %len : i64[n] upto d{{$}}
  %counts = group %o : i32[m] in %len : i64[n] upto d
  // CHECK: group %o : i32[m] in %len : i64[n] upto 9 into %segment : i64[n] -> [d] (%{{.*}}, %{{.*}} = %o : i32[m]) {
  %distinct, %lasts = group %o : i32[m] in %len : i64[n] upto 9 into %segment : i64[n] -> [d] (%a, %b = %o : i32[m]) {
    yield %b : i32
  }
  // CHECK: return %{{.*}} : f16[m - 1, d]
  return %each : f16[m - 1, d]
}

// CHECK-LABEL: @writes
weft.program @writes(%v: f32[n, d], %ids: u8[n], %total: i64[], %ok: bool[]) {
  // CHECK: empty f32[9, d]
  %base = empty f32[9, d]
  // CHECK: with (t0 = %ids : u8[n]) (i, j) -> (t0, j) drop unique{{$}}
  %last = scatter %base : f32[9, d], %v : f32[n, d] with (t = %ids : u8[n]) (i, j) -> (t, j) drop unique
  // CHECK: (i, j) -> (t0, j) (%{{.*}}, %{{.*}}) {
  %sums = scatter %last : f32[9, d], %v : f32[n, d] with (t = %ids : u8[n]) (i, j) -> (t, j) (%a, %b) {
    %c = add %a, %b : f32
    yield %c : f32
  }
  // CHECK: check %total : i64[], %ok : bool[] "say \22why\22"
  %sure = check %total : i64[], %ok : bool[] "say \"why\""
  // CHECK: count k = %{{.*}} : i64[] upto 9
  count k = %sure : i64[] upto 9
  %start = view %sums : f32[9, d] -> [k, d] (i, j) -> (i, j)
  return %start : f32[k, d], %sure : i64[]
}

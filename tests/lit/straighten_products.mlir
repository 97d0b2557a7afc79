// RUN: weft-opt %s --weft-straighten-products | FileCheck %s

// CHECK-LABEL: @flattened
// CHECK: %[[W:.*]] = view %w : f32[k, n] -> [b, k, n] (i, j, k) -> (j, k)
// CHECK: %[[Y:.*]] = contract %x : f32[b, s, k], %[[W]]
// CHECK: return %[[Y]]
weft.program @flattened(%x: f32[b, s, k], %w: f32[k, n]) {
  %rows = view %x : f32[b, s, k] -> [b * s, k] (i, j) -> (i floordiv s, i mod s, j) unchecked
  %y = contract %rows : f32[b * s, k], %w : f32[k, n] -> f32
  %split = view %y : f32[b * s, n] -> [b, s, n] (i, j, l) -> (i * s + j, l) unchecked
  return %split : f32[b, s, n]
}

// CHECK-LABEL: @interleaved
// CHECK: contract %x : f32[b * s, k]
weft.program @interleaved(%like: f32[b, s], %x: f32[b * s, k], %w: f32[k, n]) {
  %y = contract %x : f32[b * s, k], %w : f32[k, n] -> f32
  %split = view %y : f32[b * s, n] -> [b, s, n] (i, j, l) -> (j * b + i, l) unchecked
  return %split : f32[b, s, n]
}

// CHECK-LABEL: @heads
// CHECK: update {{.*}} : f32[s, 4, 8], {{.*}} : f32[4, s, 8] (i, j, k) -> (j, i, k)
weft.program @heads(%p: f32[4, s, s], %v: f32[4, s, 8], %w: f32[32, n]) {
  %each = contract %p : f32[4, s, s], %v : f32[4, s, 8] -> f32
  %joined = view %each : f32[4, s, 8] -> [s, 32] (i, j) -> (j floordiv 8, i, j mod 8) unchecked
  %y = contract %joined : f32[s, 32], %w : f32[32, n] -> f32
  return %y : f32[s, n]
}

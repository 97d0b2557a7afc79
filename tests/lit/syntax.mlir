// Printing and parsing again changes nothing.
// RUN: weft-opt %s | weft-opt | FileCheck %s

// CHECK-LABEL: weft.program @everything(%x: f32[n, 2 * m + 1], %ids: u8[k] below n, %at: i64 = -3, %z: c64 = (1.0, -0.0),
// CHECK-SAME: sizes(k = 2, m = 3) requires(n >= 2, at <> 0, k mod 2 == 0)
weft.program @everything(%x: f32[n, m + 1 + m], %ids: u8[k] below n, %at: i64 = -3, %z: c64 = (1, -0.0), %w: f32[m])
    sizes(m = 3, k = 2) requires(n > 1, at <> 0, k mod 2 == 0) {
  // CHECK: view %x : f32[n, 2 * m + 1] -> [n floordiv 2, m] (i, j) -> (at + 2 * i, max(j - 1, 0)) constant(-inf)
  %v = view %x : f32[n, 2 * m + 1] -> [n floordiv 2, m] (a, b) -> (a * 2 + at, max(0, b - 1)) constant(-inf)
  // CHECK: gather %w : f32[m] -> [k] with (t0 = %ids : u8[k]) (i) -> (i + t0) edge
  %g = gather %w : f32[m] -> [k] with (row = %ids : u8[k]) (p) -> (row + p) edge
  // CHECK: update %w : f32[m], %{{.*}} : f32[k] (i) -> (m - i - 1) if i >= 1 drop
  %u = update %w : f32[m], %g : f32[k] (i) -> (m - 1 - i) if i > 0 drop
  // An axis never takes the name of a size.
  // CHECK: iota [1, 1, k] (i, j, k_) -> k * k_
  %i = iota [1, 1, k] (a, b, c) -> c * k
  // CHECK: map [] () -> bf16, f64, u64
  %c:3 = map [] () -> bf16, f64, u64 {
    // CHECK: constant 0.1 : f32
    %a = constant 0.1 : f32
    // CHECK: constant bits(0xfff8000000000001) : f64
    %b = constant bits(0xFFF8000000000001) : f64
    // CHECK: constant 18446744073709551615 : u64
    %d = constant 0xffffffffffffffff : u64
    // CHECK: constant 1.0e-45 : f32
    %e = constant 1.0e-45 : f32
    yield %a : f32, %b : f64, %d : u64
  }
  // CHECK: assign %w = %{{.*}} : f32[m]
  assign %w = %u : f32[m]
  // CHECK: return %{{.*}} : f32[n floordiv 2, m] as v, %{{.*}}#1 : f64[] as "a name"
  return %v : f32[n floordiv 2, m], %c#1 : f64[] as "a name"
}

// RUN: weft-opt %s --weft-resolve-indices | FileCheck %s

// CHECK-LABEL: @inside
// CHECK: view %x : f32[n] -> [m] (i) -> (i + 1) unchecked
weft.program @inside(%x: f32[n], %y: f32[m]) sizes(n = 10, m = 9) {
  %at = iota [m] (i) -> i + 1
  %r = gather %x : f32[n] -> [m] with (t = %at : i64[m]) (i) -> (t)
  return %r : f32[m]
}

// CHECK-LABEL: @outside
// CHECK: gather
weft.program @outside(%x: f32[n], %y: f32[m]) sizes(n = 10, m = 10) {
  %at = iota [m] (i) -> i + 1
  %r = gather %x : f32[n] -> [m] with (t = %at : i64[m]) (i) -> (t)
  return %r : f32[m]
}

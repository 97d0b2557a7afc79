// RUN: weft-opt %s --weft-plan-contracts | weft-opt | FileCheck %s
// RUN: weft-opt %s --weft-plan-contracts --weft-fuse 2>/dev/null | FileCheck %s --check-prefix FUSED

// CHECK-LABEL: @matrices
// CHECK: contract %a : f32[m, k], %b : f32[k, n] -> f32 tf32
weft.program @matrices(%a: f32[m, k], %b: f32[k, n]) sizes(m = 100, k = 100, n = 100) {
  %c = contract %a : f32[m, k], %b : f32[k, n] -> f32 tf32
  return %c : f32[m, n]
}

// CHECK-LABEL: @vector
// CHECK-NOT: contract
// CHECK: reduce [m, 1, k]
weft.program @vector(%a: f32[m, k], %b: f32[k, 1]) sizes(m = 100, k = 100) {
  %c = contract %a : f32[m, k], %b : f32[k, 1] -> f32
  return %c : f32[m, 1]
}

// FUSED-LABEL: @narrow_chain
// FUSED: kernel
// FUSED-NOT: kernel
// FUSED: contract
// FUSED-NOT: kernel
// FUSED: contract
weft.program @narrow_chain(%a: bf16[m, k], %b: bf16[k, n], %c: bf16[n, k]) sizes(m = 500, k = 64, n = 500) {
  %s = contract %a : bf16[m, k], %b : bf16[k, n] -> bf16
  %t = map [m, n] (%x = %s : bf16) -> bf16 { %y = tanh %x : f32  yield %y : f32 }
  %r = contract %t : bf16[m, n], %c : bf16[n, k] -> bf16
  return %r : bf16[m, k]
}

// FUSED-LABEL: @wide_chain
// FUSED: contract
// FUSED: kernel
// FUSED: contract
weft.program @wide_chain(%a: bf16[m, k], %b: bf16[k, n], %c: bf16[n, k]) sizes(m = 500, k = 512, n = 500) {
  %s = contract %a : bf16[m, k], %b : bf16[k, n] -> bf16
  %t = map [m, n] (%x = %s : bf16) -> bf16 { %y = tanh %x : f32  yield %y : f32 }
  %r = contract %t : bf16[m, n], %c : bf16[n, k] -> bf16
  return %r : bf16[m, k]
}

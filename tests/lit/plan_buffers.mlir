// RUN: weft-opt %s --weft-plan-buffers 2>/dev/null | FileCheck %s

// CHECK-LABEL: @direct
// CHECK-NEXT: kernel @direct_0 -> f32[n] in argument 0, f32[n] in result 0
weft.program @direct(%x: f32[n]) {
  %p = map [n] (%a = %x : f32) -> f32 { %0 = exp %a : f32  yield %0 : f32 }
  %q = map [n] (%a = %x : f32) -> f32 { %0 = log %a : f32  yield %0 : f32 }
  assign %x = %p : f32[n]
  return %q : f32[n]
}

// The old contents are read at other positions, so they cannot be overwritten as the kernel goes.
// CHECK-LABEL: @transposed
// CHECK-NEXT: kernel @transposed_0 -> f32[n, n] in scratch 0
// CHECK: kernel @transposed_0_copy0 -> f32[n, n] in argument 0
weft.program @transposed(%x: f32[n, n]) {
  %t = view %x : f32[n, n] -> [n, n] (i, j) -> (j, i)
  assign %x = %t : f32[n, n]
  return
}

// CHECK-LABEL: @reused
// CHECK: -> f32[n - 1] in scratch 0
// CHECK: -> f32[n] in argument 0
// CHECK: -> f32[n - 1] in scratch 0
// CHECK: -> f32[n] in argument 0
weft.program @reused(%x: f32[n]) {
  %a = view %x : f32[n] -> [n - 1] (i) -> (i)
  %y = update %x : f32[n], %a : f32[n - 1] (i) -> (i + 1)
  %b = view %y : f32[n] -> [n - 1] (i) -> (i)
  %z = update %y : f32[n], %b : f32[n - 1] (i) -> (i + 1)
  assign %x = %z : f32[n]
  return
}

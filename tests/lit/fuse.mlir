// RUN: weft-opt %s --weft-fuse 2>%t | FileCheck %s
// RUN: FileCheck %s --check-prefix=WHY < %t

// CHECK-LABEL: @siblings
// CHECK-NEXT: kernel @siblings_0 -> f32[n], f32[n]
// CHECK-NOT: kernel
weft.program @siblings(%x: f32[n]) {
  %flipped = view %x : f32[n] -> [n] (i) -> (n - 1 - i)
  %p = map [n] (%a = %flipped : f32) -> f32 { %0 = exp %a : f32  yield %0 : f32 }
  %q = map [n] (%a = %p : f32) -> f32 { %0 = log %a : f32  yield %0 : f32 }
  return %p : f32[n], %q : f32[n]
}

// Costly work on a small tensor is not repeated for every row of a large one.
// CHECK-LABEL: @broadcast
// CHECK-NEXT: kernel @broadcast_0 -> f32[m]
// CHECK: kernel @broadcast_1 -> f32[n, m]
// WHY: not fused: map: recomputing it for every reader would cost more than storing it
weft.program @broadcast(%x: f32[n, m], %w: f32[m]) sizes(n = 4096, m = 4096) {
  %costly = map [m] (%a = %w : f32) -> f32 {
    %0 = sin %a : f32
    %1 = exp %0 : f32
    %2 = tanh %1 : f32
    yield %2 : f32
  }
  %rows = view %costly : f32[m] -> [n, m] (i, j) -> (j)
  return %rows : f32[n, m]
}

// CHECK-LABEL: @shift_in_place
// CHECK-NEXT: kernel @shift_in_place_0 -> f32[n - 1]
// CHECK: kernel @shift_in_place_1 -> f32[n]
// WHY: not fused: view: it reads a tensor that is updated in place
weft.program @shift_in_place(%x: f32[n]) {
  %head = view %x : f32[n] -> [n - 1] (i) -> (i)
  %y = update %x : f32[n], %head : f32[n - 1] (i) -> (i + 1)
  assign %x = %y : f32[n]
  return
}

// Reading just the element that is then written is safe.
// CHECK-LABEL: @scale_in_place
// CHECK-NEXT: kernel @scale_in_place_0 -> f32[n]
// CHECK-NOT: kernel
weft.program @scale_in_place(%x: f32[n]) {
  %tail = view %x : f32[n] -> [n - 1] (i) -> (i + 1)
  %squared = map [n - 1] (%a = %tail : f32) -> f32 { %0 = multiply %a, %a : f32  yield %0 : f32 }
  %y = update %x : f32[n], %squared : f32[n - 1] (i) -> (i + 1)
  assign %x = %y : f32[n]
  return
}

// A reduction joins the kernel that reads it along the same rows.
// CHECK-LABEL: @centre
// CHECK-NEXT: kernel @centre_0 -> f32[n, m]
// CHECK-NOT: kernel
weft.program @centre(%x: f32[n, m]) {
  %top = reduce [n, m] (%a, %b = %x : f32 from -inf) over (1) { %0 = maximum %a, %b : f32  yield %0 : f32 }
  %rows = view %top : f32[n] -> [n, m] (i, j) -> (i) unchecked
  %y = map [n, m] (%a = %x : f32, %b = %rows : f32) -> f32 { %0 = subtract %a, %b : f32  yield %0 : f32 }
  return %y : f32[n, m]
}

// CHECK-LABEL: @two_scans
// CHECK-NEXT: kernel @two_scans_0
// CHECK: kernel @two_scans_1
// WHY: not fused: scan: its consumer's kernel does not run along the same rows
weft.program @two_scans(%x: f32[n]) {
  %once = scan [n] (%a, %b = %x : f32) over (0) { %0 = add %a, %b : f32  yield %0 : f32 }
  %twice = scan [n] (%a, %b = %once : f32) over (0) { %0 = add %a, %b : f32  yield %0 : f32 }
  return %twice : f32[n]
}

// A count is stored before any kernel that uses it, even one of its own shape.
// CHECK-LABEL: @counted
// CHECK-NEXT: kernel @counted_0 -> i64[]
// CHECK: count k
// CHECK: kernel @counted_1 -> i64[]
weft.program @counted(%x: i64[]) {
  %total = map [] (%a = %x : i64) -> i64 { %0 = abs %a : i64  yield %0 : i64 }
  count k = %total : i64[] upto 9
  %same = iota [] () -> k
  return %same : i64[]
}

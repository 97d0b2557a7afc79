// RUN: not weft-opt %s --weft-specialise --split-input-file 2>%t | FileCheck %s
// RUN: FileCheck %s --check-prefix=NOTES < %t

// CHECK-LABEL: @inside(%x: f32[n], %empty: f32[0])
// CHECK: (i) -> (i + 2) unchecked
// NOTES: guard: n >= 6
weft.program @inside(%x: f32[n], %empty: f32[e]) sizes(n = 9, e = 0) {
  %y = view %x : f32[n] -> [4] (i) -> (i + 2)
  return %y : f32[4]
}

// -----
// The host cannot know these indices, so the kernel must check them.
// CHECK-LABEL: @must_not_fire
// CHECK: (i) -> (t0){{$}}
weft.program @must_not_fire(%x: f32[n], %ids: i32[k]) {
  %y = gather %x : f32[n] -> [k] with (t = %ids : i32[k]) (i) -> (t)
  return %y : f32[k]
}

// -----
// NOTES: view: indices 2 to 5 are out of range for an axis of 5 elements
weft.program @outside(%x: f32[n]) sizes(n = 5) {
  %y = view %x : f32[n] -> [4] (i) -> (i + 2)
  return %y : f32[4]
}

// -----
// NOTES: update: two elements may be written to the same place
weft.program @colliding(%x: f32[99], %v: f32[4, 4]) {
  %y = update %x : f32[99], %v : f32[4, 4] (i, j) -> (3 * i + j)
  return %y : f32[99]
}

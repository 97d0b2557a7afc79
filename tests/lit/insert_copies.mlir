// RUN: weft-opt %s --weft-insert-copies | FileCheck %s

// CHECK-LABEL: @argument_is_not_ours
// CHECK: %[[COPY:.*]] = map [n] (%{{.*}} = %x : f32)
// CHECK: update %[[COPY]]
weft.program @argument_is_not_ours(%x: f32[n], %v: f32[]) {
  %y = update %x : f32[n], %v : f32[] () -> (0)
  return %y : f32[n]
}

// CHECK-LABEL: @returned_twice
// CHECK: %[[I:.*]] = iota
// CHECK: %[[COPY:.*]] = map [n] (%{{.*}} = %[[I]] : i64)
// CHECK: return %[[I]] : i64[n] as a, %[[COPY]] : i64[n] as b
weft.program @returned_twice(%x: f32[n]) {
  %i = iota [n] (i) -> i
  return %i : i64[n] as a, %i : i64[n] as b
}

// CHECK-LABEL: @must_not_fire
// CHECK-NOT: map
weft.program @must_not_fire(%x: f32[n], %v: f32[]) {
  %y = update %x : f32[n], %v : f32[] () -> (0)
  %z = update %y : f32[n], %v : f32[] () -> (1)
  assign %x = %z : f32[n]
  return
}

// RUN: weft-opt %s --weft-sort-scatters | FileCheck %s

// CHECK-LABEL: @floats
// CHECK: sort [n] ({{.*}}) over (0) below m + 1
// CHECK: reduce
// CHECK: scatter {{.*}} unique
weft.program @floats(%x: f32[m], %v: f32[n], %ids: i32[n]) {
  %y = scatter %x : f32[m], %v : f32[n] with (t = %ids : i32[n]) (i) -> (t) (%a, %b) { %c = add %a, %b : f32  yield %c : f32 }
  return %y : f32[m]
}

// CHECK-LABEL: @last_wins
// CHECK: sort
// CHECK-NOT: reduce
weft.program @last_wins(%x: i32[m], %v: i32[n], %ids: i32[n]) {
  %y = scatter %x : i32[m], %v : i32[n] with (t = %ids : i32[n]) (i) -> (t)
  return %y : i32[m]
}

// CHECK-LABEL: @needs_no_order
// CHECK-NOT: sort
weft.program @needs_no_order(%x: i32[m], %v: i32[n], %ids: i32[n]) {
  %y = scatter %x : i32[m], %v : i32[n] with (t = %ids : i32[n]) (i) -> (t) (%a, %b) { %c = add %b, %a : i32  yield %c : i32 }
  %z = scatter %y : i32[m], %v : i32[n] with (t = %ids : i32[n]) (i) -> (t) unique
  return %z : i32[m]
}

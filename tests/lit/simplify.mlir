// RUN: weft-opt %s --weft-simplify | FileCheck %s

// CHECK-LABEL: @folds
// CHECK: %[[HOST:.*]] = subtract %{{.*}}, %beta
// CHECK: map [n] (%[[A:.*]] = %x : f32) -> f32
// CHECK-NEXT: %[[QUARTER:.*]] = constant 0.25
// CHECK-NEXT: %[[Q:.*]] = multiply %[[A]], %[[QUARTER]]
// CHECK-NEXT: %[[R:.*]] = multiply %[[Q]], %[[HOST]]
// CHECK-NEXT: yield %[[R]]
weft.program @folds(%x: f32[n], %unused: f32[n], %beta: f32) {
  %same = view %x : f32[n] -> [n] (i) -> (i) mirror
  %y = map [n] (%a = %same : f32, %b = %unused : f32) -> f32 {
    %one = constant 1 : f32
    %two = add %one, %one : f32
    %four = multiply %two, %two : f32
    %0 = multiply %one, %a : f32
    %1 = divide %0, %four : f32
    %rest = subtract %one, %beta : f32
    %2 = multiply %1, %rest : f32
    yield %2 : f32
  }
  return %y : f32[n]
}

// CHECK-LABEL: @repeats
// CHECK-COUNT-1: exp
// CHECK-NOT: exp
weft.program @repeats(%x: f32[n]) {
  %p = map [n] (%a = %x : f32) -> f32 { %0 = exp %a : f32  yield %0 : f32 }
  %q = map [n] (%a = %x : f32) -> f32 { %0 = exp %a : f32  yield %0 : f32 }
  return %p : f32[n], %q : f32[n]
}

// Each of these would change a bit of some result.
// CHECK-LABEL: @must_not_fire
// CHECK: add
// CHECK: divide
// CHECK: cast %{{.*}} : f32 -> bf16
// CHECK: constant -0.0
weft.program @must_not_fire(%x: f32[n]) {
  %y = map [n] (%a = %x : f32) -> f32 {
    %zero = constant 0 : f32
    %three = constant 3 : f32
    %0 = add %a, %zero : f32
    %1 = divide %0, %three : f32
    %2 = cast %1 : f32 -> bf16
    %3 = cast %2 : bf16 -> f32
    %negative = constant -0.0 : f32
    %4 = multiply %3, %negative : f32
    yield %4 : f32
  }
  return %y : f32[n]
}

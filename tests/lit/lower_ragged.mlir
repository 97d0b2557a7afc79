// RUN: weft-opt %s --weft-lower-ragged | FileCheck %s

// CHECK-LABEL: @many_entries
// CHECK: check {{.*}} "reduce: offsets must start at 0
// CHECK: reduce [m - 1, 256] {{.*}} upto
// CHECK: reduce [{{.*}}, 128] {{.*}} upto
// CHECK: scan
weft.program @many_entries(%x: f32[n], %o: i32[m]) sizes(n = 257) {
  %y = reduce [n] (%a, %b = %x : f32 from 0) over (0) in %o : i32[m] { %c = add %a, %b : f32  yield %c : f32 }
  return %y : f32[m - 1]
}

// No segment can then pass its second cut.
// CHECK-LABEL: @few_entries
// CHECK: reduce [m - 1, 256] {{.*}} upto
// CHECK-NOT: scan
weft.program @few_entries(%x: f32[n], %o: i32[m]) sizes(n = 256) {
  %y = reduce [n] (%a, %b = %x : f32 from 0) over (0) in %o : i32[m] { %c = add %a, %b : f32  yield %c : f32 }
  return %y : f32[m - 1]
}

// CHECK-LABEL: @entries
// CHECK: search
// CHECK: search {{.*}} between
weft.program @entries(%o: i32[m], %n: i64) {
  %segment, %position = expand %o : i32[m] -> [n]
  return %segment : i64[n]
}

// CHECK-LABEL: @dense
// CHECK-NEXT: reduce [n]
weft.program @dense(%x: f32[n]) {
  %y = reduce [n] (%a, %b = %x : f32 from 0) over (0) { %c = add %a, %b : f32  yield %c : f32 }
  return %y : f32[]
}

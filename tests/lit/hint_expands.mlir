// RUN: weft-opt %s --weft-hint-expands | weft-opt | FileCheck %s
// RUN: weft-opt %s --weft-hint-expands --weft-fuse 2>/dev/null | FileCheck %s --check-prefix FUSED

// CHECK-LABEL: @entries
// CHECK: check {{.*}} "expand: offsets must start at 0
// CHECK: %[[HINTS:.*]] = search
// CHECK: expand %o : i32[m] -> [n] near %[[HINTS]] : i64[n floordiv 32 + 2]
// FUSED-LABEL: @entries
// FUSED: expand {{.*}} near
weft.program @entries(%o: i32[m], %n: i64) {
  %segment, %position = expand %o : i32[m] -> [n]
  return %segment : i64[n]
}

// A kernel that runs along the segments knows each entry's.
// FUSED-LABEL: @own_entries
// FUSED-NOT: search
// FUSED: expand %o : i32[m] -> [n]{{$}}
// FUSED-NEXT: reduce
weft.program @own_entries(%o: i32[m], %n: i64) {
  %segment, %position = expand %o : i32[m] -> [n]
  %y = reduce [n] (%a, %b = %position : i64 from 0) over (0) in %o : i32[m] { %c = add %a, %b : i64  yield %c : i64 }
  return %y : i64[m - 1]
}

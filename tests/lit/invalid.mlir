// RUN: weft-opt %s --split-input-file --verify-diagnostics

weft.program @f(%x: f32[n]) {
  // expected-error @+1 {{view gives 2 coordinates for f32[n]}}
  %0 = view %x : f32[n] -> [n] (i) -> (i, i)
  return
}

// -----
weft.program @f(%x: f32[n]) {
  // expected-error @+1 {{uses the size k, which is not a dimension of an argument, an i64 argument or an earlier count}}
  %0 = view %x : f32[n] -> [n] (i) -> (i + k)
  return
}

// -----
weft.program @f(%x: f16[n]) {
  %0 = map [n] (%a = %x : f16) -> f16 {
    %h = cast %a : f32 -> f16
    // expected-error @+1 {{add is not defined on f16; compute in f32}}
    %b = add %h, %h : f16
    yield %a : f32
  }
  return
}

// -----
weft.program @f(%x: f32[n]) {
  %0 = map [n] (%a = %x : f32) -> i32 {
    // expected-error @+1 {{yield gives f32 where i32 is expected}}
    yield %a : f32
  }
  return
}

// -----
weft.program @f(%x: f32[n], %t: f32[n]) {
  // expected-error @+1 {{gather needs integer indices, not f32}}
  %0 = gather %x : f32[n] -> [n] with (t = %t : f32[n]) (i) -> (t)
  return
}

// -----
weft.program @f(%x: f32[n], %t: i32[m]) {
  // expected-error @+1 {{has an index of shape [m], but it must be [n] or its leading axes}}
  %0 = gather %x : f32[n] -> [n] with (t = %t : i32[m]) (i) -> (t)
  return
}

// -----
weft.program @f(%x: f32[n], %y: f64[n]) {
  // expected-error @+1 {{update writes f64 into f32}}
  %0 = update %x : f32[n], %y : f64[n] (i) -> (i)
  return
}

// -----
weft.program @f(%x: f32[n]) {
  %0 = view %x : f32[n] -> [n] (i) -> (i)
  // expected-error @+1 {{assign can only write to an argument of the program}}
  assign %0 = %x : f32[n]
  return
}

// -----
// expected-error @+1 {{must end with a return}}
weft.program @f(%x: f32[n]) {
}

// -----
// expected-error @+1 {{rank 9 is above the limit of 8}}
weft.program @f(%x: f32[1, 1, 1, 1, 1, 1, 1, 1, 1]) { return }

// -----
// expected-error @+1 {{this is not a value of u8}}
weft.program @f(%a: u8 = 256) { return }

// -----
// expected-error @+1 {{expected a dtype, one of bool i8}}
weft.program @f(%x: tensor<4xf32>) { return }

// -----
weft.program @f(%x: f32[n]) {
  // expected-error @+1 {{reduce needs axes in rising order}}
  %0 = reduce [n] (%a, %b = %x : f32 from 0) over (1) { yield %a : f32 }
  return
}

// -----
weft.program @f(%x: f32[n]) {
  // expected-error @+1 {{reduce needs integer offsets with one axis}}
  %0 = reduce [n] (%a, %b = %x : f32 from 0) over (0) in %x : f32[n] { yield %a : f32 }
  return
}

// -----
weft.program @f(%x: c64[n]) {
  // expected-error @+1 {{sort needs real keys, not c64}}
  %0 = sort [n] (%x : c64) over (0)
  return
}

// -----
weft.program @f(%x: f32[n], %k: i32[n]) {
  // expected-error @+1 {{search needs one real dtype, not f32 and i32}}
  %0 = search %x : f32[n], %k : i32[n]
  return
}

// -----
weft.program @f(%x: f32[n], %v: f32[n, 2], %ids: i32[n]) {
  // expected-error @+1 {{scatter mixes an index with an axis that the indices lack}}
  %0 = scatter %x : f32[n], %v : f32[n, 2] with (t = %ids : i32[n]) (i, j) -> (t + j)
  return
}

// -----
weft.program @f(%x: f32[n], %c: i64[]) {
  // expected-error @+1 {{count names n, which is already a size}}
  count n = %c : i64[] upto 4
  return
}

// -----
weft.program @f(%c: i64[]) {
  count k = %c : i64[] upto 4
  %0 = iota [k] (i) -> i
  // expected-error @+1 {{so it must give that count's i64[] too}}
  return %0 : i64[k]
}

// -----
weft.program @f(%a: f32[m, k], %b: f32[l, n]) {
  // expected-error @+1 {{needs [..., m, k] and [..., k, n] of one dtype, not f32[m, k] and f32[l, n]}}
  %0 = contract %a : f32[m, k], %b : f32[l, n] -> f32
  return
}

// -----
weft.program @f(%a: f32[n, n]) {
  // expected-error @+1 {{cannot give i32 from f32}}
  %0 = contract %a : f32[n, n], %a : f32[n, n] -> i32
  return
}

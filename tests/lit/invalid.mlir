// RUN: weft-opt %s --split-input-file --verify-diagnostics

weft.program @f(%x: f32[n]) {
  // expected-error @+1 {{view gives 2 coordinates for f32[n]}}
  %0 = view %x : f32[n] -> [n] (i) -> (i, i)
  return
}

// -----
weft.program @f(%x: f32[n]) {
  // expected-error @+1 {{uses the size k, which is neither a dimension of an argument nor an i64 argument}}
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
  // expected-error @+1 {{has an index of shape [m], but it must be [] or [n]}}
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

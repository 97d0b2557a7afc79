// A residual connection and a layer norm in one kernel. The variance is taken about the mean, so it does not cancel.
weft.program @layer_norm(%x: bf16[n, m], %skip: bf16[n, m], %weight: bf16[m], %eps: f32 = 1.0e-5) sizes(n = 256, m = 1024) {
  %length = size m
  %count = cast %length : i64 -> f32
  %h = map [n, m] (%a = %x : bf16, %b = %skip : bf16) -> f32 {
    %r = add %a, %b : f32
    yield %r : f32
  }
  %sum = reduce [n, m] (%a, %b = %h : f32 from 0) over (1) commutative {
    %r = add %a, %b : f32
    yield %r : f32
  }
  %sums = view %sum : f32[n] -> [n, m] (i, j) -> (i)
  %centred, %squared = map [n, m] (%v = %h : f32, %s = %sums : f32) -> f32, f32 {
    %mean = divide %s, %count : f32
    %d = subtract %v, %mean : f32
    %q = multiply %d, %d : f32
    yield %d : f32, %q : f32
  }
  %spread = reduce [n, m] (%a, %b = %squared : f32 from 0) over (1) commutative {
    %r = add %a, %b : f32
    yield %r : f32
  }
  %spreads = view %spread : f32[n] -> [n, m] (i, j) -> (i)
  %weights = view %weight : bf16[m] -> [n, m] (i, j) -> (j)
  %y = map [n, m] (%d = %centred : f32, %s = %spreads : f32, %w = %weights : bf16) -> bf16 {
    %variance = divide %s, %count : f32
    %padded = add %variance, %eps : f32
    %scale = rsqrt %padded : f32
    %unit = multiply %d, %scale : f32
    %r = multiply %unit, %w : f32
    yield %r : f32
  }
  return %y : bf16[n, m]
}

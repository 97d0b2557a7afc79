// Causal attention, typed out. It becomes one kernel that stores no score and skips the tiles above the diagonal.
weft.program @attention(%q: bf16[h, n, d], %k: bf16[h, n, d], %v: bf16[h, n, d], %scale: f32 = 0.125)
    sizes(h = 2, n = 200, d = 64) {
  %keys = view %k : bf16[h, n, d] -> [h, d, n] (b, i, j) -> (b, j, i)
  %products = contract %q : bf16[h, n, d], %keys : bf16[h, d, n] -> f32
  %ahead = iota [h, n, n] (b, i, j) -> j - i
  %scores = map [h, n, n] (%p = %products : f32, %a = %ahead : i64) -> f32 {
    %zero = constant 0 : i64
    %lowest = constant -inf : f32
    %hidden = greater %a, %zero : i64
    %scaled = multiply %p, %scale : f32
    %s = where %hidden, %lowest, %scaled : f32
    yield %s : f32
  }
  %highest = reduce [h, n, n] (%a, %b = %scores : f32 from -inf) over (2) commutative {
    %r = maximum %a, %b : f32
    yield %r : f32
  }
  %shift = view %highest : f32[h, n] -> [h, n, n] (b, i, j) -> (b, i)
  %terms = map [h, n, n] (%s = %scores : f32, %m = %shift : f32) -> f32 {
    %difference = subtract %s, %m : f32
    %e = exp %difference : f32
    yield %e : f32
  }
  %total = reduce [h, n, n] (%a, %b = %terms : f32 from 0) over (2) commutative {
    %r = add %a, %b : f32
    yield %r : f32
  }
  %divisor = view %total : f32[h, n] -> [h, n, n] (b, i, j) -> (b, i)
  %weights = map [h, n, n] (%e = %terms : f32, %t = %divisor : f32) -> bf16 {
    %w = divide %e, %t : f32
    yield %w : f32
  }
  %out = contract %weights : bf16[h, n, n], %v : bf16[h, n, d] -> bf16
  return %out : bf16[h, n, d]
}

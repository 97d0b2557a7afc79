// Bias, GELU (the tanh form) and a residual connection, in one pass over memory.
weft.program @gelu(%x: bf16[n, m], %bias: bf16[m], %skip: bf16[n, m]) sizes(n = 256, m = 1024) {
  %rows = view %bias : bf16[m] -> [n, m] (i, j) -> (j)
  %h = map [n, m] (%a = %x : bf16, %b = %rows : bf16) -> bf16 {
    %sum = add %a, %b : f32
    yield %sum : f32
  }
  %g = map [n, m] (%v = %h : bf16) -> bf16 {
    %c0 = constant 0.7978846 : f32
    %c1 = constant 0.03567741 : f32
    %half = constant 0.5 : f32
    %square = multiply %v, %v : f32
    %inner = fma %square, %c1, %c0 : f32
    %u = multiply %v, %inner : f32
    %t = tanh %u : f32
    %w = fma %t, %half, %half : f32
    %r = multiply %v, %w : f32
    yield %r : f32
  }
  %y = map [n, m] (%a = %g : bf16, %b = %skip : bf16) -> bf16 {
    %sum = add %a, %b : f32
    yield %sum : f32
  }
  return %y : bf16[n, m]
}

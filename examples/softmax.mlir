// A softmax of each row, typed out. It becomes one kernel that reads a row once where the row fits on the chip.
weft.program @softmax(%x: f32[n, m]) sizes(n = 256, m = 1000) {
  %highest = reduce [n, m] (%a, %b = %x : f32 from -inf) over (1) commutative {
    %r = maximum %a, %b : f32
    yield %r : f32
  }
  %shift = view %highest : f32[n] -> [n, m] (i, j) -> (i)
  %weights = map [n, m] (%v = %x : f32, %h = %shift : f32) -> f32 {
    %d = subtract %v, %h : f32
    %e = exp %d : f32
    yield %e : f32
  }
  %total = reduce [n, m] (%a, %b = %weights : f32 from 0) over (1) commutative {
    %r = add %a, %b : f32
    yield %r : f32
  }
  %divisor = view %total : f32[n] -> [n, m] (i, j) -> (i)
  %y = map [n, m] (%w = %weights : f32, %t = %divisor : f32) -> f32 {
    %r = divide %w, %t : f32
    yield %r : f32
  }
  return %y : f32[n, m]
}

// One explicit step of the heat equation with mirrored edges. The rate is a run-time scalar.
weft.program @laplacian(%u: f32[h, w], %rate: f32 = 0.2) sizes(h = 480, w = 640) {
  %up = view %u : f32[h, w] -> [h, w] (i, j) -> (i - 1, j) mirror
  %down = view %u : f32[h, w] -> [h, w] (i, j) -> (i + 1, j) mirror
  %left = view %u : f32[h, w] -> [h, w] (i, j) -> (i, j - 1) mirror
  %right = view %u : f32[h, w] -> [h, w] (i, j) -> (i, j + 1) mirror
  %next = map [h, w] (%c = %u : f32, %n = %up : f32, %s = %down : f32, %l = %left : f32, %r = %right : f32) -> f32 {
    %minus4 = constant -4 : f32
    %vertical = add %n, %s : f32
    %horizontal = add %l, %r : f32
    %around = add %vertical, %horizontal : f32
    %curvature = fma %c, %minus4, %around : f32
    %stepped = fma %rate, %curvature, %c : f32
    yield %stepped : f32
  }
  return %next : f32[h, w]
}

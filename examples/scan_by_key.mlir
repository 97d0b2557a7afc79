// Running sums that start afresh whenever the key changes. The state carries a flag for "a run starts in here".
weft.program @scan_by_key(%keys: i32[n] below 2, %values: f32[n]) sizes(n = 100000) {
  %previous = view %keys : i32[n] -> [n] (i) -> (i - 1) constant(0)
  %heads = map [n] (%p = %previous : i32, %k = %keys : i32) -> bool {
    %r = not_equal %p, %k : i32
    yield %r : bool
  }
  %sums, %started = scan [n] (%a, %b = %values : f32, %f, %g = %heads : bool) over (0) {
    %both = add %a, %b : f32
    %sum = where %g, %b, %both : f32
    %either = bitwise_or %f, %g : bool
    yield %sum : f32, %either : bool
  }
  return %sums : f32[n]
}

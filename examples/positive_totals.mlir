// Keeps the positive values, and gives their running sum. How many there are stays on the device.
weft.program @positive_totals(%x: i32[n]) sizes(n = 5000) requires(n >= 1) {
  %keep = map [n] (%a = %x : i32) -> i32 {
    %zero = constant 0 : i32
    %positive = greater %a, %zero : i32
    %one = cast %positive : bool -> i32
    yield %one : i32
  }
  %upto = scan [n] (%a, %b = %keep : i32) over (0) { %s = add %a, %b : i32  yield %s : i32 }

  %wide = map [n] (%a = %upto : i32) -> i64 { %w = cast %a : i32 -> i64  yield %w : i64 }
  %none = empty i64[]
  %kept = scatter %none : i64[], %wide : i64[n] (i) -> () if i >= n - 1 unique
  count k = %kept : i64[] upto n

  %room = empty i32[n]
  %packed = scatter %room : i32[n], %x : i32[n] with (t = %upto : i32[n], m = %keep : i32[n]) (i) -> (t - 1)
      if m >= 1 unchecked unique
  %positives = view %packed : i32[n] -> [k] (i) -> (i)
  %totals = scan [k] (%a, %b = %positives : i32) over (0) { %s = add %a, %b : i32  yield %s : i32 }
  return %totals : i32[k], %kept : i64[]
}

#include "codegen/cuda/look_back.h"

#include "codegen/cuda/fold_schedule.h"

#include <numeric>

namespace weft::codegen::cuda {
namespace {

using Shuffle = GpuKernel::Shuffle;

/// Where each level starts among the totals that one row posts; the last entry is their number.
Shape levelStarts(const Size& steps, int levels) {
  Shape starts{0};
  for (std::int64_t span = 1; std::ssize(starts) <= levels; span *= lookBackRadix)
    starts.push_back(starts.back() + floorDiv(steps, span));
  return starts;
}

} // namespace

Size Board::words(const Size& rows, int stateWords) const {
  return rows * levelStarts(steps, levels).back() * stateWords + 1;
}

/// Each word of a total is posted together with a mark, in one 8-byte store, so no fence is needed.
State Board::lookBack(GpuKernel& k, Indices indices, const Size& row, const Size& step, const Size& lane,
                      const Combine& combine, const State& total) const {
  constexpr std::uint64_t mark = std::uint64_t{1} << 32;
  int words = static_cast<int>(toWords(total).size());
  Shape starts = levelStarts(steps, levels);
  auto entry = [&](int level, const Size& number) {
    Size slot = row * starts.back() + starts[level] + number;
    return llvm::map_to_vector(llvm::seq(words),
                               [&](int word) { return indices.address(buffer, DType::U64, slot * words + word + 1); });
  };
  auto post = [&](int level, std::int64_t span, const State& state) {
    auto targets = entry(level, floorDiv(step, span));
    k.when(indices.holds({-lane, -mod(step + 1, span)}), [&] {
      for (auto [word, target] : llvm::zip(toWords(state), targets))
        k.storeRelaxed(word.to(DType::U64) | mark, target);
    });
  };
  post(0, 1, total);

  struct Level {
    Val before;
    llvm::SmallVector<mlir::Value> sources;
    Vals seen;
  };
  auto poll = [&](const Level& level) {
    return llvm::map_to_vector<4>(level.sources, [&](mlir::Value source) { return k.loadRelaxed(DType::U64, source); });
  };
  std::vector<Level> pending;
  for (std::int64_t span = 1; std::ssize(pending) < levels; span *= lookBackRadix) {
    Size own = floorDiv(step, span), digit = mod(own, lookBackRadix);
    Level level{indices(digit), entry(static_cast<int>(pending.size()), own - digit + lane), {}};
    level.seen = k.choose(
        indices(lane) < level.before, [&] { return poll(level); }, [&] { return Vals(words, k.constant(mark)); });
    pending.push_back(level);
  }

  Prefix prefix{k.constant(false), total};
  std::int64_t span = 1;
  for (auto [number, level] : llvm::enumerate(pending)) {
    auto missing = [&](const Vals& seen) {
      return std::accumulate(seen.begin() + 1, seen.end(), seen[0], [](Val a, Val b) { return a & b; }) < mark;
    };
    Vals seen = k.repeatWhile(level.seen, missing, [&](const Vals&) { return poll(level); });
    State totals = fromWords(llvm::map_to_vector(seen, [](Val v) { return v.to(DType::U32); }), total);
    State scanned = scanLanes(combine, totals, indices(lane), warpSize, [&](const State& state, int distance) {
      return k.shuffle(Shuffle::Below, state, k.constant(distance));
    });
    prefix = join(combine, {level.before > 0, k.shuffle(Shuffle::Lane, scanned, level.before - 1)}, prefix);
    span *= lookBackRadix;
    if (std::cmp_less(number + 1, levels))
      post(static_cast<int>(number) + 1, span, combine(prefix.state, total));
  }
  return prefix.state;
}

} // namespace weft::codegen::cuda

#include "codegen/cuda/look_back.h"

#include "codegen/cuda/fold_schedule.h"

#include <algorithm>
#include <bit>

namespace weft::codegen::cuda {
namespace {

using Shuffle = GpuKernel::Shuffle;

constexpr int radixBits = std::countr_zero<unsigned>(lookBackRadix);
/// Each word of a total is posted together with this, in one 8-byte store, so no fence is needed.
constexpr std::uint64_t mark = std::uint64_t{1} << 32;

/// Where each level starts among the entries of one row; the last size is their number.
Shape levelStarts(const Size& steps, int levels) {
  Shape starts{0};
  for (std::int64_t span = 1; std::ssize(starts) <= levels; span *= lookBackRadix)
    starts.push_back(starts.back() + floorDiv(steps, span));
  return starts;
}

} // namespace

// The first word counts the tickets.
Size Board::words(const Size& rows, const Size& steps, int levels, int stateWords) {
  return rows * levelStarts(steps, levels).back() * stateWords + 1;
}

Board::Board(GpuKernel& kernel, const FoldSchedule& schedule, int buffer, Size steps)
    : k_(kernel), schedule_(schedule), buffer_(buffer), steps_(std::move(steps)) {}

Val Board::takeTicket() {
  mlir::Value ticket = k_.buffer(k_.addLocal(4));
  k_.when(equal(k_.threadIndex(), 0),
          [&] { k_.store(k_.atomic(ScalarOp::Add, k_.word(1), k_.buffer(buffer_)), ticket); });
  k_.barrier();
  return k_.load(DType::U32, ticket);
}

/// From the latest entries to the earliest: the step's own group, the recent groups, and then a duty for each level.
Board::Duty Board::dutyOf(Val number, Val step) const {
  int recent = schedule_.recentGroups, last = lookBackRadix - 1;
  Val level = maximum(number - recent, 0), shift = level * radixBits;
  Val lagging = step - minimum(number, recent) * lookBackRadix, own = maximum(lagging, 0) >> shift;
  Val whole = (number > 0) & equal(level, 0) & (lagging >= 0), count = select(whole, lookBackRadix, own & last);
  Val startsGroup = (own > 0) & equal(own & last, 0) & equal(own << shift, lagging) & (level > 0);
  return {level, (own & ~last) - startsGroup.to(step.dtype()) * lookBackRadix,
          select(startsGroup, lookBackRadix, count), count > 0,
          startsGroup | (whole & equal(number, 1) & equal(step & last, 0))};
}

Prefix Board::lookBack(Indices indices, const Size& row, Val step, const Combine& combine, const State& total) {
  int width = schedule_.width, duties = schedule_.recentGroups + schedule_.lookBackLevels,
      words = static_cast<int>(wordCount(total));
  DType dtype = indices.dtype();
  Val thread = k_.threadIndex().to(dtype), lane = thread & (warpSize - 1), warp = thread >> radixBits,
      column = warp & (width - 1);
  Shape starts = levelStarts(steps_, schedule_.lookBackLevels);
  Vals firsts = llvm::map_to_vector<4>(starts, [&](const Size& start) { return indices(start); });
  Val rowStart = (indices(row) * width + column) * firsts.back();
  auto entry = [&](Val level, Val number) {
    Val start = firsts[0];
    for (int other = 1; other < schedule_.lookBackLevels; ++other)
      start = select(equal(level, other), firsts[other], start);
    return llvm::map_to_vector(llvm::seq(words), [&](int word) {
      return k_.advance(k_.buffer(buffer_), DType::U64, (rowStart + start + number) * words + (word + 1));
    });
  };
  auto post = [&](Val condition, Val level, Val number, const State& state) {
    k_.when(condition & equal(lane, 0), [&] {
      for (auto [word, target] : llvm::zip(toWords(state), entry(level, number)))
        k_.storeRelaxed(word.to(DType::U64) | mark, target);
    });
  };
  post(warp < width, indices(0), step, width > 1 ? k_.shuffle(Shuffle::Lane, total, column) : total);

  // What each duty finds for each column, with a last word that says whether it counts.
  int findings = k_.addLocal(4L * duties * width * (words + 1));
  auto finding = [&](Val duty, Val ofColumn, int word) {
    return k_.advance(k_.buffer(findings), DType::U32, (duty * width + ofColumn) * (words + 1) + word);
  };
  k_.loop(warp / width, indices(duties), schedule_.maxWarps / width, [&](Val number) {
    Duty duty = dutyOf(number, step);
    auto sources = entry(duty.level, duty.first + lane);
    auto poll = [&](const Vals&) {
      return llvm::map_to_vector<4>(sources, [&](mlir::Value source) { return k_.loadRelaxed(DType::U64, source); });
    };
    auto missing = [&](const Vals& seen) {
      return *std::ranges::fold_left_first(seen, [](Val a, Val b) { return a & b; }) < mark;
    };
    Vals seen = k_.repeatWhile(Vals(words, select(lane < duty.count, k_.constant(0UL), mark)), missing, poll);
    State scanned = scanLanes(
        combine, fromWords(llvm::map_to_vector(seen, [](Val v) { return v.to(DType::U32); }), total), lane, warpSize,
        [&](const State& state, int distance) { return k_.shuffle(Shuffle::Below, state, k_.constant(distance)); });
    State found = k_.shuffle(Shuffle::Lane, scanned, duty.count - 1);
    post(duty.posts, duty.level + 1, duty.first >> radixBits, found);
    found.push_back(duty.counts);
    k_.when(equal(lane, 0), [&] {
      for (auto [word, value] : llvm::enumerate(toWords(found)))
        k_.store(value, finding(number, column, static_cast<int>(word)));
    });
  });
  k_.barrier();

  Prefix prefix{k_.constant(false), total};
  for (int duty = 0; duty < duties; ++duty) {
    auto found = llvm::map_to_vector(llvm::seq(words + 1), [&](int word) {
      return k_.load(DType::U32, finding(indices(duty), lane & (width - 1), word));
    });
    prefix = join(combine, {found.back().to(DType::Bool), fromWords(found, total)}, prefix);
  }
  return prefix;
}

} // namespace weft::codegen::cuda

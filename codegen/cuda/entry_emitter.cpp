// A warp takes its part entry by entry, in whole aligned vectors, wherever the segments end. For each stretch of them
// it first marks each segment's last entry, its *tail*, in a table on the chip. A step is then a scan that starts
// afresh after each tail. So no load waits for an offset, and no lane idles, however the lengths are spread.

#include "codegen/cuda/entry_emitter.h"

#include "codegen/cuda/gpu_memory.h"
#include "codegen/segment_part.h"

#include <fmt/format.h>

namespace weft::codegen::cuda {
namespace {

using Kind = Node::Kind;
using From = Team::From;

/// The table holds 0, or the tail's segment counted from this far before the part's first.
constexpr int firstMark = 2;

class EntryEmitter {
public:
  EntryEmitter(GpuKernel& kernel, RowWalker& walker)
      : gpu_(kernel), w_(walker), k_(w_.k), team_(w_.team), schedule_(w_.schedule), part_(walker),
        vector_(schedule_.vector), table_(k_.addLocal(2L * schedule_.tableEntries * schedule_.teams)),
        ofEntry_(entryNodes(w_.space)) {
    for (int fold : w_.graph.find(Kind::Fold))
      identities_[fold] = w_.constantState(w_.combinerOf(fold).identity);
    identity_ = flatten(identities_);
  }

  void run() {
    part_.ifPresent([&] {
      lane_ = w_.indices(team_.lane);
      base_ = k_.advance(k_.buffer(table_), DType::U16, w_.indices(team_.inBlock * schedule_.tableEntries));
      part_.prefetchOffsets();
      Vals initial = identity_;
      llvm::append_values(initial, part_.begin & -vector_, part_.first);
      k_.repeatWhile(
          initial, [&](const Vals& now) { return now.back() <= part_.last; },
          [&](const Vals& now) {
            origin_ = now.end()[-2];
            Val next = markTails(now.back()), end = origin_ + schedule_.tableEntries;
            Vals carried = takeStretch({now.begin(), now.end() - 2}, minimum(end, part_.end));
            llvm::append_values(carried, end, next);
            return carried;
          });
    });
  }

private:
  mlir::Value markOf(Val entry) { return k_.advance(base_, DType::U16, entry - origin_); }

  /// Takes the segments that end in the stretch, from this one on, and returns the next. It finishes those that have no
  /// entry in the part.
  Val markTails(Val from) {
    constexpr int cleared = 8;
    team_.barrier();
    for (int offset = 0; offset < schedule_.tableEntries; offset += warpSize * cleared)
      k_.store(k_.word(0).splat(cleared / 2), markOf(origin_ + Indices(w_.indices)(part_.member() * cleared + offset)));
    team_.barrier();
    auto mark = [&](Val tail, Val segment) {
      k_.store((segment - part_.first + firstMark).to(DType::U16), markOf(tail));
    };
    // What lies before the part in its first vector ends a segment that nobody finishes.
    k_.when(part_.begin > origin_, [&] { mark(part_.begin - 1, part_.first - 1); });
    Val next = k_.repeatWhile(
        {from, k_.constant(true)}, [&](const Vals& now) { return now[1] & (now[0] <= part_.last); },
        [&](const Vals& now) {
          Val segment = now[0] + lane_;
          auto [first, end] = part_.take(segment);
          Val ends = (segment <= part_.last) & (end <= origin_ + schedule_.tableEntries);
          k_.when(ends & (first < end) & (end > origin_), [&] { mark(end - 1, segment); });
          part_.finish(segment, identities_, ends & equal(first, end));
          Val passed = (countBits(team_.vote(ends).all) / schedule_.width).to(segment.dtype());
          return Vals{now[0] + passed, equal(passed, schedule_.lanes)};
        })[0];
    team_.barrier();
    return next;
  }

  State takeStretch(const State& open, Val end) {
    return k_.accumulate(select(part_.begin < part_.end, origin_, end), end, schedule_.step().constant(), open,
                         [&](Val first, const Vals& now) { return step(first, now); });
  }

  State combine(const State& earlier, const State& later) {
    Part::States both = unflatten(earlier, identities_);
    for (const auto& [fold, state] : unflatten(later, identities_))
      both[fold] = w_.combineOf(fold)(both[fold], state);
    return flatten(both);
  }

  /// Where one of this thread's points lies in the step.
  template <class Number> auto offsetOf(Number point) {
    return lane_ * vector_ + (point / vector_ * (schedule_.lanes * vector_) + point % vector_);
  }

  /// The inputs at all points. Those past the part repeat its last vector, or its last entry if the vector is not
  /// whole.
  Vals inputs(Val start) {
    const Size& entries = w_.space.extents().back();
    auto load = [&](int unit) {
      Indices indices = w_.indices;
      Tile tile = w_.tileAt(0, false);
      auto position = tile.positions.begin();
      for (int point = 0; point < w_.points(); point += unit) {
        Val number = minimum(start + offsetOf(point), part_.end - 1) >> std::countr_zero<unsigned>(unit);
        Size first = indices.bind(fmt::format("unit{}", point), number, Facts::Range{0, floorDiv(entries, unit) - 1});
        for (int i = 0; i < unit * schedule_.depth; ++i)
          position++->back() = first * unit + i / schedule_.depth;
      }
      GpuMemory memory(schedule_.width > 1 ? nullptr : &gpu_);
      TileValues values(w_.graph, tile, indices, memory);
      values.compute(ofEntry_);
      Vals all;
      for (int point = 0; point < w_.points(); ++point)
        for (int fold : llvm::make_first_range(identities_))
          llvm::append_range(all, w_.inputAt(values, fold, point));
      return all;
    };
    Val isWhole = ((part_.end - 1) | (vector_ - 1)) < Indices(w_.indices)(entries);
    return k_.choose(isWhole, [&] { return load(vector_); }, [&] { return load(1); });
  }

  /// One entry stands for each lane's share of a step.
  void prefetch(Val start) {
    Indices indices = w_.indices;
    Tile tile{{team_.rows[0]}};
    Val entry = minimum(start + lane_ * w_.points(), part_.end - 1);
    tile.positions[0].push_back(indices.bind("ahead", entry, Facts::Range{0, w_.space.extents().back() - 1}));
    TileValues(w_.graph, tile, indices, w_.memory).prefetch(ofEntry_);
  }

  /// Takes and returns the state of the segment that is open where the step starts, and where it ends.
  State step(Val start, State open) {
    if (schedule_.prefetchSteps != 0)
      prefetch(start + schedule_.step().constant());
    Vals all = inputs(start);
    llvm::ArrayRef<Val> rest = all;
    // Each point's state from the last tail or the start of its vector on, and the state before each vector.
    std::vector<State> states, before;
    Val tails = k_.word(0);
    for (int first = 0; first < w_.points(); first += vector_) {
      Val marks = k_.load(DType::U16, markOf(start + offsetOf(first)), vector_), ends = k_.constant(false);
      State running;
      for (int point = first; point < first + vector_; ++point) {
        State input(rest.take_front(identity_.size()));
        rest = rest.drop_front(input.size());
        Val isTail = marks[point - first] > 0;
        running = choose(isTail, identity_, states.emplace_back(point == first ? input : combine(running, input)));
        tails = tails | select(isTail, k_.word(1U << point), 0);
        ends = ends | isTail;
      }
      before.push_back(scanLanes(running, ends, open));
    }
    finishTails(start, tails, states, before);
    return open;
  }

  /// Returns the state before this lane's vector, and moves `open` past all the lanes'.
  State scanLanes(State own, Val restarts, State& open) {
    Val leads = equal(lane_, 0);
    own = choose(leads & ~restarts, combine(open, own), own);
    if (schedule_.lanes == 1)
      return std::exchange(open, own);
    Val stops = team_.vote((restarts | leads) & equal(Indices(w_.indices)(team_.column), 0)).upToHere;
    for (int distance = 1; distance < schedule_.lanes; distance *= 2)
      own = choose(equal(stops >> (warpSize - distance * schedule_.width), 0),
                   combine(team_.exchange(own, From::Below, distance), own), own);
    State before = choose(leads, open, team_.exchange(own, From::Below, 1));
    open = team_.exchange(own, From::Last, 0);
    return before;
  }

  static State pick(llvm::ArrayRef<State> states, Val number) {
    std::size_t half = states.size() / 2;
    return half ? choose(equal(number & half, 0), pick(states.take_front(half), number),
                         pick(states.drop_front(half), number))
                : states[0];
  }

  /// A loop over the thread's tails needs the epilogue only once.
  void finishTails(Val start, Val tails, const std::vector<State>& states, const std::vector<State>& before) {
    k_.repeatWhile(
        {tails}, [](const Vals& now) { return now[0] > 0; },
        [&](const Vals& now) {
          Val others = now[0] & (now[0] - 1), lower = (now[0] ^ others) - 1, point = countBits(lower);
          Val isFirst = equal((tails & lower) >> (point & ~(vector_ - 1U)), 0);
          State own = pick(states, point);
          own = choose(isFirst, combine(pick(before, point / vector_), own), own);
          Val mark = k_.load(DType::U16, markOf(start + offsetOf(point.to(start.dtype())))).to(start.dtype());
          part_.finish(part_.first + maximum(mark - firstMark, 0), unflatten(own, identities_), mark >= firstMark);
          return Vals{others};
        });
  }

  GpuKernel& gpu_;
  RowWalker& w_;
  Kernel& k_;
  Team& team_;
  const FoldSchedule& schedule_;
  Part part_;
  int vector_, table_;
  std::vector<int> ofEntry_;
  Part::States identities_;
  State identity_;
  mlir::Value base_;
  /// `origin_` is where the stretch starts.
  Val lane_, origin_;
};

} // namespace

void emitEntries(GpuKernel& kernel, RowWalker& walker) { EntryEmitter(kernel, walker).run(); }

} // namespace weft::codegen::cuda

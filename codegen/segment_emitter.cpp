// A team finds the segments in which its part begins and ends, and reduces what the part has of those and of all
// between. Groups of its lanes take neighbouring segments at once; a long one waits for the whole team.

#include "codegen/row_walker.h"

namespace weft::codegen {
namespace {

using Kind = Node::Kind;
using States = std::map<int, State>;

class SegmentEmitter {
public:
  explicit SegmentEmitter(RowWalker& walker)
      : w_(walker), k_(w_.k), team_(w_.team), schedule_(w_.schedule), segments_(*w_.space.fold->segments),
        ends_(w_.graph[w_.graph.find(Kind::Segment)[0]].operands), groups_(schedule_.lanes / schedule_.shortLanes) {
    for (int effect : w_.graph.find(&Node::hasEffect))
      if (const Node& node = w_.graph[effect]; node.kind == Kind::Store && segments_.partials.contains(node.id))
        partials_.push_back(effect);
      else if (node.kind != Kind::Segment && !movesAlong(w_.space, effect, w_.space.rank() - 1))
        epilogue_.push_back(effect);
  }

  void run() {
    Indices& indices = w_.indices;
    Size part = team_.rows[0][0], parts = w_.space.extents()[0];
    std::erase_if(team_.rowMask, [](const Size& condition) { return condition.uses(toString(IndexMap::axis(0))); });
    k_.when(indices.holds({parts - 1 - part, segments_.count - 1}), [&] {
      Val count = indices(segments_.count), entries = indices(w_.space.extents().back());
      Vals cuts{indices(part * segments_.partItems),
                minimum(indices((part + 1) * segments_.partItems), count + entries)};
      Vals found = parts == 1 ? Vals{indices(0), count} : segmentsAt(cuts);
      // Even with bad offsets, every segment is then some part's, which reports them.
      first_ = select(cuts[0] > 0, found[0], 0);
      last_ = select(cuts[1] < count + entries, found[1], count);
      end_ = minimum(maximum(cuts[1] - last_, 0), entries);
      begin_ = minimum(maximum(cuts[0] - first_, 0), end_);
      k_.repeatWhile(
          {first_, begin_}, [&](const Vals& now) { return now[0] <= last_; },
          [&](const Vals& now) {
            Val fetched = now[1];
            takeSegments(now[0] + Indices(indices)(groups_ > 1 ? floorDiv(team_.lane, schedule_.shortLanes) : 0),
                         fetched);
            return Vals{now[0] + groups_, fetched};
          });
    });
  }

private:
  /// A segment past the last stands in for it, so that it is safe to read.
  Indices at(Val segment) const {
    Indices indices = w_.indices;
    indices.bind(toString(Segments::current()), minimum(segment, indices(segments_.count - 1)),
                 Facts::Range{0, segments_.count - 1});
    return indices;
  }

  Vals offsetsOf(const Indices& indices) const {
    TileValues tile(w_.graph, {{w_.rowTile().positions[0]}}, indices, w_.memory);
    tile.compute(ends_);
    return {tile.at(ends_[0], 0).re, tile.at(ends_[1], 0).re};
  }

  Size member() const { return team_.lane * schedule_.width + team_.column; }

  /// How many segments end before each of these items. Lanes that can vote each look at another one.
  Vals segmentsAt(const Vals& items) {
    bool votes = member() != 0 && !w_.indices.isVector(member());
    int ways = votes ? schedule_.lanes * schedule_.width : 1;
    Val own = w_.indices(votes ? member() : 0), zero = w_.indices(0), count = w_.indices(segments_.count);
    // Each search has a start and a number of segments left.
    Vals ranges = k_.repeatWhile(
        {zero, count, zero, count}, [](const Vals& now) { return (now[1] | now[3]) > 0; },
        [&](const Vals& now) {
          Vals next;
          for (auto [i, item] : llvm::enumerate(items)) {
            Val low = now[2 * i], left = now[2 * i + 1], stride = left / (ways + 1) + 1, step = (own + 1) * stride - 1;
            Val before = (step < left) & (offsetsOf(at(low + step))[1].to(item.dtype()) < item - low - step);
            Val passed = (votes ? countBits(team_.vote(before).all) : before).to(item.dtype()) * stride;
            llvm::append_values(next, low + passed, minimum(left - passed, stride - 1));
          }
          return next;
        });
    return {ranges[0], ranges[2]};
  }

  /// Asks the cache for the next entries of the part, a sector for each lane, unless it is far enough past `upTo`.
  void prefetch(Val upTo, Val& fetched) {
    constexpr int sector = 8;
    int window = schedule_.lanes * schedule_.width * sector;
    upTo = team_.exchange({upTo}, Team::From::Last, 0)[0];
    Val from = maximum(fetched, upTo - window),
        wanted = from < minimum(upTo + Indices(w_.indices)(schedule_.prefetchSteps * window), end_);
    k_.when(wanted, [&] {
      Indices indices = at(first_);
      Tile tile{{team_.rows[0]}, team_.rowMask};
      Val entry = minimum(from + indices(member() * sector), end_ - 1);
      tile.positions[0].push_back(indices.bind("ahead", entry, Facts::Range{0, w_.space.extents().back() - 1}));
      TileValues(w_.graph, tile, indices, w_.memory).prefetch(w_.graph.find(Kind::Fold));
    });
    fetched = select(wanted, from + window, fetched);
  }

  States sweep(Val segment, Val first, Val end, int lanes) {
    FoldSchedule schedule = schedule_;
    schedule.lanes = lanes;
    Size lane = std::exchange(team_.lane, lanes == schedule_.lanes ? team_.lane : mod(team_.lane, lanes));
    RowWalker walker(schedule, at(segment), w_.memory, team_);
    walker.narrow(first, end);
    States states = emitSweep(walker);
    team_.lane = lane;
    return states;
  }

  void takeSegments(Val segment, Val& fetched) {
    Indices indices = at(segment);
    Vals offsets = offsetsOf(indices);
    Val exists = (segment <= last_) & (segment < indices(segments_.count));
    Val first = minimum(maximum(offsets[0].to(indices.dtype()), begin_), end_);
    Val end = select(exists, minimum(maximum(offsets[1].to(indices.dtype()), first), end_), first);
    if (schedule_.prefetchSteps != 0)
      prefetch(end, fetched);
    constexpr int mostSteps = 4;
    Val isLong = groups_ > 1 ? end - first > mostSteps * schedule_.shortLanes * schedule_.repeat : k_.constant(false);
    States states = sweep(segment, first, select(isLong, first, end), schedule_.shortLanes);
    if (groups_ > 1)
      sweepLongOnes(states, isLong, {segment, first, end});

    Val isFirst = equal(segment, first_) & (indices(team_.rows[0][0]) > 0), isLast = equal(segment, last_);
    finish(indices, states, epilogue_, (segment < last_) & ~isFirst);
    if (partials_.empty())
      return;
    const Size& parts = w_.space.extents()[0];
    indices.bind(toString(Segments::last()), last_, Facts::Range{0, segments_.count});
    indices.bind(toString(Segments::slot()), indices(team_.rows[0][0]) + select(isLast, indices(parts), 0),
                 Facts::Range{0, parts * 2 - 1});
    finish(indices, states, partials_, isFirst | isLast);
  }

  /// `own` is this group's segment and its range.
  void sweepLongOnes(States& states, Val isLong, const Vals& own) {
    auto pack = [&](Val waiting) {
      Vals all{waiting};
      for (const auto& [fold, state] : states)
        llvm::append_range(all, state);
      return all;
    };
    auto unpack = [&](llvm::ArrayRef<Val> all) {
      all = all.drop_front();
      for (auto& [fold, state] : states)
        for (Val& value : state)
          value = all.consume_front();
    };
    Val leads = equal(Indices(w_.indices)(mod(member(), schedule_.shortLanes * schedule_.width)), 0);
    unpack(k_.repeatWhile(
        pack(team_.vote(isLong & leads).all), [](const Vals& now) { return now[0] > 0; },
        [&](const Vals& now) {
          unpack(now);
          Val others = now[0] & (now[0] - 1);
          Vals taken = team_.fromLane(own, countBits((now[0] ^ others) - 1));
          for (const auto& [fold, state] : sweep(taken[0], taken[1], taken[2], schedule_.lanes))
            states[fold] = choose(equal(taken[0], own[0]), state, states[fold]);
          return pack(others);
        }));
  }

  void finish(const Indices& indices, const States& states, const std::vector<int>& effects, Val condition) {
    k_.when(condition, [&] {
      Size lane = std::exchange(team_.lane, groups_ > 1 ? mod(team_.lane, schedule_.shortLanes) : team_.lane);
      TileValues tile(w_.graph, w_.rowTile(), indices, w_.memory);
      team_.lane = lane;
      for (const auto& [fold, state] : states)
        w_.supply(tile, fold, [&](std::size_t) { return state; });
      tile.compute(effects);
    });
  }

  RowWalker& w_;
  Kernel& k_;
  Team& team_;
  const FoldSchedule& schedule_;
  const Segments& segments_;
  /// The nodes of a segment's offsets.
  std::vector<int> ends_;
  int groups_;
  std::vector<int> partials_, epilogue_;
  /// The part's first and last segments, and the range of its entries.
  Val first_, last_, begin_, end_;
};

} // namespace

void emitSegments(RowWalker& walker) { SegmentEmitter(walker).run(); }

} // namespace weft::codegen

// A team takes its part segment by segment. Groups of its lanes take neighbouring segments at once; a long one waits
// for the whole team.

#include "codegen/segment_part.h"

namespace weft::codegen {
namespace {

using States = Part::States;

class SegmentEmitter {
public:
  explicit SegmentEmitter(RowWalker& walker)
      : w_(walker), k_(w_.k), team_(w_.team), schedule_(w_.schedule), part_(walker),
        groups_(schedule_.lanes / schedule_.shortLanes) {}

  void run() {
    part_.ifPresent([&] {
      Val group = w_.indices(groups_ > 1 ? floorDiv(team_.lane, schedule_.shortLanes) : 0);
      k_.loop(part_.first, part_.last + 1, groups_, [&](Val segment) { takeSegments(segment + group); });
    });
  }

private:
  States sweep(Val segment, Val first, Val end, int lanes) {
    FoldSchedule schedule = schedule_;
    schedule.lanes = lanes;
    Size lane = std::exchange(team_.lane, lanes == schedule_.lanes ? team_.lane : mod(team_.lane, lanes));
    RowWalker walker(schedule, part_.at(segment), w_.memory, team_);
    walker.narrow(first, end);
    States states = emitSweep(walker);
    team_.lane = lane;
    return states;
  }

  void takeSegments(Val segment) {
    auto [first, end] = part_.take(segment);
    constexpr int mostSteps = 4;
    Val isLong = groups_ > 1 ? end - first > mostSteps * schedule_.shortLanes * schedule_.repeat : k_.constant(false);
    States states = sweep(segment, first, select(isLong, first, end), schedule_.shortLanes);
    if (groups_ > 1)
      states = sweepLongOnes(states, isLong, {segment, first, end});
    part_.finish(segment, states, w_.space.fold->segments->joins ? first < end : k_.constant(true));
  }

  /// `own` is this group's segment and its range.
  States sweepLongOnes(const States& shortOnes, Val isLong, const Vals& own) {
    Val leads = equal(Indices(w_.indices)(mod(part_.member(), schedule_.shortLanes * schedule_.width)), 0);
    Vals initial = flatten(shortOnes);
    initial.push_back(team_.vote(isLong & leads).all);
    Vals final = k_.repeatWhile(
        initial, [](const Vals& now) { return now.back() > 0; },
        [&](const Vals& now) {
          Val waiting = now.back(), others = waiting & (waiting - 1);
          Vals taken = team_.fromLane(own, countBits((waiting ^ others) - 1));
          Vals next = choose(equal(taken[0], own[0]), flatten(sweep(taken[0], taken[1], taken[2], schedule_.lanes)),
                             {now.begin(), now.end() - 1});
          next.push_back(others);
          return next;
        });
    return unflatten(final, shortOnes);
  }

  RowWalker& w_;
  Kernel& k_;
  Team& team_;
  const FoldSchedule& schedule_;
  Part part_;
  int groups_;
};

} // namespace

void emitSegments(RowWalker& walker) { SegmentEmitter(walker).run(); }

} // namespace weft::codegen

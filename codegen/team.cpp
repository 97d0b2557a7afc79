#include "codegen/team.h"

#include "ir/fail.h"

namespace weft::codegen {

State choose(Val condition, const State& a, const State& b) {
  State result;
  for (auto [x, y] : llvm::zip(a, b))
    result.push_back(select(condition, x, y));
  return result;
}

Prefix join(const Combine& combine, const Prefix& earlier, const Prefix& later) {
  State both = choose(later.exists, combine(earlier.state, later.state), earlier.state);
  return {earlier.exists | later.exists, choose(earlier.exists, both, later.state)};
}

State scanLanes(const Combine& combine, State state, Val lane, int lanes,
                llvm::function_ref<State(const State&, int)> below) {
  for (int distance = 1; distance < lanes; distance *= 2)
    state = choose(lane >= distance, combine(below(state, distance), state), state);
  return state;
}

State Team::scanLanes(Indices& indices, const Combine& combine, const State& state, int lanes) {
  return codegen::scanLanes(combine, state, indices(lane), lanes,
                            [&](const State& own, int distance) { return exchange(own, From::Below, distance); });
}

std::pair<Prefix, State> Team::scanWarps(Indices& indices, const Combine& combine, const State& total, int warps,
                                         bool byLanes) {
  Prefix earlier{indices(warp) > 0, total};
  if (warps == 1)
    return {earlier, total};
  auto read = share(indices, total);
  if (byLanes && warps > 4) {
    State scanned = scanLanes(indices, combine, read(mod(lane, warps)), warps);
    return {{earlier.exists, fromLane(scanned, indices(warp - 1))}, fromLane(scanned, indices(warps - 1))};
  }
  // A warp picks its prefix by the bits of its number: a test for each warp would use up the predicate registers.
  std::vector<State> choices(2, read(0));
  for (int number = 1; number < warps; ++number)
    choices.push_back(combine(choices.back(), read(number)));
  for (int bit = 1; bit < warps; bit *= 2)
    for (int low = 0; low + bit < warps; low += 2 * bit)
      choices[low] = choose((indices(warp) & bit).to(DType::Bool), choices[low + bit], choices[low]);
  return {{earlier.exists, choices[0]}, choices[warps]};
}

State Team::fromLane(const State& /*state*/, Val /*number*/) { bug("this target cannot pick a lane"); }

void Team::park(Val /*round*/, const Vals& /*values*/) { bug("this target has no rounds"); }

Vals Team::unpark(Val /*round*/, const Vals& /*like*/) { bug("this target has no rounds"); }

Team::Votes Team::vote(Val /*flag*/) { bug("this target cannot vote"); }

std::function<State(const Size&)> Team::share(Indices& /*indices*/, const State& /*state*/) {
  bug("this target has no warps");
}

Prefix Team::lookBack(Indices& /*indices*/, const Combine& /*combine*/, const State& /*total*/) {
  bug("this target cannot look back");
}

} // namespace weft::codegen

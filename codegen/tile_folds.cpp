#include "codegen/tile_folds.h"

#include <cmath>
#include <numbers>

namespace weft::codegen {

using Kind = Node::Kind;

TileFolds::TileFolds(const ProductGraph& products, const TileRanges& ranges, Indices indices, int rows, Lanes lanes,
                     std::function<int(std::size_t)> rowOf)
    : products_(products), ranges_(ranges), graph_(products.space.graph), indices_(std::move(indices)), rows_(rows),
      lanes_(std::move(lanes)), rowOf_(std::move(rowOf)) {
  for (auto [fold, sweep] : products.sweeps)
    if (!products.second || products.second->fold != fold) {
      folds_.push_back(fold);
      inOrder_[fold] = combinerInOrder(fold);
    }
}

/// A member that is the column itself is lower in the earlier state, which spares an argmax its test for ties.
ElementGraph TileFolds::combinerInOrder(int fold) const {
  auto isColumn = [&](const Node* node) {
    if (node->kind == Kind::Apply && node->op == ScalarOp::Cast && node->dtype == DType::I32 &&
        indices_.dtype() == DType::I32)
      node = &graph_[node->operands[0]];
    return node->kind == Kind::Index && node->index == products_.column;
  };
  return combinerOf(fold).graph.edited([&](Node& node, ElementGraph& into) {
    if (node.kind != Kind::Apply || node.op != ScalarOp::Less)
      return;
    const Node &a = into[node.operands[0]], &b = into[node.operands[1]];
    if (a.kind == Kind::Argument && b.kind == Kind::Argument && a.id % 2 == 0 && b.id == a.id + 1 &&
        isColumn(&graph_[graph_[fold].operands[a.id / 2]]))
      node = {.kind = Kind::Constant, .constant = true};
  });
}

TileFolds::State TileFolds::identityOf(int fold) const {
  return llvm::map_to_vector(combinerOf(fold).identity,
                             [&](const Scalar& value) { return emitConstant(indices_.kernel(), value); });
}

Vals TileFolds::identity() const {
  States states;
  for (int fold : folds_)
    states[fold].assign(rows_, identityOf(fold));
  return pack(states);
}

Vals TileFolds::pack(const States& states) const {
  Vals values;
  for (const auto& [fold, rows] : states)
    for (const State& state : rows)
      for (const Element& member : state)
        for (int part = 0; part < member.parts(); ++part)
          values.push_back(lanes_.spread(member.part(part)));
  return values;
}

TileFolds::States TileFolds::unpack(llvm::ArrayRef<Val> values) const {
  States states;
  for (int fold : folds_)
    for (State& state : states[fold] = std::vector(rows_, identityOf(fold)))
      for (Element& member : state)
        member = {values.consume_front(), member.im ? values.consume_front() : Val()};
  return states;
}

TileFolds::State TileFolds::combine(int fold, const State& a, const State& b, bool inOrder) const {
  State arguments;
  for (auto [earlier, later] : llvm::zip(a, b))
    llvm::append_values(arguments, earlier, later);
  return emitCombiner(indices_, inOrder ? inOrder_.at(fold) : combinerOf(fold).graph, arguments);
}

TileFolds::State TileFolds::acrossLanes(int fold, State state) const {
  for (int distance = 1; distance < lanes_.count; distance *= 2) {
    State other;
    for (const Element& member : state) {
      Vals parts = lanes_.partner(member.im ? Vals{member.re, member.im} : Vals{member.re}, distance);
      other.push_back({parts[0], member.im ? parts[1] : Val()});
    }
    state = combine(fold, state, other);
  }
  return state;
}

std::optional<int> TileFolds::leaderOf(int fold) const {
  auto found = llvm::find_if(folds_, [&](int other) {
    return combinerOf(fold).follows == graph_[other].id && products_.sweeps.at(other) == products_.sweeps.at(fold);
  });
  return found == folds_.end() ? std::nullopt : std::optional(*found);
}

bool TileFolds::leads(int fold) const {
  return llvm::any_of(llvm::make_first_range(products_.sweeps), [&](int other) { return leaderOf(other) == fold; });
}

/// `take` gives a leader's scores -inf past the last column, and the exponential of that needs no mask.
bool TileFolds::vanishesOutside(int node, int sweep) const {
  const Node* own = &graph_[node];
  if (own->kind != Kind::Apply || own->op != ScalarOp::Exp2 || own->id != Node::MayFlush)
    return false;
  while (own->kind == Kind::Apply && own->op != ScalarOp::Subtract)
    own = &graph_[own->operands[0]];
  return own->kind == Kind::Apply && llvm::any_of(folds_, [&](int fold) {
           return leads(fold) && products_.sweeps.at(fold) == sweep && graph_[fold].operands[0] == own->operands[0];
         });
}

Val TileFolds::factorBetween(int leader, Val from, Val to) const {
  if (from.dtype() != DType::F32)
    return emitReal(ScalarOp::Exp, from - to);
  Val exponent = combinerOf(leader).isBase2 ? from - to : (from - to) * std::numbers::log2e;
  Val fast = indices_.kernel().fast(Kernel::Fast::Exp2Flushing, exponent);
  return fast ? fast : emitReal(ScalarOp::Exp2, exponent);
}

void TileFolds::give(TileValues& tile, int fold, const std::vector<State>& rows,
                     const std::function<int(std::size_t)>& rowOf) const {
  for (int member :
       graph_.find([&](const Node& node) { return node.kind == Kind::Member && node.operands[0] == fold; })) {
    std::vector<Element> values(tile.size());
    for (auto [position, value] : llvm::enumerate(values))
      value = rows[rowOf(position)][graph_[member].id];
    tile.set(member, values);
  }
}

void TileFolds::supply(TileValues& tile, const Vals& states, int sweep,
                       const std::function<int(std::size_t)>& rowOf) const {
  for (const auto& [fold, rows] : unpack(states))
    if (products_.sweeps.at(fold) < sweep)
      give(tile, fold, rows, rowOf);
}

void TileFolds::open(TileValues& tile) const {
  for (auto [condition, value] : ranges_.settled)
    tile.set(condition, std::vector<Element>(tile.size(), {indices_.kernel().constant(value)}));
}

void TileFolds::load(TileValues& tile, int sweep, bool isOpen, llvm::ArrayRef<int> except) const {
  std::vector<int> roots;
  for (auto [fold, when] : products_.sweeps)
    if (when == sweep)
      roots.push_back(llvm::is_contained(folds_, fold) ? fold : products_.second->weights);
  std::vector<bool> done = productMarks(graph_);
  for (auto [condition, value] : ranges_.settled)
    done[condition] = isOpen;
  std::vector<bool> needed = graph_.needs(roots, false, done);
  tile.compute(graph_.find([&](const Node& node) {
    auto number = &node - graph_.nodes().data();
    return node.kind == Kind::Load && needed[number] && !ElementGraph::usesBound(node.index) && node.provided.empty() &&
           !llvm::is_contained(except, number);
  }));
}

TileFolds::Step TileFolds::take(TileValues& tile, int sweep, const Vals& packed,
                                const std::function<Val(std::size_t)>& inside) const {
  constexpr std::size_t chains = 2;
  supply(tile, packed, sweep, rowOf_);
  States states = unpack(packed);
  std::map<int, Vals> factors;
  auto within = [&](int node, std::size_t position, const Element& otherwise) {
    const Element& value = tile.at(node, position);
    if (!inside || vanishesOutside(node, sweep))
      return value;
    Val condition = inside(position);
    return Element{select(condition, value.re, otherwise.re),
                   value.im ? select(condition, value.im, otherwise.im) : Val()};
  };
  for (int fold : folds_) {
    if (products_.sweeps.at(fold) != sweep)
      continue;
    tile.compute({fold});
    std::vector<std::vector<State>> partial(rows_);
    std::vector<std::size_t> counts(rows_);
    std::vector<Element> firsts;
    for (std::size_t position = 0; position < tile.size(); ++position) {
      State own = identityOf(fold);
      for (auto [member, operand] : llvm::zip(own, graph_[fold].operands))
        member = within(operand, position, member);
      firsts.push_back(own[0]);
      int row = rowOf_(position);
      if (std::size_t chain = counts[row]++; chain < chains)
        partial[row].push_back(own);
      else
        partial[row][chain % chains] = combine(fold, partial[row][chain % chains], own, !inside);
    }
    std::vector<State> shown;
    for (auto [row, state] : llvm::enumerate(states[fold])) {
      Val before = state[0].re;
      if (std::optional<int> leader = leaderOf(fold))
        state[0].re = before * factors[*leader][row];
      for (const State& chain : partial[row])
        state = combine(fold, state, chain);
      if (!leads(fold))
        continue;
      state = acrossLanes(fold, state);
      // While all has been -inf, any finite number serves as the maximum, and gives terms of 0 instead of NaN.
      Val maximum = select(equal(state[0].re, -HUGE_VAL), 0, state[0].re);
      factors[fold].push_back(factorBetween(fold, before, maximum));
      shown.push_back({{maximum}});
    }
    if (!leads(fold))
      continue;
    give(tile, fold, shown, rowOf_);
    tile.set(graph_[fold].operands[0], firsts);
  }
  Step step{pack(states)};
  if (const auto& second = products_.second; second && products_.sweeps.at(second->fold) == sweep) {
    tile.compute({second->weights});
    Element zero = emitConstant(indices_.kernel(), Scalar::fromBits(graph_[second->weights].dtype, 0));
    for (std::size_t position = 0; position < tile.size(); ++position)
      step.weights.push_back(within(second->weights, position, zero).re);
    if (std::optional<int> leader = leaderOf(second->fold))
      step.factors = factors[*leader];
  }
  if (sweep == products_.sweepCount - 1)
    tile.compute(products_.faults);
  return step;
}

TileFolds::Step TileFolds::close(int sweep, const Vals& packed) const {
  States states = unpack(packed);
  // A row of nothing but -inf has NaN for its sums.
  auto factorOf = [&](int leader, std::size_t row) {
    return states[leader][row][0].re - states[leader][row][0].re + 1;
  };
  for (int fold : folds_)
    for (auto [row, state] : llvm::enumerate(states[fold])) {
      if (products_.sweeps.at(fold) != sweep || leads(fold))
        continue;
      state = acrossLanes(fold, state);
      if (std::optional<int> leader = leaderOf(fold))
        state[0].re = state[0].re * factorOf(*leader, row);
    }
  Step step{pack(states)};
  const auto& second = products_.second;
  if (std::optional<int> leader =
          second && products_.sweeps.at(second->fold) == sweep ? leaderOf(second->fold) : std::nullopt)
    for (int row = 0; row < rows_; ++row)
      step.factors.push_back(factorOf(*leader, row));
  return step;
}

} // namespace weft::codegen

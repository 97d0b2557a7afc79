#include "codegen/element_graph.h"

#include <algorithm>
#include <set>
#include <utility>

namespace weft::codegen {

using Kind = Node::Kind;

int ElementGraph::add(Node node) {
  std::size_t hash = node.index.hash() * 31 + node.constant.bits() + static_cast<std::size_t>(node.op) + node.id;
  for (int operand : node.operands)
    hash = hash * 1000003 + operand;
  for (auto [entry, end] = byHash_.equal_range(hash); entry != end; ++entry)
    if (nodes_[entry->second] == node)
      return entry->second;
  if (!node.origin.location)
    node.origin = origin;
  nodes_.push_back(std::move(node));
  return byHash_.emplace(hash, nodes_.size() - 1)->second;
}

int ElementGraph::apply(ScalarOp op, std::vector<int> operands, DType dtype) {
  if (op == ScalarOp::Cast) {
    const Node& source = nodes_[operands[0]];
    if (source.dtype == dtype)
      return operands[0];
    if (source.kind == Kind::Constant)
      return constant(source.constant.cast(dtype));
    // Widening to f32 and back changes nothing, so data that is only moved is never converted.
    if (isNarrowFloat(dtype) && source.kind == Kind::Apply && source.op == op && source.dtype == DType::F32 &&
        nodes_[source.operands[0]].dtype == dtype)
      return source.operands[0];
  }
  return add({.kind = Kind::Apply, .dtype = dtype, .op = op, .operands = std::move(operands)});
}

int ElementGraph::constant(const Scalar& value) {
  return add({.kind = Kind::Constant, .dtype = value.dtype(), .constant = value});
}

ElementGraph ElementGraph::edited(const std::function<void(Node&, ElementGraph&)>& edit) const {
  ElementGraph result;
  std::vector<int> numbers;
  for (Node node : nodes_) {
    for (int& operand : node.operands)
      operand = numbers[operand];
    result.origin = node.origin;
    edit(node, result);
    numbers.push_back(result.add(std::move(node)));
  }
  return result;
}

ElementGraph ElementGraph::rewritten(const std::function<Size(const Size&)>& rewrite, const Facts& facts) const {
  return edited([&](Node& node, ElementGraph&) {
    node.index = cancelRemainders(facts.simplify(rewrite(node.index)));
    std::ranges::transform(node.provided, node.provided.begin(), rewrite);
    node.provided = tidyConditions(node.provided, facts);
  });
}

std::vector<int> ElementGraph::find(const std::function<bool(const Node&)>& test) const {
  std::vector<int> found;
  for (int i = 0; i < std::ssize(nodes_); ++i)
    if (test(nodes_[i]))
      found.push_back(i);
  return found;
}

std::vector<int> ElementGraph::find(Kind kind) const {
  return find([&](const Node& node) { return node.kind == kind; });
}

std::vector<bool> ElementGraph::needs(std::span<const int> roots, bool throughFolds,
                                      const std::vector<bool>& done) const {
  std::vector<bool> needed(nodes_.size());
  std::set<std::string> symbols;
  auto note = [&](const Size& size) {
    if (usesBound(size))
      size.forEachAtom([&](const Size::AtomRef& atom) { symbols.insert(atom->name); });
  };
  for (int root : roots)
    needed[root] = true;
  for (std::size_t i = nodes_.size(); i-- > 0;) {
    const Node& node = nodes_[i];
    needed[i] = needed[i] || (node.kind == Kind::Bind && symbols.contains(boundSymbol(node.id)));
    if (!needed[i] || (node.kind == Kind::Member && !throughFolds) || (i < done.size() && done[i]))
      continue;
    for (int operand : node.operands)
      needed[operand] = true;
    note(node.index);
    std::ranges::for_each(node.provided, note);
  }
  return needed;
}

std::vector<bool> ElementGraph::moving(const Size& axis, std::optional<Kind> endedBy) const {
  std::vector<bool> moves;
  std::set<std::string> symbols{toString(axis)};
  auto uses = [&](const Size& size) {
    return size.anySymbol([&](const std::string& name) { return symbols.contains(name); });
  };
  for (const Node& node : nodes_) {
    moves.push_back(node.kind != endedBy &&
                    (uses(node.index) || std::ranges::any_of(node.provided, uses) ||
                     std::ranges::any_of(node.operands, [&](int operand) -> bool { return moves[operand]; })));
    if (node.kind == Kind::Bind && moves.back())
      symbols.insert(boundSymbol(node.id));
  }
  return moves;
}

std::vector<int> ElementGraph::call(const ElementGraph& combiner, const std::vector<int>& arguments) {
  std::vector<int> numbers, outputs;
  for (Node node : combiner.nodes_) {
    for (int& operand : node.operands)
      operand = numbers[operand];
    if (node.kind == Kind::Output)
      numbers.push_back(outputs.emplace_back(node.operands[0]));
    else
      numbers.push_back(node.kind == Kind::Argument ? arguments[node.id] : add(std::move(node)));
  }
  return outputs;
}

ElementGraph ElementGraph::pruned() const {
  std::vector<bool> needed = needs(find(&Node::hasEffect), true);
  ElementGraph result;
  std::vector<int> numbers(nodes_.size());
  for (std::size_t i = 0; i < nodes_.size(); ++i)
    if (Node node = nodes_[i]; needed[i]) {
      for (int& operand : node.operands)
        operand = numbers[operand];
      numbers[i] = result.add(std::move(node));
    }
  return result;
}

ElementGraph ElementGraph::finished() const {
  ElementGraph live = pruned();
  std::vector<int> uses(live.nodes_.size());
  for (const Node& node : live.nodes_)
    for (int operand : node.operands)
      ++uses[operand];
  auto is = [](const Node& node, ScalarOp op) {
    return node.kind == Kind::Apply && node.op == op && isFloat(node.dtype);
  };
  auto original = live.nodes_.begin();
  auto fuseProduct = [&](Node& node, ElementGraph& graph) {
    const std::vector<int>& operands = original++->operands;
    if (!is(node, ScalarOp::Add) && !is(node, ScalarOp::Subtract))
      return;
    // The later operand is tried first, so that in a running sum every step is one instruction.
    for (int side : {1, 0})
      if (Node product = graph[node.operands[side]];
          uses[operands[side]] == 1 && is(product, ScalarOp::Multiply) && product.id != Node::Unfused) {
        node.operands = {product.operands[0], product.operands[1], node.operands[1 - side]};
        int& subtracted = node.operands[side == 1 ? 0 : 2];
        if (std::exchange(node.op, ScalarOp::Fma) == ScalarOp::Subtract)
          subtracted = graph.apply(ScalarOp::Negative, {subtracted}, node.dtype);
        return;
      }
  };
  return live.edited(fuseProduct).pruned();
}

void ElementGraph::forEachSize(const std::function<void(const Size&)>& visit) const {
  for (const Node& node : nodes_) {
    if (!node.index.isConstant())
      visit(node.index);
    std::ranges::for_each(node.provided, visit);
  }
}

int ElementGraph::cost() const {
  constexpr int searchCost = 64;
  int total = 0;
  for (const Node& node : nodes_)
    if (node.kind != Kind::Constant && node.kind != Kind::HostScalar)
      total += node.kind == Kind::Apply    ? instructionCost(node.op, nodes_[node.operands[0]].dtype)
               : node.kind == Kind::Search ? searchCost
               : node.kind == Kind::Call   ? externalCost
                                           : 1;
  return total;
}

bool ElementGraph::usesBound(const Size& size) {
  return size.anySymbol([](const std::string& name) { return name[0] == '@'; });
}

Combiner Combiner::plain(ScalarOp op, const Scalar& identity) {
  Combiner combiner{{}, {identity}, true};
  ElementGraph& graph = combiner.graph;
  DType dtype = identity.dtype();
  std::vector sides{graph.add({.kind = Kind::Argument, .dtype = dtype}),
                    graph.add({.kind = Kind::Argument, .dtype = dtype, .id = 1})};
  graph.add({.kind = Kind::Output, .dtype = dtype, .operands = {graph.apply(op, sides, dtype)}});
  return combiner;
}

std::optional<ScalarOp> Combiner::plainOp() const {
  const std::vector<Node>& nodes = graph.nodes();
  bool plain = nodes.size() == 4 && nodes[1].kind == Kind::Argument && nodes[2].kind == Kind::Apply &&
               nodes[2].operands.size() == 2 && nodes[2].operands[0] != nodes[2].operands[1];
  return plain ? std::optional(nodes[2].op) : std::nullopt;
}

Shape tidyConditions(const Shape& conditions, const Facts& facts) {
  Shape kept;
  for (const Size& given : conditions) {
    Size condition = facts.simplify(given);
    // Sizes that hold run-time indices may wrap, and dividing would not commute with that.
    if (std::int64_t factor = condition.commonFactor(); factor > 1 && !ElementGraph::usesBound(condition))
      condition = condition.divide(factor).first;
    if (facts.nonNegative(-condition - 1))
      return {-1};
    if (!facts.nonNegative(condition))
      kept.push_back(condition);
  }
  std::ranges::sort(kept, Size::Order());
  auto implied = std::ranges::unique(kept, [](const Size& a, const Size& b) {
    return a == b || (a.withoutConstant() == b.withoutConstant() && !ElementGraph::usesBound(a));
  });
  kept.erase(implied.begin(), implied.end());
  return kept;
}

} // namespace weft::codegen

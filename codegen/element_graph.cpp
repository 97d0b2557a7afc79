#include "codegen/element_graph.h"

#include <algorithm>

namespace weft::codegen {

using Kind = Node::Kind;

int ElementGraph::add(Node node) {
  std::size_t hash = node.index.hash() * 31 + node.constant.bits() + static_cast<std::size_t>(node.op) + node.id;
  for (int operand : node.operands)
    hash = hash * 1000003 + operand;
  for (auto [entry, end] = byHash_.equal_range(hash); entry != end; ++entry)
    if (nodes_[entry->second] == node)
      return entry->second;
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

ElementGraph ElementGraph::edited(const std::function<void(Node&)>& edit) const {
  ElementGraph result;
  std::vector<int> numbers;
  for (Node node : nodes_) {
    for (int& operand : node.operands)
      operand = numbers[operand];
    edit(node);
    numbers.push_back(result.add(std::move(node)));
  }
  return result;
}

ElementGraph ElementGraph::rewritten(const std::function<Size(const Size&)>& rewrite, const Facts& facts) const {
  return edited([&](Node& node) {
    node.index = cancelRemainders(facts.simplify(rewrite(node.index)));
    std::ranges::transform(node.provided, node.provided.begin(), rewrite);
    node.provided = tidyConditions(node.provided, facts);
  });
}

ElementGraph ElementGraph::finished() const {
  auto hasEffect = [](const Node& node) {
    return node.kind == Kind::Store || node.kind == Kind::Fault || node.kind == Kind::Bind;
  };
  std::vector<int> uses(nodes_.size());
  for (std::size_t i = nodes_.size(); i-- > 0;)
    if (uses[i] || hasEffect(nodes_[i]))
      for (int operand : nodes_[i].operands)
        ++uses[operand];

  // For each sum, which of its operands is a product to fold in. The later one is taken, so that in a running sum
  // every step is one instruction.
  std::vector<int> folded(nodes_.size(), -1);
  auto is = [](const Node& node, ScalarOp op) {
    return node.kind == Kind::Apply && node.op == op && isFloat(node.dtype);
  };
  for (std::size_t i = 0; i < nodes_.size(); ++i)
    if (uses[i] && (is(nodes_[i], ScalarOp::Add) || is(nodes_[i], ScalarOp::Subtract)))
      for (int side : {1, 0})
        if (int operand = nodes_[i].operands[side];
            folded[i] < 0 && uses[operand] == 1 && is(nodes_[operand], ScalarOp::Multiply)) {
          folded[i] = side;
          uses[operand] = 0;
        }

  ElementGraph result;
  std::vector<int> numbers(nodes_.size());
  for (std::size_t i = 0; i < nodes_.size(); ++i) {
    Node node = nodes_[i];
    if (!uses[i] && !hasEffect(node))
      continue;
    if (folded[i] >= 0) {
      const Node& product = nodes_[node.operands[folded[i]]];
      node.operands = {product.operands[0], product.operands[1], node.operands[1 - folded[i]]};
    }
    for (int& operand : node.operands)
      operand = numbers[operand];
    if (folded[i] >= 0) {
      int& subtracted = node.operands[folded[i] == 1 ? 0 : 2];
      if (node.op == ScalarOp::Subtract)
        subtracted = result.apply(ScalarOp::Negative, {subtracted}, node.dtype);
      node.op = ScalarOp::Fma;
    }
    numbers[i] = result.add(std::move(node));
  }
  return result;
}

void ElementGraph::forEachSize(const std::function<void(const Size&)>& visit) const {
  for (const Node& node : nodes_) {
    if (!node.index.isConstant())
      visit(node.index);
    std::ranges::for_each(node.provided, visit);
  }
}

int ElementGraph::cost() const {
  int total = 0;
  for (const Node& node : nodes_)
    if (node.kind != Kind::Constant && node.kind != Kind::HostScalar)
      total += node.kind == Kind::Apply ? instructionCost(node.op, nodes_[node.operands[0]].dtype) : 1;
  return total;
}

bool ElementGraph::usesBound(const Size& size) {
  return size.anySymbol([](const std::string& name) { return name[0] == '@'; });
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

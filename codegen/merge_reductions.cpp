#include "codegen/merge_reductions.h"

#include <cmath>
#include <numbers>
#include <set>

namespace weft::codegen {
namespace {

using Kind = Node::Kind;

bool is(const Node& node, ScalarOp op) { return node.kind == Kind::Apply && node.op == op && isFloat(node.dtype); }

/// `maximumUnder` for a product with such a factor, whose other factors need no reduction.
std::optional<int> maximumInProduct(const ElementGraph& graph, const std::vector<Combiner>& combiners, int term) {
  if (!is(graph[term], ScalarOp::Multiply))
    return maximumUnder(graph, combiners, term);
  for (int side : {0, 1}) {
    std::vector<bool> needed = graph.needs({&graph[term].operands[1 - side], 1}, false);
    bool independent = true;
    for (int member : graph.find(Kind::Member))
      independent = independent && !needed[member];
    if (auto fold = independent ? maximumInProduct(graph, combiners, graph[term].operands[side]) : std::nullopt)
      return fold;
  }
  return std::nullopt;
}

bool isSum(const Node& node, const std::vector<Combiner>& combiners) {
  return node.kind == Kind::Fold && combiners[node.id].plainOp() == ScalarOp::Add;
}

/// If a product has a factor `exp(x - max(x)) / sum(exp(x - max(x)))`, returns it without the divisor, and the divisor.
std::optional<std::pair<int, int>> withoutTotal(ElementGraph& graph, const std::vector<Combiner>& combiners, int term) {
  Node node = graph[term];
  if (is(node, ScalarOp::Divide) && graph[node.operands[1]].kind == Kind::Member) {
    const Node& fold = graph[graph[node.operands[1]].operands[0]];
    if (isSum(fold, combiners) && fold.operands[0] == node.operands[0] &&
        maximumUnder(graph, combiners, node.operands[0]))
      return std::pair(node.operands[0], node.operands[1]);
  }
  for (int side = 0; side < 2 && is(node, ScalarOp::Multiply); ++side)
    if (auto inner = withoutTotal(graph, combiners, node.operands[side])) {
      node.operands[side] = inner->first;
      return std::pair(graph.add(node), inner->second);
    }
  return std::nullopt;
}

/// A sum of nothing is 0, though the ways to merge one make it NaN.
Node unlessEmpty(ElementGraph& graph, const Node& sum, const IsEmpty& isEmpty) {
  if (!isEmpty)
    return sum;
  return {Kind::Apply,
          sum.dtype,
          ScalarOp::Where,
          {isEmpty(graph), graph.constant(Scalar::fromBits(sum.dtype, 0)), graph.add(sum)}};
}

/// sum(e / total * v) -> sum(e * v) / total
void moveDivisions(ElementGraph& graph, const std::vector<Combiner>& combiners, const IsEmpty& isEmpty) {
  std::map<int, int> divisors;
  graph =
      graph
          .edited([&](Node& node, ElementGraph& into) {
            if (auto moved = isSum(node, combiners) ? withoutTotal(into, combiners, node.operands[0]) : std::nullopt)
              std::tie(node.operands[0], divisors[node.id]) = *moved;
            else if (node.kind == Kind::Member && divisors.contains(into[node.operands[0]].id))
              node = unlessEmpty(
                  into,
                  {Kind::Apply, node.dtype, ScalarOp::Divide, {into.add(node), divisors[into[node.operands[0]].id]}},
                  isEmpty);
          })
          .pruned();
}

} // namespace

std::optional<int> maximumUnder(const ElementGraph& graph, const std::vector<Combiner>& combiners, int factor) {
  if (!is(graph[factor], ScalarOp::Exp) || !is(graph[graph[factor].operands[0]], ScalarOp::Subtract))
    return std::nullopt;
  const std::vector<int>& sides = graph[graph[factor].operands[0]].operands;
  if (graph[sides[1]].kind != Kind::Member)
    return std::nullopt;
  int fold = graph[sides[1]].operands[0];
  bool matches = combiners[graph[fold].id].plainOp() == ScalarOp::Maximum && graph[fold].operands[0] == sides[0];
  return matches ? std::optional(fold) : std::nullopt;
}

int rescaled(ElementGraph& graph, int sum, int own, int whole) {
  using enum ScalarOp;
  DType dtype = graph[sum].dtype;
  int isEmpty = graph.apply(Equal, {own, graph.constant(Scalar::fromReal(dtype, -HUGE_VAL))}, DType::Bool);
  int factor = graph.apply(Exp, {graph.apply(Subtract, {own, whole}, dtype)}, dtype);
  return graph.apply(
      Multiply, {graph.apply(Where, {isEmpty, graph.constant(Scalar::fromBits(dtype, 0)), sum}, dtype), factor}, dtype);
}

void mergeReductions(ElementGraph& graph, std::vector<Combiner>& combiners, const IsEmpty& isEmpty) {
  moveDivisions(graph, combiners, isEmpty);
  std::set<int> totals;
  for (const Node& node : graph.nodes()) {
    if (!isSum(node, combiners))
      continue;
    if (std::optional<int> maximum = maximumInProduct(graph, combiners, node.operands[0]))
      combiners[node.id].follows = graph[*maximum].id;
    if (maximumUnder(graph, combiners, node.operands[0]))
      totals.insert(node.id);
  }
  // Such a total lies between 1 and the length of the row. So its reciprocal is safe to take once, and its terms may
  // skip the care that makes small exponentials accurate, unless something else needs them anyway.
  std::set<int> shared;
  for (const Node& node : graph.nodes())
    for (int operand : node.operands)
      if (node.kind != Kind::Fold && is(graph[operand], ScalarOp::Exp))
        shared.insert(operand);
  // A kernel with products sees to that later.
  std::set<int> cheap;
  for (const Node& node : graph.find(Kind::Product).empty() ? graph.nodes() : std::vector<Node>())
    if (node.kind == Kind::Fold && totals.contains(node.id) && graph[node.operands[0]].dtype == DType::F32 &&
        !shared.contains(node.operands[0]))
      cheap.insert(node.id);
  graph = graph.edited([&](Node& node, ElementGraph& into) {
    if (node.kind == Kind::Fold && cheap.contains(node.id)) {
      int difference = into[node.operands[0]].operands[0];
      int exponent =
          into.apply(ScalarOp::Multiply, {difference, into.constant(Scalar::fromReal(DType::F32, std::numbers::log2e))},
                     DType::F32);
      node.operands[0] = into.add({Kind::Apply, DType::F32, ScalarOp::Exp2, {exponent}, Node::MayFlush});
    } else if (is(node, ScalarOp::Divide) && into[node.operands[1]].kind == Kind::Member &&
               totals.contains(into[into[node.operands[1]].operands[0]].id)) {
      node.op = ScalarOp::Multiply;
      node.operands[1] =
          into.apply(ScalarOp::Divide, {into.constant(Scalar::fromReal(node.dtype, 1)), node.operands[1]}, node.dtype);
    }
  });
  graph = graph.edited([&](Node& node, ElementGraph& into) {
    if (node.kind == Kind::Member && combiners[into[node.operands[0]].id].follows)
      node = unlessEmpty(into, node, isEmpty);
  });
}

} // namespace weft::codegen

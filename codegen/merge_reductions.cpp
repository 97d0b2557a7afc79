#include "codegen/merge_reductions.h"

#include <set>

namespace weft::codegen {
namespace {

using Kind = Node::Kind;

bool is(const Node& node, ScalarOp op) { return node.kind == Kind::Apply && node.op == op && isFloat(node.dtype); }

/// Whether a combiner is just this op of its two operands.
bool isPlain(const Combiner& combiner, ScalarOp op) {
  const std::vector<Node>& nodes = combiner.graph.nodes();
  return nodes.size() == 4 && nodes[1].kind == Kind::Argument && is(nodes[2], op) && nodes[2].operands[0] != nodes[2].operands[1];
}

/// For `exp(x - max(x))`, the fold that takes the maximum.
std::optional<int> maximumUnder(const ElementGraph& graph, const std::vector<Combiner>& combiners, int factor) {
  if (!is(graph[factor], ScalarOp::Exp) || !is(graph[graph[factor].operands[0]], ScalarOp::Subtract))
    return std::nullopt;
  const std::vector<int>& sides = graph[graph[factor].operands[0]].operands;
  if (graph[sides[1]].kind != Kind::Member)
    return std::nullopt;
  int fold = graph[sides[1]].operands[0];
  bool matches = isPlain(combiners[graph[fold].id], ScalarOp::Maximum) && graph[fold].operands[0] == sides[0];
  return matches ? std::optional(fold) : std::nullopt;
}

/// The same for a product with such a factor, whose other factors need no reduction.
std::optional<int> maximumInProduct(const ElementGraph& graph, const std::vector<Combiner>& combiners, int term) {
  if (!is(graph[term], ScalarOp::Multiply))
    return maximumUnder(graph, combiners, term);
  for (int side : {0, 1}) {
    std::vector<bool> needed = graph.needs({&graph[term].operands[1 - side], 1}, false);
    bool independent = true;
    for (int member : graph.find([](const Node& node) { return node.kind == Kind::Member; }))
      independent = independent && !needed[member];
    if (auto fold = independent ? maximumInProduct(graph, combiners, graph[term].operands[side]) : std::nullopt)
      return fold;
  }
  return std::nullopt;
}

} // namespace

void mergeReductions(ElementGraph& graph, std::vector<Combiner>& combiners) {
  std::set<int> totals;
  for (const Node& node : graph.nodes()) {
    if (node.kind != Kind::Fold || combiners[node.id].identity.empty() || !isPlain(combiners[node.id], ScalarOp::Add))
      continue;
    if (std::optional<int> maximum = maximumInProduct(graph, combiners, node.operands[0]))
      combiners[node.id].follows = graph[*maximum].id;
    if (maximumUnder(graph, combiners, node.operands[0]))
      totals.insert(node.id);
  }
  // Such a total lies between 1 and the length of the row, so its reciprocal is safe to take once.
  graph = graph.edited([&](Node& node, ElementGraph& into) {
    if (!is(node, ScalarOp::Divide) || into[node.operands[1]].kind != Kind::Member || !totals.contains(into[into[node.operands[1]].operands[0]].id))
      return;
    node.op = ScalarOp::Multiply;
    node.operands[1] = into.apply(ScalarOp::Divide, {into.constant(Scalar::fromReal(node.dtype, 1)), node.operands[1]}, node.dtype);
  });
}

} // namespace weft::codegen

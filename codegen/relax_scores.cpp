#include "codegen/relax_scores.h"

#include "codegen/merge_reductions.h"
#include "codegen/products.h"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace weft::codegen {
namespace {

using Kind = Node::Kind;
using enum ScalarOp;

bool is(const Node& node, ScalarOp op) { return node.kind == Kind::Apply && node.op == op; }

std::optional<Size> asIndex(const Node& node) {
  if (node.kind == Kind::Index && !ElementGraph::usesBound(node.index))
    return node.index;
  bool isSmall = node.kind == Kind::Constant && node.dtype == DType::I64 && node.constant.integer() > -(1 << 18) &&
                 node.constant.integer() < 1 << 18;
  return isSmall ? std::optional<Size>(node.constant.integer()) : std::nullopt;
}

/// Sums and comparisons of positions become sizes, which are computed in 32 bits where they fit.
void foldIndices(ElementGraph& graph) {
  graph = graph.edited([](Node& node, ElementGraph& into) {
    std::optional<Size> a, b;
    if (node.kind != Kind::Apply || node.operands.size() != 2 || !(a = asIndex(into[node.operands[0]])) ||
        !(b = asIndex(into[node.operands[1]])))
      return;
    if (node.op == Add || node.op == Subtract)
      node = {.kind = Kind::Index, .dtype = DType::I64, .index = node.op == Add ? *a + *b : *a - *b};
    else if (node.op == Less || node.op == LessEqual)
      node = {.kind = Kind::Holds, .provided = {*b - *a - (node.op == Less ? 1 : 0)}};
    else if (node.op == Greater || node.op == GreaterEqual)
      node = {.kind = Kind::Holds, .provided = {*a - *b - (node.op == Greater ? 1 : 0)}};
  });
}

/// Whether a node is the same everywhere in the kernel.
bool isUniform(const ElementGraph& graph, int node) {
  const Node& own = graph[node];
  return own.kind == Kind::Constant || own.kind == Kind::HostScalar ||
         (own.kind == Kind::Apply && own.operands.size() == 2 && isUniform(graph, own.operands[0]) &&
          isUniform(graph, own.operands[1]));
}

/// For a product with one uniform factor: the other factor, and that one.
std::optional<std::pair<int, int>> asScaling(const ElementGraph& graph, const Node& node) {
  for (int side = 0; side < 2 && is(node, Multiply); ++side)
    if (isUniform(graph, node.operands[side]) && !isUniform(graph, node.operands[1 - side]))
      return std::pair(node.operands[1 - side], node.operands[side]);
  return std::nullopt;
}

/// x / a * b -> x * (b / a), and a rough tanh. Written op by op, each of those would round to 16 bits.
void approximate(Space& space) {
  std::vector<bool> before = space.graph.needs(space.graph.find(Kind::Fold), false, productMarks(space.graph));
  std::vector<bool> ofProduct;
  for (const Node& node : space.graph.nodes())
    ofProduct.push_back(node.kind == Kind::Product ||
                        std::ranges::any_of(node.operands, [&](int x) -> bool { return ofProduct[x]; }));
  space.graph = space.graph.edited([&, number = -1](Node& node, ElementGraph& into) mutable {
    if (++number; !before[number] || !ofProduct[number] || node.dtype != DType::F32)
      return;
    if (is(node, Tanh))
      node.id = Node::Rough;
    if (is(node, Divide) && isUniform(into, node.operands[1])) {
      node.op = Multiply;
      node.operands[1] =
          into.apply(Divide, {into.constant(Scalar::fromReal(DType::F32, 1)), node.operands[1]}, DType::F32);
    }
    if (auto outer = asScaling(into, node))
      if (auto inner = asScaling(into, into[outer->first]))
        node.operands = {inner->first, into.apply(Multiply, {inner->second, outer->second}, DType::F32)};
  });
}

/// A node times log2(e), if that takes no more instructions. A sum is left alone: it may hold the lowest float, as a
/// mask, and would overflow.
std::optional<int> inBase2(ElementGraph& graph, int number) {
  Node node = graph[number];
  if (node.kind == Kind::Constant && std::isinf(node.constant.real()))
    return number;
  if (auto scaling = asScaling(graph, node)) {
    int log2e = graph.constant(Scalar::fromReal(DType::F32, std::numbers::log2e));
    return graph.apply(Multiply, {scaling->first, graph.apply(Multiply, {scaling->second, log2e}, DType::F32)},
                       DType::F32);
  }
  if (!is(node, Where))
    return std::nullopt;
  std::optional<int> a = inBase2(graph, node.operands[1]), b = a ? inBase2(graph, node.operands[2]) : std::nullopt;
  return b ? std::optional(graph.apply(Where, {node.operands[0], *a, *b}, DType::F32)) : std::nullopt;
}

/// exp(x - max(x)) -> exp2(y - max(y)) with y = x log2(e), or else exp2((x - max(x)) log2(e))
void useBase2(Space& space) {
  struct Leader {
    int score;
    bool isScaled;
    int maximum = -1;
  };
  const ElementGraph& graph = space.graph;
  std::vector<Combiner>& combiners = space.fold->combiners;
  std::map<int, Leader> leaders;
  space.graph = graph.edited([&, number = -1](Node& node, ElementGraph& into) mutable {
    auto times = [&](int x, double factor) {
      return Node{Kind::Apply, DType::F32, Multiply, {x, into.constant(Scalar::fromReal(DType::F32, factor))}};
    };
    std::optional<int> under = maximumUnder(graph, combiners, ++number);
    if (node.kind == Kind::Fold && into[node.operands[0]].dtype == DType::F32 &&
        std::ranges::contains(combiners, node.id, &Combiner::follows)) {
      std::optional<int> scaled = inBase2(into, node.operands[0]);
      leaders[number] = {node.operands[0] = scaled.value_or(node.operands[0]), scaled.has_value()};
      combiners[node.id].isBase2 = scaled.has_value();
    } else if (node.kind == Kind::Member && leaders.contains(graph[number].operands[0])) {
      Leader& leader = leaders[graph[number].operands[0]];
      leader.maximum = into.add(node);
      node = leader.isScaled ? times(leader.maximum, std::numbers::ln2) : node;
    } else if (under && leaders.contains(*under)) {
      const Leader& leader = leaders[*under];
      int exponent = into.apply(Subtract, {leader.score, leader.maximum}, DType::F32);
      node = {Kind::Apply,
              DType::F32,
              Exp2,
              {leader.isScaled ? exponent : into.add(times(exponent, std::numbers::log2e))},
              Node::MayFlush};
    }
  });
}

/// A product with each factor exp(x) as exp2(x log2(e)).
int withRoughExponentials(ElementGraph& graph, int number, int depth) {
  constexpr int deepest = 6;
  Node node = graph[number];
  if (is(node, Exp) && node.dtype == DType::F32) {
    int log2e = graph.constant(Scalar::fromReal(DType::F32, std::numbers::log2e));
    return graph.add({Kind::Apply,
                      DType::F32,
                      Exp2,
                      {graph.apply(Multiply, {node.operands[0], log2e}, DType::F32)},
                      Node::MayFlush});
  }
  if (depth == deepest || (!is(node, Multiply) && !is(node, Where)))
    return number;
  for (int& operand : node.operands)
    operand = withRoughExponentials(graph, operand, depth + 1);
  return graph.add(node);
}

/// Weights that are only rounded to 16 bits and multiplied can take the exponential that a softmax's do.
void roughenWeights(Space& space) {
  const std::vector<Combiner>& combiners = space.fold->combiners;
  if (combiners.size() != 1 || !combiners[0].factors || bytesOf(combiners[0].factors->dtype) != 2)
    return;
  space.graph = space.graph.edited([](Node& node, ElementGraph& into) {
    if (node.kind != Kind::Fold)
      return;
    Node term = into[node.operands[0]];
    term.operands[0] = withRoughExponentials(into, term.operands[0], 0);
    node.operands[0] = into.add(term);
  });
}

} // namespace

void relaxScores(Space& space) {
  foldIndices(space.graph);
  if (space.fold && space.products->isNarrow)
    approximate(space);
  if (space.fold) {
    useBase2(space);
    roughenWeights(space);
  }
  space.graph = space.graph.pruned();
}

} // namespace weft::codegen

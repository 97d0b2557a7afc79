// A contract becomes a product node, or if it ends a stream, a sum along the kernel's rows.

#include "codegen/flattener.h"
#include "codegen/products.h"
#include "ir/fail.h"
#include "passes/streams.h"

namespace weft::codegen {

using namespace dialect;
using Kind = Node::Kind;

int Flattener::contract(ContractOp op, const Site& site) {
  std::optional<Shape> position = axes_.enter(op, site.position);
  if (!position)
    bug("a contract was fused into a kernel that has no place for it");
  space_.addAxes(axes_.extents());
  const Size& depth = shapeOf(op.getLhs()).back();
  if (!passes::endsStream(op))
    space_.addVariable(ProductGraph::depth(), depth);
  auto operand = [&](unsigned number) {
    mlir::Value tensor = op.getOperand(number);
    return valueAt(tensor, {passes::KernelAxes::tidy(ContractOp::positionIn(number, *position), shapeOf(tensor)), {}});
  };
  DType given = dtypeOf(op.getLhs()), result = computeType(dtypeOf(op));
  DType sums = bytesOf(result) < 4 ? DType::I32 : result, factors = computeType(given) == sums ? given : sums;
  auto factor = [&](unsigned number) { return cast(cast(operand(number), given), factors); };

  if (!passes::endsStream(op)) {
    space_.products = {.tf32 = op.getTf32(), .isNarrow = isNarrowFloat(dtypeOf(op))};
    return cast(graph_.add({.kind = Kind::Product, .dtype = sums, .operands = {factor(0), factor(1)}, .index = depth}),
                result);
  }
  if (!space_.fold)
    space_.fold = Folding{};
  // The left operand is rounded after any factor of its row has moved out.
  int weight = cast(operand(0), sums);
  if (const Node& node = graph_[weight]; node.kind == Kind::Apply && node.op == ScalarOp::Cast)
    if (const Node& rounded = graph_[node.operands[0]]; rounded.kind == Kind::Apply && rounded.op == ScalarOp::Cast &&
                                                        rounded.dtype == given &&
                                                        graph_[rounded.operands[0]].dtype == sums)
      weight = rounded.operands[0];
  int term = graph_.apply(ScalarOp::Multiply, {weight, cast(factor(1), sums)}, sums);
  Combiner& sum = space_.fold->combiners.emplace_back(Combiner::plain(ScalarOp::Add, Scalar::fromBits(sums, 0)));
  sum.factors = {factors, op.getTf32()};
  int fold =
      graph_.add({.kind = Kind::Fold, .operands = {term}, .id = static_cast<int>(space_.fold->combiners.size()) - 1});
  return graph_.add({.kind = Kind::Member, .dtype = sums, .operands = {fold}});
}

} // namespace weft::codegen

#include "passes/hint_expands.h"

#include "dialects/module.h"
#include "passes/composer.h"

namespace weft::passes {
namespace {

using namespace dialect;

/// The offsets as i64, with 0 in place of any that is wrong.
mlir::Value checkedOffsets(Composer& composer, ExpandOp expand, const Size& entries) {
  mlir::Value offsets = expand.getOffsets();
  const Shape& shape = shapeOf(offsets);
  Size own = IndexMap::operand(0), previous = IndexMap::operand(1), number = IndexMap::operand(2);
  mlir::Value before = composer.read(offsets, shape, {{IndexMap::axis(0) - 1}, Boundary::Constant});
  Size highest = entries * min(number, 1), lowest = entries * max(number - shape[0] + 2, 0);
  mlir::Value valid = composer.holds({offsets, before, composer.iota(shape, IndexMap::axis(0))},
                                     {own, own - previous, highest - own, own - lowest});
  return composer.check(composer.compute(offsets, own), valid, badOffsets(expand));
}

} // namespace

bool hintExpands(ProgramOp program) {
  bool changed = false;
  for (ExpandOp expand : program.body().getOps<ExpandOp>()) {
    Composer composer(expand);
    const Size& entries = shapeOf(expand.getSegment())[0];
    // A group takes its entries in order, and searches only for the first of each segment.
    bool isGrouped = llvm::any_of(program.body().getOps<GroupOp>(),
                                  [&](GroupOp group) { return shapeOf(group.getOperand(0))[0] == entries; });
    int stride = isGrouped ? ExpandOp::coarseStride : ExpandOp::fineStride;
    mlir::Value keys = composer.iota({expand.hintCount(stride)}, IndexMap::axis(0) * stride);
    expand.getNearMutable().assign(composer.search(checkedOffsets(composer, expand, entries), keys, true));
    changed = true;
  }
  return changed;
}

} // namespace weft::passes

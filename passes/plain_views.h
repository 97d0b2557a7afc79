#pragma once

#include "dialects/dialect.h"

namespace weft::passes {

/// The view that makes a value, if that has no boundary to see to.
inline dialect::ViewOp plainView(mlir::Value value) {
  auto view = value.getDefiningOp<dialect::ViewOp>();
  return view && view.getMap().getValue().boundary == Boundary::Unchecked ? view : nullptr;
}

/// Where a position of such a view lies in its source.
inline Shape inSource(dialect::ViewOp view, const Shape& position) {
  return substitute(view.getMap().getValue().coordinates, IndexMap::at(position));
}

} // namespace weft::passes

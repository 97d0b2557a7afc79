#pragma once

#include "passes/kernel_axes.h"

#include <llvm/ADT/DenseSet.h>

namespace weft::passes {

/// The ops that fusion has gathered for one kernel so far.
struct Group {
  Shape shape;
  int order; ///< Groups made earlier run later.
  KernelAxes axes{shape};
  std::vector<mlir::Operation*> ops = {};
  std::vector<mlir::Value> stored = {};
  llvm::DenseSet<mlir::Value> inputs = {};
  std::int64_t size = 0;
  /// It combines into places that other threads may too, which a CPU does on one thread.
  bool collides = false;
  /// The expands that it reads at other entries than its own, and must search for.
  llvm::DenseSet<mlir::Operation*> searching = {};
};

/// One way in which a kernel reads an op's result.
struct Demand {
  Group* group;
  /// The element, in terms of the kernel's axes. Past a gather or a boundary rule, it is one symbol for the way there.
  Shape position = KernelAxes::origin(group->shape);
  /// How many index maps on the way divide or fold their coordinates, each of which multiplies the size of the
  /// expressions.
  int nesting = 0;
  /// On the way to an operand of a contract, which a few threads make for each tile: what an instruction there costs.
  std::optional<Size> staging = {};
  bool sameElement(const Demand& other) const {
    return group == other.group && position == other.position && staging.has_value() == other.staging.has_value();
  }
};

} // namespace weft::passes

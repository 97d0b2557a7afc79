#pragma once

// A kernel with products, as plain data. Its last three axes are its rows, its values and its columns.
//
// The products are computed for rows × columns. Without folds, that is what the kernel stores. Folds run along the
// columns, and one of them may be a second product, whose own columns are the values.

#include "codegen/space.h"

namespace weft::codegen {

/// Gives a space those axes. `plane` has the coordinates along the first product's rows and columns, and the others
/// are 0 where there is no such axis.
void arrangeProducts(Space& space, const Shape& plane, const std::optional<Size>& folded, const Size& value);

/// For each node, whether it is a product.
std::vector<bool> productMarks(const ElementGraph& graph);

/// An operand of a product, which a schedule brings onto the chip tile by tile.
struct Factor {
  int node;
  /// Its axis that the result has too, and the one that is summed over.
  Size own, summed;
  /// Neighbours in memory lie along the summed axis, as far as its loads say.
  bool runsAlongSum = true;
  /// The faults that its loads can raise.
  std::vector<int> faults = {};
};

struct ProductGraph {
  explicit ProductGraph(const Space& space);

  /// The axis that products sum over. It is none of the space's own.
  static Size depth() { return IndexMap::axis(depthAxis); }
  static constexpr int depthAxis = 2 * maxRank;
  Size extentOf(const Size& axis) const;
  /// A position with these coordinates along the leading axes, and 0 along the others.
  static Shape at(Shape leading);
  Shape with(Shape position, const Size& axis, const Size& coordinate) const;

  static Size along(const Shape& position, const Size& axis) { return axis.substitute(IndexMap::at(position)); }

  const Space& space;
  Size row, value, column;
  Shape batch;
  Size rows, values, columns, depthLength;

  std::vector<int> products;
  /// The distinct operands, and which of them each product takes.
  std::vector<Factor> factors;
  std::vector<std::pair<int, int>> pairs;
  DType sums;

  /// The fold that is a second product, the node of its left operand, and its right one.
  struct Second {
    int fold, weights;
    Factor factor;
    DType dtype;
    bool tf32;
  };
  std::optional<Second> second;
  /// For each fold, the sweep over the columns that takes it.
  std::map<int, int> sweeps;
  int sweepCount = 0;

  /// The effects that happen at each column of a fold, and those that follow it.
  std::vector<int> faults, epilogue;
};

/// Has a first kernel store one of the factors, in aligned lines, for the products to load.
std::vector<Pass> storeFactor(const Space& space, int number, const AddScratch& addScratch);

/// Cuts the columns of a kernel with folds, or else the depth, into parts. A second kernel joins those.
std::vector<Pass> splitProducts(const Space& space, const Size& partLength, const AddScratch& addScratch);

} // namespace weft::codegen

#pragma once

// What the files of `flatten` share.

#include "codegen/merge_reductions.h"
#include "codegen/storage.h"
#include "passes/kernel_axes.h"

namespace weft::codegen {

class Flattener {
public:
  Flattener(dialect::KernelOp kernel, const Storage& storage, Space& space)
      : kernel_(kernel), storage_(storage), space_(space), graph_(space.graph), axes_(space.extents()) {}

  void run();

private:
  /// A position in a tensor. It is inside the tensor wherever the conditions hold, and is not to be touched elsewhere.
  struct Site {
    Shape position, provided;
    friend bool operator==(const Site&, const Site&) = default;
  };

  int cast(int node, DType dtype) { return graph_.apply(ScalarOp::Cast, {node}, dtype); }
  int widened(int node) { return cast(node, computeType(graph_[node].dtype)); }
  int storedAt(mlir::Value tensor, const Site& site) { return cast(valueAt(tensor, site), dialect::dtypeOf(tensor)); }
  int zero(mlir::Value like) { return graph_.constant(Scalar::fromBits(computeType(dialect::dtypeOf(like)), 0)); }

  int holds(const Shape& conditions) { return graph_.add({.kind = Node::Kind::Holds, .provided = conditions}); }

  // flatten.cpp
  void store(mlir::Value result, mlir::Value value, const Site& site);
  void faultUnless(int condition, const Site& site, mlir::Operation* op);
  Node access(Node::Kind kind, mlir::Value tensor, const Site& site);
  /// Returns the node for an element, in the tensor's compute type.
  int valueAt(mlir::Value tensor, const Site& site);
  std::vector<int> valuesAt(mlir::ValueRange tensors, const Site& site);
  /// Adds a scalar body to a graph, and returns what it yields.
  std::vector<int> evaluate(ElementGraph& graph, mlir::Block& body, const std::vector<int>& arguments);
  int check(dialect::CheckOp op, const Site& site);

  // flatten_folds.cpp
  IsEmpty emptiness() const;
  void arrangeFold();
  std::vector<int> fold(mlir::Operation* op, const Site& site);
  int nest(int term, Combiner combiner, const Size& length);
  int nested(mlir::Operation* op, const Shape& position);
  int offsetAt(mlir::Value offsets, const Size& number);
  void checkOffsets(mlir::Operation* op, mlir::Value offsets, const Size& segment, const Size& entries);
  void startSegments(mlir::Operation* op);
  /// The kernel's axes are the segments and the entries.
  void runGroup(dialect::GroupOp op);
  ElementGraph graphOf(mlir::Block& combiner);
  Combiner combinerOf(mlir::Operation* op);
  Combiner orderOf(dialect::SortOp sort);

  // flatten_products.cpp
  int contract(dialect::ContractOp op, const Site& site);

  // flatten_indexing.cpp
  int read(const dialect::Indexing& indexing, const Site& site);
  /// Goes through an op's index map and boundary rule to the site in its target.
  Site follow(const dialect::Indexing& indexing, const Site& site, Shape* insideOut = nullptr);
  /// If all that a checked gather does with an index is to use it as one coordinate, the extent there.
  std::optional<Size> checkedExtent(const dialect::Indexing& indexing, const Size& index) const;
  /// Reports an index that is out of range, and gives one that is not. The loads then need no branch, which would keep
  /// them from overlapping.
  int clamp(int index, const Size& n, const Site& site, mlir::Operation* op);
  /// Has the host bring a run-time offset near the tensor, with the same result, so that one 32-bit kernel serves an
  /// offset of any magnitude.
  Size limitOffset(Boundary boundary, const Size& c, const Size& n);
  Size applyBoundary(Boundary boundary, const Size& c, const Size& n);
  Node search(mlir::Value sorted, bool right, int key, const std::vector<int>& range, const Site& site);
  std::vector<int> expand(dialect::ExpandOp op, const Site& site);
  /// Searches the offsets, in words wherever those will do.
  int segmentOf(dialect::ExpandOp op, const Site& site);

  dialect::KernelOp kernel_;
  const Storage& storage_;
  Space& space_;
  ElementGraph& graph_;
  passes::KernelAxes axes_;
  bool reversed_ = false;
  /// Inside a segment, the axis of the entries.
  Size faultAxis_ = 0;
  /// The loads of the segment's two offsets.
  std::array<Node, 2> ends_{};
  /// Set inside a nested reduce.
  std::optional<Size> nestedLength_;
  std::map<mlir::Operation*, std::vector<std::pair<Site, std::vector<int>>>> known_;
};

} // namespace weft::codegen

#pragma once

// Imports upstream MLIR by calling the user-level ops for it, as a user's own trace would.

#include "ops/aliases.h"

#include <mlir/IR/AffineExpr.h>

namespace weft::ops {

/// Lets a context parse them. A dialect is loaded only once text uses it.
void allowUpstreamDialects(mlir::MLIRContext& context);
/// `top` holds functions. Arguments take their names from `text`.
Program importLinalg(mlir::Block& top, std::string_view text, std::string_view fileName);

class Importer {
public:
  explicit Importer(Builder& builder);

  void bind(mlir::Value value, const Tensor& tensor) { values_.insert_or_assign(value, tensor); }
  bool knows(mlir::Value value) const { return values_.contains(value); }
  /// In a structured op's body, a value is a tensor with an axis for each loop, of one element where it does not vary.
  Tensor operator[](mlir::Value value) const;
  Tensor operator[](mlir::OpFoldResult value) const;
  std::vector<Tensor> operator[](mlir::ValueRange values) const;
  /// These refuse a value that depends on data.
  Size sizeOf(const Tensor& value) const;
  Shape sizesOf(llvm::ArrayRef<mlir::OpFoldResult> values) const;
  /// Signless integers are signed, and an index is an i64.
  DType dtypeOf(mlir::Type type) const;

  /// Makes an op the one that is being imported.
  void open(mlir::Operation* op);
  void import(mlir::Operation* op);
  /// Returns what the terminator gives.
  std::vector<Tensor> import(mlir::Block& block, const std::vector<Tensor>& arguments);

  /// Throws, naming the op that is being imported and its place.
  [[noreturn]] void unsupported(std::string_view what = "") const;
  /// Makes it a requirement of the program.
  void require(const Condition& condition, std::string_view otherwise) const;

private:
  std::optional<std::vector<Tensor>> resultsOf(mlir::Operation* op);

  llvm::DenseMap<mlir::Value, Tensor> values_;
  /// The op that is being imported, after those that hold it or called it.
  std::vector<mlir::Operation*> open_;
  std::int64_t imported_ = 0;
};

// Each of these gives nothing for an op that is not of its kind.

/// An op of `arith`, `math`, `complex` or `affine`, on other operands than its own if need be.
std::optional<Tensor> importScalar(Importer& in, mlir::Operation* op, const std::vector<Tensor>& operands);
std::optional<Tensor> importTensor(Importer& in, mlir::Operation* op);
std::optional<std::vector<Tensor>> importStructured(Importer& in, mlir::Operation* op);

/// The value of an integer, a float or a pair of floats.
Scalar scalarOf(mlir::Attribute attribute, DType dtype);
/// With these values for its dimensions and then its symbols.
Tensor evaluateAffine(mlir::AffineExpr expression, const std::vector<Tensor>& values, std::size_t dimensions);

} // namespace weft::ops

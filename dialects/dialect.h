#pragma once

#include "dialects/attributes.h"
#include "ir/guards.h"

#include <mlir/Bytecode/BytecodeOpInterface.h>
#include <mlir/IR/Builders.h>
#include <mlir/IR/BuiltinOps.h>
#include <mlir/IR/Dialect.h>
#include <mlir/IR/OpImplementation.h>

namespace weft::dialect {

/// Scalars use MLIR's builtin types: `i1` for bool, signless integers for signed ones.
mlir::Type scalarType(mlir::MLIRContext* context, DType dtype);
std::optional<DType> scalarDType(mlir::Type type);

} // namespace weft::dialect

#include <weft_dialect.h.inc>
#define GET_TYPEDEF_CLASSES
#include <weft_types.h.inc>
#define GET_ATTRDEF_CLASSES
#include <weft_attrs.h.inc>
#define GET_OP_CLASSES
#include <weft_ops.h.inc>

namespace weft::dialect {

/// A map's tensor operands, times their strides, must fit a kernel's parameter space.
inline constexpr std::size_t maxMapOperands = 256;
/// A state lives in each thread's registers, several times over.
inline constexpr std::size_t maxStateMembers = 32;

inline bool isTensor(mlir::Value value) { return llvm::isa<TensorType>(value.getType()); }
inline const Shape& shapeOf(mlir::Value value) { return llvm::cast<TensorType>(value.getType()).getShape(); }
/// The dtype of a scalar or of a tensor's elements.
DType dtypeOf(mlir::Value value);
inline Size bytesOf(mlir::Value tensor) { return product(shapeOf(tensor)) * bytesOf(dtypeOf(tensor)); }

std::optional<ScalarOp> scalarOpOf(mlir::Operation* op);
/// The tensor that this one is a plain cast or copy of, or null.
mlir::Value castSource(mlir::Value tensor);
/// A constant, a size, a row of the op table or a call of a user's function.
bool isScalarOp(mlir::Operation* op);
/// The value of a constant.
std::optional<Scalar> constantOf(mlir::Value value);

mlir::Value createScalarOp(mlir::OpBuilder& builder, mlir::Location location, ScalarOp op, mlir::ValueRange operands,
                           DType result);
mlir::Value createConstant(mlir::OpBuilder& builder, mlir::Location location, const Scalar& value);
/// A map with an empty body that takes one scalar for each input.
MapOp createMap(mlir::OpBuilder& builder, mlir::Location location, mlir::ValueRange inputs, mlir::TypeRange results);
/// A map that yields its input: a copy, wherever it is stored.
mlir::Value createCopy(mlir::OpBuilder& builder, mlir::Location location, mlir::Value tensor);
bool isCopy(mlir::Operation* op);

/// What a reduce, a scan or a sort runs over; null for any other op.
const Fold* foldOf(mlir::Operation* op);
/// The operands of such an op, without a reduce's offsets.
inline mlir::OperandRange membersOf(mlir::Operation* op) { return op->getOperands().take_front(op->getNumResults()); }
/// The offsets that an expand, a group or a reduce over segments has; null for any other op.
mlir::Value offsetsOf(mlir::Operation* op);
/// The shape of a reduce's results.
Shape reducedShape(Shape shape, const Fold& fold, mlir::Value offsets);
/// The op of the table that a combiner of two scalars is, if it is just one, and one that commutes.
std::optional<ScalarOp> plainOpOf(mlir::Region& combiner);
/// The shape without these axes.
Shape withoutAxes(const Shape& shape, llvm::ArrayRef<int> axes);

/// Whether the op's result is its first operand with some elements changed.
inline bool isWrite(mlir::Operation* op) { return llvm::isa_and_nonnull<UpdateOp, ScatterOp>(op); }

/// What view, gather, update and scatter have in common: an index map from the positions of `domain` into `target`.
struct Indexing {
  static std::optional<Indexing> of(mlir::Operation* op);
  void setMap(const IndexMap& replacement) const;
  /// The leading axes of the domain, along which the indices vary.
  std::size_t entryRank() const;
  /// Whether a coordinate or a condition uses an index or one of those axes.
  bool usesEntry(const Size& size) const;

  mlir::Operation* op;
  const IndexMap& map;
  mlir::Value target;
  mlir::OperandRange indices;
  const Shape& domain;
};

/// The positions that computing an op visits: those of its result, of the value written, or of the keys grouped.
const Shape& iterationShape(mlir::Operation* op);

/// Every size that an op itself holds.
Shape sizesOf(mlir::Operation* op);
/// Whether a symbol is used by an op, by one inside it, or by a scalar that they take from outside.
bool usesSymbol(mlir::Operation* op, std::string_view symbol);
/// Tells the guards of the program's counts.
void addCounts(ProgramOp program, Guards& guards);

/// Replaces symbols in every type and index map of a program, and in its header.
void substituteSizes(ProgramOp program, const Size::Substitution& values);

/// `file:line`, or nothing if the location is unknown.
std::string describe(mlir::Location location);
/// The op that the user called there, if the program was traced.
std::string userOpAt(mlir::Location location);
/// ` (file:line)`, to end a message with.
std::string suffix(mlir::Location location);

} // namespace weft::dialect

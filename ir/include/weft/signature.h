#pragma once

#include <weft/scalar.h>
#include <weft/size.h>

#pragma GCC visibility push(default)
namespace weft {

/// An argument or a result of a program.
struct Parameter {
  std::string name;
  DType dtype = DType::F32;
  Shape shape = {};
  /// Passed by value. The name of an i64 scalar is also a size symbol.
  bool isScalar = false;
  /// The program writes to this argument.
  bool written = false;
  /// For generated inputs: integers lie in `[0, below)`.
  std::optional<Size> below = {};
  /// For generated inputs: the value of a scalar.
  std::optional<Scalar> example = {};

  /// For generated inputs: the integers rise from 0 to `below` itself, as offsets do.
  bool isOffsets = false;
  /// For a result whose size depends on data: its shape in terms of counts. `shape` is then the most it can be.
  std::optional<Shape> counted = {};

  bool isSymbol() const { return isScalar && dtype == DType::I64; }
  friend bool operator==(const Parameter&, const Parameter&) = default;
};
/// The type as written in a program, such as `f32[n, 4]`.
std::string toString(const Parameter& parameter);

/// What a program takes and gives.
struct Signature {
  /// For generated inputs: the value of a dimension that has no example.
  static constexpr std::int64_t defaultSize = 64;

  std::string name;
  std::vector<Parameter> arguments;
  std::vector<Parameter> results;
  /// Calls for which one of these is false are refused.
  std::vector<Condition> requirements;
  /// For generated inputs: the value of each size symbol that has one.
  std::map<std::string, std::int64_t, std::less<>> exampleSizes;
  /// The message for each op that can find bad data, such as an index out of range, in program order.
  std::vector<std::string> faults;

  /// For each count that a result's shape uses, the position of the `i64[]` result that holds it.
  std::map<std::string, std::size_t> counts = {};

  /// The symbols that a call gives values to: dimensions that are a bare name, and i64 scalars.
  std::vector<std::string> symbols() const;
  /// The arguments, then the results.
  std::vector<Parameter> buffers() const;
};

} // namespace weft
#pragma GCC visibility pop

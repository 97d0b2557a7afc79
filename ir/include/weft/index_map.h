#pragma once

#include <weft/scalar.h>
#include <weft/size.h>

#include <array>

#pragma GCC visibility push(default)
namespace weft {

/// What a read at a coordinate outside `[0, n)` gives. A write there is an error if checked and is otherwise dropped.
enum class Boundary : std::uint8_t {
  Checked,   ///< An error.
  Constant,  ///< The fill value.
  Edge,      ///< The nearest element.
  Repeat,    ///< `c mod n`.
  Mirror,    ///< Reflection with period `2n - 2`, the edge not doubled.
  Unchecked, ///< The caller promises to stay inside.
};

inline constexpr std::array<std::string_view, 6> boundaryNames{"checked", "constant", "edge",
                                                               "repeat",  "mirror",   "unchecked"};
constexpr std::string_view toString(Boundary boundary) { return boundaryNames[static_cast<std::size_t>(boundary)]; }
std::optional<Boundary> parseBoundary(std::string_view name);

/// Sends each position in one tensor to coordinates in another.
struct IndexMap {
  /// In terms of `axis(k)`, `operand(k)` and the program's size symbols.
  Shape coordinates;
  Boundary boundary = Boundary::Checked;
  /// What a constant boundary reads; converted to the tensor's dtype.
  Scalar fill = 0;
  /// For writes: positions at which one of these sizes is negative are dropped.
  Shape provided = {};

  /// The position along axis `k`.
  static Size axis(int k);
  /// The value of the op's `k`th index tensor at this position.
  static Size operand(int k);
  static Shape axes(std::size_t rank);
  /// Binds the axes to a position and the operands to their values.
  static Size::Substitution at(const Shape& position, const Shape& operands = {});

  friend bool operator==(const IndexMap&, const IndexMap&) = default;
};

/// The row-major offset of a position, and back.
Size linearise(const Shape& position, const Shape& shape);
Shape delinearise(const Size& offset, const Shape& shape);

} // namespace weft
#pragma GCC visibility pop

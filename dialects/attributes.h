#pragma once

// The plain values that the dialect's types and attributes carry, and the hashes by which MLIR uniques them.

#include <weft/index_map.h>
#include <weft/scalar_op.h>
#include <weft/signature.h>

#include <llvm/ADT/Hashing.h>

namespace weft {

// NOLINTBEGIN(readability-identifier-naming): LLVM looks these up by name.
inline llvm::hash_code hash_value(const Size& size) { return size.hash(); }
inline llvm::hash_code hash_value(const Shape& shape) { return llvm::hash_combine_range(shape); }
inline llvm::hash_code hash_value(const Scalar& s) { return llvm::hash_combine(s.dtype(), s.bits(0), s.bits(1)); }
inline llvm::hash_code hash_value(const IndexMap& map) { return llvm::hash_combine(map.coordinates, map.boundary); }

namespace dialect {

/// The part of a program's signature that its ops and types do not already say.
struct Header {
  struct Argument {
    std::string name;
    std::optional<Size> below = {};
    std::optional<Scalar> example = {};
    bool isOffsets = false;
    friend bool operator==(const Argument&, const Argument&) = default;
  };
  std::string name;
  std::vector<Argument> arguments;
  std::vector<Condition> requirements;
  std::map<std::string, std::int64_t, std::less<>> exampleSizes;
  friend bool operator==(const Header&, const Header&) = default;
};
inline llvm::hash_code hash_value(const Header& header) { return llvm::hash_combine(header.name); }

/// What a reduce, a scan or a sort runs over.
struct Fold {
  /// In rising order. Only a reduce without offsets may have several.
  std::vector<int> axes;
  /// For a reduce, the state that the combiner ignores on either side. A scan needs none.
  std::vector<Scalar> identity = {};
  /// A promise that the order of the operands matters only to rounding.
  bool commutative = false;
  /// The scan starts from the end, or the sort descends.
  bool reverse = false;
  /// The reduce gives a result for each segment between two offsets.
  bool ragged = false;
  friend bool operator==(const Fold&, const Fold&) = default;
};
inline llvm::hash_code hash_value(const Fold& fold) { return llvm::hash_combine_range(fold.axes); }

/// The buffer in which a kernel's result is stored.
struct Place {
  enum class Kind : std::uint8_t { Argument, Result, Scratch };
  Kind kind;
  int index;
  friend bool operator==(const Place&, const Place&) = default;
};
using Places = std::vector<Place>;
inline llvm::hash_code hash_value(const Places& places) { return places.empty() ? 0 : places[0].index; }
// NOLINTEND(readability-identifier-naming)

} // namespace dialect
} // namespace weft

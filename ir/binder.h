#pragma once

#include <weft/buffer.h>
#include <weft/signature.h>

#include "ir/formulas.h"

#include <boost/container/small_vector.hpp>

namespace weft {

/// Values of sizes, by slot. Calls of ordinary programs fit without touching the heap.
using Slots = boost::container::small_vector<std::int64_t, 192>;

/// Checks calls against a signature and gives its symbols their values.
class Binder {
public:
  explicit Binder(Signature signature);

  const Signature& signature() const { return signature_; }
  /// The symbols, in the order of the first slots.
  const std::vector<std::string>& symbols() const { return symbols_; }

  /// Returns whether the arguments fit. If they do not and `why` is given, it receives the reason.
  bool bind(std::span<const Argument> arguments, Slots& slots, std::string* why = nullptr) const;
  /// Throws if the arguments do not fit.
  Slots bindOrFail(std::span<const Argument> arguments) const;
  /// A result's dtype and shape, as a dense buffer with no data.
  Buffer result(std::size_t index, const Slots& slots, Device device) const;
  /// Throws unless each of these buffers can hold its result.
  void checkResults(std::span<const Buffer> results, const Slots& slots) const;
  SymbolValues values(const Slots& slots) const;

private:
  std::string withValues(const std::string& text, const Shape& sizes, const Slots& slots) const;

  struct Source {
    std::size_t argument;
    int axis; ///< -1 for a scalar.
  };
  Signature signature_;
  std::vector<std::string> symbols_;
  std::vector<Source> sources_;
  Formulas formulas_;
  std::vector<std::vector<int>> argumentShapes_, resultShapes_;
  std::vector<int> requirements_;
};

} // namespace weft

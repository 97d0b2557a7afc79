#pragma once

#include <weft/size.h>

namespace weft {

/// What is known about symbols, and what follows from it for sizes.
///
/// A symbol is either a *host* symbol, fixed for a whole launch, or a *variable*, such as a loop index, which differs
/// from element to element. Every answer errs on the side of "not proved".
class Facts {
public:
  struct Range {
    Size low, high; ///< Both included.
  };

  void setMinimum(const std::string& hostSymbol, std::int64_t minimum);
  /// The bounds are in host symbols. Without them, the variable may be any 64-bit integer.
  void addVariable(const std::string& name, std::optional<Range> range);
  /// These facts, with `IndexMap::axis(k)` running along each axis of a shape.
  Facts over(const Shape& shape) const;

  bool varies(const Size& size) const;
  bool nonNegative(const Size& size) const;
  bool proves(const Condition& condition) const;

  /// Removes the divisions, remainders, minima and maxima that these facts decide.
  Size simplify(const Size& size) const;

  /// Bounds in host symbols, exact for a size that is linear in the variables. Empty if it is unbounded.
  std::optional<Range> range(const Size& size) const;

private:
  bool prove(const Size& size, int& fuel) const;
  bool proveWith(const Size::AtomRef& atom, const Size& coefficient, const Size& rest, int& fuel) const;
  Size simplifyDivision(Size::Kind kind, const Size& a, const Size& b) const;
  std::optional<Range> atomRange(const Size::AtomRef& atom) const;
  Range multiply(const Range& a, const Range& b) const;

  std::map<std::string, std::int64_t, std::less<>> minima_;
  std::map<std::string, std::optional<Range>, std::less<>> variables_;
};

/// Rewrites `a mod b` as `a - b * (a floordiv b)` where terms then cancel, as they do in a reshaped tensor's address.
/// The divisors must not be zero.
Size cancelRemainders(const Size& size);

/// True if no variable stands inside a division, remainder, minimum or maximum, or is multiplied by another.
bool isLinear(const Size& size, const Facts& facts);

} // namespace weft

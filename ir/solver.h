#pragma once

// Searches a box of symbols' values for a point at which conditions hold, by cutting it into halves and into residues.
// Like the algebra of sizes, it takes it that no divisor is zero where that matters.

#include "ir/formulas.h"

namespace weft {

/// Such a point, near zero, or nothing if there is none. Throws if that cannot be settled in a second or so.
std::optional<SymbolValues> findPoint(const SizeRanges& box, const std::vector<Condition>& conditions);

/// The largest value of a size at such points, or `least` if that is larger. Where that is too hard to settle, a little
/// more.
std::int64_t largestValue(const Size& size, const SizeRanges& box, const std::vector<Condition>& conditions,
                          std::int64_t least);

} // namespace weft

#include "ir/plan.h"

#include <bit>

namespace weft {

Reciprocal::Reciprocal(std::int64_t divisor) {
  if (divisor < 1 || divisor > INT32_MAX)
    return;
  auto d = static_cast<std::uint64_t>(divisor);
  shift = std::bit_width(d - 1);
  multiplier = static_cast<std::uint32_t>(((std::uint64_t{1} << (31 + shift)) + d - 1) / d);
}

Size workspaceFor(const std::vector<Size>& scratchBytes) {
  Size blocks = 0;
  for (const Size& bytes : scratchBytes)
    blocks = blocks + ceilDiv(bytes, scratchAlignment);
  return (blocks + min(blocks, 1)) * scratchAlignment;
}

} // namespace weft

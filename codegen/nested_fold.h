#pragma once

#include "codegen/tile.h"

namespace weft::codegen {

/// Gives each row's terms at these places along the nested axis, row by row.
using TermsAt = llvm::function_ref<std::vector<Element>(const Indices& scope, const Shape& places)>;

/// Has the lanes across a tile share a nested fold, and leaves the totals of its `rows` rows in each of them.
std::vector<Element> emitNestedFold(const Indices& indices, const Node& node, const Across& across, std::size_t rows,
                                    TermsAt termsAt);

} // namespace weft::codegen

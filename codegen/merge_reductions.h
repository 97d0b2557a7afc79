#pragma once

#include "codegen/element_graph.h"

namespace weft::codegen {

/// Adds a node that says whether the row has no elements. Null if it always has some.
using IsEmpty = std::function<int(ElementGraph&)>;

/// Finds each sum whose terms depend on an earlier maximum only through the factor `exp(x - maximum)`, and lets it
/// follow that maximum: a schedule may then take both in one sweep. A division by such a sum becomes a product.
///
/// This works on the graph, where views are gone, so it does not matter how the program spelt its broadcasts.
void mergeReductions(ElementGraph& graph, std::vector<Combiner>& combiners, const IsEmpty& isEmpty);

/// Such a sum over a part of a row, had it been taken against the maximum `whole` and not the part's `own`. A part that
/// is all -inf adds nothing to another.
int rescaled(ElementGraph& graph, int sum, int own, int whole);

/// For `exp(x - max(x))`, the fold that takes the maximum.
std::optional<int> maximumUnder(const ElementGraph& graph, const std::vector<Combiner>& combiners, int factor);

} // namespace weft::codegen

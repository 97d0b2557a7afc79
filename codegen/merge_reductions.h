#pragma once

#include "codegen/element_graph.h"

namespace weft::codegen {

/// Finds each sum whose terms depend on an earlier maximum only through the factor `exp(x - maximum)`, and lets it
/// follow that maximum: a schedule may then take both in one sweep. A division by such a sum becomes a product.
///
/// This works on the graph, where views are gone, so it does not matter how the program spelt its broadcasts.
void mergeReductions(ElementGraph& graph, std::vector<Combiner>& combiners);

} // namespace weft::codegen

#pragma once

#include "codegen/space.h"

namespace weft::codegen {

/// Gives the rows of a space bins on the chip, of which `count` are used, and has `first` add what each starts with to
/// the graph that runs before the row.
void addBins(Space& space, DType dtype, int capacity, const Size& count,
             const std::function<int(ElementGraph&)>& first);

/// If a map does nothing but combine many integers into few places, as a histogram does, makes it a tally: each part
/// of it combines into bins of its own, and then those into the places.
void tallyIfCrowded(Space& space);

} // namespace weft::codegen

#pragma once

#include "codegen/row_walker.h"

namespace weft::codegen {

/// Stands in for an expand's search where a team takes the entries in order. Each step reads on through the offsets
/// from where the last one stopped, a lane for each.
class Cursor {
public:
  /// Has no use unless the graph has such a search.
  explicit Cursor(RowWalker& walker);

  using Step = llvm::function_ref<Val(RowWalker&, TileValues&, Indices&, Val carried)>;
  /// Takes the team through a range of entries. Each step's tile has the search's results.
  Val walk(Val first, Val end, Val initial, Step step);

private:
  Val walkRuns(Val first, Val end, Val initial, Step step);
  /// How many offsets are not above the first entry of a range.
  Val start(Val first, Val end);
  /// Gives the tile the search's results, and returns the last of them.
  Val advance(TileValues& tile, const Indices& indices, Val passed);
  /// The largest index if there is none.
  Val offsetAt(Indices indices, Val number);

  RowWalker& w_;
  std::optional<int> search_;
};

} // namespace weft::codegen

#pragma once

#include "codegen/row_walker.h"

namespace weft::codegen {

/// A team's part of a reduce over segments: which segments and entries it has, and what becomes of their states.
class Part {
public:
  using States = std::map<int, State>;
  explicit Part(RowWalker& walker);

  /// If the team has a part, finds it and runs `body`.
  void ifPresent(llvm::function_ref<void()> body);
  /// Its first and last segments, which it may share with its neighbours, and the range of its entries.
  Val first, last, begin, end;

  /// This thread's number in the team.
  Size member() const { return team_.lane * schedule_.width + team_.column; }
  /// Binds the segment. One past the last stands in for it, so that it is safe to read.
  Indices at(Val segment) const;
  /// Asks the cache for a sector of them for each thread.
  void prefetchOffsets();
  /// Checks a segment, and returns the range of the entries that the part has of it.
  std::pair<Val, Val> take(Val segment);
  /// Runs the epilogue of a segment that lies wholly in the part, and leaves the states of any other to the join.
  void finish(Val segment, const States& states, Val condition);

private:
  void find(const Size& number);
  Vals offsetsOf(const Indices& indices) const;
  Vals segmentsAt(const Vals& items);
  void run(const Indices& indices, const States& states, const std::vector<int>& effects);

  RowWalker& w_;
  Kernel& k_;
  Team& team_;
  const FoldSchedule& schedule_;
  const Segments& segments_;
  /// The nodes of a segment's offsets.
  std::vector<int> ends_;
  /// The effects that happen once for a segment.
  std::vector<int> checks_, partials_, epilogue_;
};

/// The states of all folds one after another, as a loop carries them, and back.
Vals flatten(const Part::States& states);
Part::States unflatten(llvm::ArrayRef<Val> values, Part::States like);

} // namespace weft::codegen

#pragma once

#include "codegen/space.h"

namespace weft::codegen {

/// How a *team* of threads, or the lanes of one vector, shares the rows along the innermost axis.
///
/// The team takes a row in steps. In a step, lane `q` of warp `w` holds the positions
/// `((w * repeat + r) * lanes + q) * vector + v`, for `r < repeat` and `v < vector`.
struct FoldSchedule {
  int lanes = 1, repeat = 1, vector = 1;
  /// May depend on the length of the rows.
  Size warps = 1;
  int maxWarps = 1;
  /// The warps are spread evenly over a cluster of this many blocks.
  int blocks = 1;

  /// Where rows lie side by side in memory: the axis that they lie along, and how many a team takes at once, as
  /// `width` lanes with `depth` rows each.
  std::optional<int> sideAxis = {};
  int width = 1, depth = 1;
  /// If set, a team takes this many such groups of rows in turn, each for a stretch of so many positions.
  int groups = 0, stretch = 0;

  /// One step covers a row, whose values then stay in registers from one reduction to the next.
  bool resident = false;
  /// How far before its start each row is taken up, in terms of the axes, so that its vectors are aligned.
  Size skew = 0;
  /// Whole steps get a body of their own, with no test for the end of the row.
  bool peelsTail = false;
  /// The lanes are those of one whole warp, with one row, and can vote.
  bool votes = false;
  /// The scan is a running count of a bool, which a warp's vote gives.
  bool countsFlags = false;
  /// Each step of a scan is another block's, and looks back through this many levels of totals.
  int lookBackLevels = 0;
  /// With look-back, a warp takes its share of the step in this many rounds, and leaves each on the chip until the
  /// prefix is known. A block can then hold more than its registers do.
  int rounds = 1;
  /// How many whole groups of totals before its own a step reads one by one. At least 1.
  int recentGroups = 1;
  /// How many blocks should fit on a multiprocessor, which limits their registers; 0 leaves that to the assembler.
  int residentBlocks = 0;
  /// How many steps ahead to ask the cache for a scan's inputs, so that memory stays busy while threads wait.
  Size prefetchSteps = 0;
  /// The same for a resident reduction, along the outermost axis.
  Size prefetchRows = 0;
  /// Along segments, only so many of the lanes take a short one, and the others take its neighbours.
  int shortLanes = 1;
  /// Set if a part is taken entry by entry instead: how many entries a team's table of their segments has room for.
  int tableEntries = 0;
  /// For a group, the size of each team's hash table. With any table or a sorting network, the teams in a block.
  int slots = 0, teams = 0;
  /// A position past the end of a segment repeats its last one, so that no load needs a mask.
  bool repeatsLast = false;
  /// The lanes across the rows share a nested fold, in vectors of this length. One step of theirs may cover it.
  int nestedVector = 1;
  bool nestedIsShort = false;
  /// Set if the rows are to be cut into parts of this length instead, which `splitFold` or `splitSegments` does.
  std::optional<std::int64_t> partLength = {};

  std::string description;

  Size step() const { return warps * (rounds * repeat * lanes * vector); }
};

/// An outer axis along which most of a fold's loads are contiguous, if they are not along the fold itself. Along
/// segments, one along which any of the entries' loads is.
std::optional<int> sideBySideAxis(Space& space);

/// For each fold node, the sweep over the row in which it can be taken, from 0. With `merged`, a sum shares the sweep
/// of the maximum that it follows.
std::map<int, int> sweepsOf(const Space& space, bool merged);

/// Whether anything that a node needs, short of the folds, differs along an axis.
bool movesAlong(const Space& space, int node, int axis);
bool waitsForFold(const ElementGraph& graph, int node);

/// Whether a reduction's kernel stores, or checks an index, at every position after its last sweep.
bool hasEpilogueSweep(const Space& space);
/// The folds, and the effects that happen at each position along them.
std::vector<int> entryNodes(const Space& space);
/// Whether a segment's entries can be taken with no knowledge of it, or of each other.
bool entriesStandAlone(const Space& space);
/// The loads that both a scan and its epilogue need.
std::vector<int> heldLoads(const ElementGraph& graph);

/// Whether the lanes across the rows take any nested fold in one step.
bool coversNested(Space& space, const FoldSchedule& schedule);

/// The size of a hash table that a group's keys fill to three quarters at most, and the bytes that go with each slot.
int tableSlots(Space& space);
int slotBytes(const Space& space);

/// Whether one sweep does it all.
bool sweepsOnce(const Space& space, bool merged);
/// Whether the rows can be cut into parts.
bool canSplit(const Space& space);
/// Whether they are too few and too long for a team to take each whole, even if parts mean reading them again.
bool needsSplit(Space& space, bool sideBySide);

} // namespace weft::codegen

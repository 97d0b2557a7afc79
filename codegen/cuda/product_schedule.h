#pragma once

#include "codegen/tile_ranges.h"
#include "ir/plan.h"

#include <weft/target.h>

namespace weft::codegen::cuda {

/// A factor's tile on the chip. It lies in *panels* of `lines` lines of 128 bytes, in which each 16 bytes are at their
/// own place exclusive-or the line's number modulo 8. Lines run the way the factor lies in memory.
struct Staged {
  static constexpr int lineBytes = 128, chunkBytes = 16;

  Factor factor;
  /// How far it reaches along the factor's own axis, and along the sum.
  int span = 0, depth = 0;
  DType dtype;
  /// An f32 lies as this many bf16s that add up to it, the largest first.
  int planes = 1;
  /// Where it starts in its slot.
  int offset = 0;

  /// The copy engine fetches it; threads copy 16 bytes at a time without waiting; or they compute it.
  enum class Way : std::uint8_t { Bulk, Copied, Computed };
  Way way = Way::Computed;
  /// Unless it is computed: the buffer, and a node for the address. A copy is zero where `isPresent` is false.
  int buffer = 0, address = 0, isPresent = 0;
  int tensorMap = 0;
  /// It is split from f32 loads that cannot be vectors.
  bool isMisaligned = false;
  /// Each block of a cluster fetches its share for all of them.
  bool isShared = false;

  const Size& inner() const { return factor.runsAlongSum ? factor.summed : factor.own; }
  const Size& outer() const { return factor.runsAlongSum ? factor.own : factor.summed; }
  int lines() const { return factor.runsAlongSum ? span : depth; }
  int lineLength() const { return lineBytes / bytesOf(dtype); }
  int panels() const { return ((factor.runsAlongSum ? depth : span) + lineLength() - 1) / lineLength(); }
  int panelBytes() const { return lines() * lineBytes; }
  int planeBytes() const { return panels() * panelBytes(); }
  int bytes() const { return planes * planeBytes(); }
};

/// Slots on the chip that loaders fill and multipliers empty, in turn.
struct RingPlan {
  std::vector<Staged> tiles;
  int slots = 0, slotBytes = 0;
  /// Where the slots and their barriers are in the block's memory.
  int offset = 0, barriers = 0;
  /// Threads that read a slot themselves each say when they are done. For `wgmma`, one speaks for its warp.
  bool isReadByThreads = true;

  bool has(Staged::Way way) const;
};

/// A block stays on its multiprocessor and takes one *item* after another: a tile of rows × columns, or with folds,
/// each such tile of some rows. The first groups of four warps load. Each warp of the others multiplies 16 rows.
struct ProductSchedule {
  static constexpr int groupThreads = 128, warpRows = 16, groupRows = 64;
  /// A warp hands its sums to the epilogue in pieces of this many columns.
  static constexpr int pieceColumns = 32;
  /// An entry in a list of tiles is a tile's number in its part, with this bit set if it is open.
  static constexpr int openBit = 1 << 15, mostListed = 1024;

  enum class Engine : std::uint8_t { Groups, Warps, Threads };
  /// `wgmma`, `mma.sync` or plain arithmetic.
  Engine engine = Engine::Threads;
  int groups = 1, columns = 0, values = 0;
  int cluster = 1;
  /// In the epilogue a lane has one column of all its warp's rows, since the stores could not be vectors.
  bool hasLanesAlongRows = false;
  /// The groups that load take turns to fill a slot.
  int loaderGroups = 1;
  /// The rows' factor if it stays for a whole item, the other factors of the products for a stretch of their depth, and
  /// a second product's.
  RingPlan held, steps, seconds;
  /// An array with an element for each of the products, which the folds read.
  RingPlan terms;
  /// The tiles that an item does not skip, if any may be.
  RingPlan lists;
  /// Each warp's own memory.
  int scratch = 0, scratchBytes = 0;
  int sharedBytes = 0;
  /// What each thread of the two kinds may use, if the registers are to be dealt out again.
  int loaderRegisters = 0, multiplierRegisters = 0;

  TileRanges ranges = {};
  /// How many lanes judge a tile together.
  int judges = 1;
  std::vector<TensorMap> tensorMaps = {};
  /// How many a cluster would take on its own.
  Size items = 0;
  /// Set if the kernel is to be split instead.
  std::optional<Size> partLength = {};
  /// Set if this factor is to be stored first.
  std::optional<int> storedFactor = {};
  std::string description;

  int rows() const { return groups * groupRows; }
  int threads() const { return (groups + loaderGroups) * groupThreads; }
  int depth() const { return steps.tiles[0].depth; }
  std::array<RingPlan*, 4> rings() { return {&held, &steps, &seconds, &terms}; }
  bool loadsByThreads() const;
  /// The tile of one of the products' factors.
  const Staged& tileOf(const Factor& factor) const;
};

ProductSchedule scheduleProducts(Space& space, const Target& target);

} // namespace weft::codegen::cuda

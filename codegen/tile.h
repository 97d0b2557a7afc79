#pragma once

// The element emitter. A schedule says which positions a thread holds; this computes a graph's values for all of them
// at once, so that what neighbouring positions have in common, loads above all, is done once.

#include "codegen/arithmetic.h"
#include "codegen/indices.h"

namespace weft::codegen {

/// Where a tile's rows lie side by side along an axis. The lanes along it share the work of a nested fold.
struct Across {
  std::optional<Size> axis = {};
  /// This thread is at `lane` of `lanes`, and has `depth` neighbouring positions that differ only along the axis.
  Size lane = 0;
  int lanes = 1, depth = 1;
  /// As in the schedule.
  int nestedVector = 1;
  bool nestedIsShort = false;
  /// Gives the values in lane `lane ^ distance`, and the form that values have when lanes differ.
  std::function<Vals(const Vals&, int distance)> partner = {};
  std::function<Val(Val)> spread = {};
};

struct Tile {
  /// Each position gives a size for each axis, in symbols that the `Indices` have bound. On a CPU such a size may be
  /// a vector, and the position then stands for one element in each lane.
  std::vector<Shape> positions;
  /// In terms of the axes. A position at which one of these is negative is idle: it touches no memory.
  Shape mask = {};
  /// In the same terms, sizes that are known not to be negative at any position.
  Shape known = {};
  /// Only along segments.
  std::optional<Across> across = {};
};

/// One element of a buffer, touched only where the conditions hold.
struct Access {
  int buffer;
  DType dtype;
  Size offset;
  Shape provided;
  /// More conditions, from the tile's mask, which may differ within a run.
  Shape mask = {};
};

/// Accesses that differ only by constant offsets, which a target may turn into wider ones.
struct Run {
  int buffer;
  DType dtype;
  Size base;
  Shape provided;
  /// By constant offset. For loads, an entry is empty until it has been fetched.
  std::map<std::int64_t, Element> elements = {};
  /// Each element's `Access::mask`.
  std::map<std::int64_t, Shape> masks = {};
};

/// How a target moves runs between memory and registers. Bools are u8 here.
class TileMemory {
public:
  virtual ~TileMemory() = default;
  /// Fills in the element at this offset, and any others that come with it.
  virtual void load(Indices& indices, Run& run, std::int64_t offset) = 0;
  virtual void store(Indices& indices, const Run& run) = 0;
  /// Combines a value into an element. Only a CPU need return what was there.
  virtual Val combine(Indices& indices, const Access& access, ScalarOp op, Val value) = 0;
  /// Stores a fault's code where the host looks for it.
  virtual void report(Val code, mlir::Value flag);
  /// Whether it reads `Run::masks`. If not, the tile's mask is part of `provided`.
  virtual bool masksElements() const { return false; }
  /// Asks the cache for the start of a run.
  virtual void prefetch(Indices& /*indices*/, const Run& /*run*/) {}
  /// How many bytes of loads to issue before any arithmetic, so that their latencies overlap.
  virtual int bytesAhead() const = 0;
};

/// A graph's values at every position of a tile, emitted as they are asked for.
class TileValues {
public:
  TileValues(const ElementGraph& graph, const Tile& tile, Indices indices, TileMemory& memory);
  ~TileValues();

  std::size_t size() const;
  /// Emits these nodes and what they need. All loads come before all stores, so a tile may update in place.
  void compute(const std::vector<int>& nodes);
  /// Goes on with some of the positions apart. Finishing a few at a time keeps fewer values alive.
  TileValues part(std::size_t first, std::size_t count) const;
  /// Only asks the cache for what these nodes would load.
  void prefetch(const std::vector<int>& nodes);
  const Element& at(int node, std::size_t position) const;
  /// Supplies a fold's result, which must come before anything that needs it.
  void set(int node, std::vector<Element> values);
  /// The part of the mask that concerns one axis, at one position.
  Shape maskAlong(const Size& axis, std::size_t position) const;

private:
  class Emitter;
  explicit TileValues(std::unique_ptr<Emitter> emitter);
  std::unique_ptr<Emitter> emitter_;
};

/// Emits all of a graph that has no fold.
inline void emitTile(const ElementGraph& graph, const Tile& tile, Indices indices, TileMemory& memory) {
  TileValues(graph, tile, std::move(indices), memory).compute(graph.find(&Node::hasEffect));
}

Element emitConstant(Kernel& kernel, const Scalar& value);
/// Returns a combiner's outputs for these arguments.
llvm::SmallVector<Element> emitCombiner(const Indices& indices, const ElementGraph& graph,
                                        llvm::ArrayRef<Element> arguments);

} // namespace weft::codegen

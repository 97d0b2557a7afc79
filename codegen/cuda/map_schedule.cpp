#include "codegen/cuda/map_schedule.h"

#include "codegen/cuda/limits.h"
#include "ir/fail.h"
#include "ir/layout.h"

#include <algorithm>
#include <bit>

namespace weft::codegen::cuda {
namespace {

constexpr int warp = warpSize;
/// A thread's whole tile is unrolled; this bounds its instructions, and so its registers and the time to compile.
constexpr int tileCostLimit = 2048;
/// Keeps room for several blocks on a multiprocessor.
constexpr int stagingBytes = 36 << 10;

class Chooser {
public:
  explicit Chooser(Space& space) : space_(space) {}

  MapSchedule run() {
    space_.normalise();
    points_ = static_cast<int>(std::bit_floor(static_cast<unsigned>(std::max(tileCostLimit / space_.graph.cost(), 1))));
    vector_ = std::min(Layout::vectorBytes / space_.widestElement(), points_);
    if (auto axis = space_.transposedAxis(); axis && isAtLeast(inner(), warp / 2))
      isAtLeast(*axis, warp / 2) ? transpose(*axis) : deinterleave(*axis);
    else if (auto rows = space_.reuseAxis())
      stencil(*rows);
    else
      stream();
    finish();
    return std::move(schedule_);
  }

private:
  int inner() const { return space_.rank() - 1; }
  bool isAtLeast(int axis, int size) { return space_.reaches(space_.extents()[axis], size); }

  /// Whether each of these accesses moves whole aligned vectors along the axis.
  bool movesVectors(int axis, const std::function<bool(const Node&)>& counts) {
    space_.learnAlignment(vector_);
    return std::ranges::all_of(space_.graph.nodes(), [&](const Node& node) {
      return !counts(node) ||
             (space_.buffers.at(node.id).aligned && mod(node.index - IndexMap::axis(axis), vector_) == 0);
    });
  }

  /// If the stores cannot be vectors, neighbouring lanes take neighbouring elements instead: the cache merges
  /// scattered loads well, but not scattered stores.
  bool storesVectors() {
    return movesVectors(inner(), [](const Node& node) { return node.kind == Node::Kind::Store; });
  }
  int rowVector() { return space_.learnMultiple(inner(), vector_) && storesVectors() ? vector_ : 1; }

  /// Call this once the space has stopped changing.
  Sweep& addSweep(ElementGraph graph) {
    return schedule_.sweeps.emplace_back(std::move(graph), std::vector<Sweep::Axis>(space_.rank()));
  }

  /// Each thread takes one vector, or else enough single elements to keep as many bytes in flight.
  void stream() {
    if (space_.rank() > 1 && !space_.learnMultiple(inner(), vector_))
      space_.flatten();
    int vector = storesVectors() ? vector_ : 1, repeat = std::min(vector_ / vector, 8);
    if (repeat > 1)
      space_.flatten();
    Sweep& sweep = addSweep(space_.graph);
    sweep.axes[inner()] = {vector, repeat, schedule_.threads};
    if (repeat > 1)
      addDigit(sweep, inner(), schedule_.threads);
    if (const Size& count = space_.extents()[0]; sweep.hasTailThreads()) {
      addDigit(sweep, 0, floorDiv(count, vector) + mod(count, vector));
      finished_.emplace(&sweep, 0);
    }
    schedule_.description = "stream";
  }

  /// Each thread takes a few rows, and loads the elements that their windows share once.
  void stencil(int rows) {
    schedule_.threads = 4 * warp;
    vector_ = std::min(vector_, 4);
    int vector = rowVector();
    Sweep& sweep = addSweep(space_.graph);
    sweep.axes[inner()].vector = vector;
    sweep.axes[rows].vector = std::min(points_ / vector, 8);
    // Stacking a block's warps lets its cache serve the rows that they share. Short rows stack by themselves.
    if (isAtLeast(inner(), 4 * warp * vector)) {
      addDigit(sweep, inner(), warp);
      addDigit(sweep, rows, schedule_.threads / warp);
    }
    schedule_.residentBlocks = 1;
    schedule_.description = "stencil";
  }

  /// The few lines that share each loaded sector go to neighbouring warps.
  void deinterleave(int other) {
    int vector = rowVector();
    Sweep& sweep = addSweep(space_.graph);
    sweep.axes[inner()].vector = vector;
    addDigit(sweep, inner(), warp);
    addRest(sweep, other);
    schedule_.description = "transpose of a short axis";
  }

  void transpose(int other) {
    auto crosses = [&](const Node& node) {
      return node.kind == Node::Kind::Load && space_.runsAcross(node, other) && !ElementGraph::usesBound(node.index) &&
             std::ranges::none_of(node.provided, ElementGraph::usesBound);
    };
    vector_ = std::min(vector_, 8);
    int along = rowVector(),
        across = space_.learnMultiple(other, vector_) && movesVectors(other, crosses) ? vector_ : 1;
    int bytes = 0;
    for (const Node& node : space_.graph.nodes())
      bytes += crosses(node) ? bytesOf(node.dtype) : 0;
    int side = points_ >= 8 && 64 * 65 * bytes <= stagingBytes ? 64 : 32;
    bool bytewise = space_.widestElement() == 1 && along * across == 64 && points_ >= 64;
    if (bytewise || bytes == 0 || side * (side + 1) * bytes > stagingBytes)
      turnInRegisters(other, along * across <= points_ ? std::min(along, across) : 1);
    else
      turnInSharedMemory(other, side, along, across, crosses);
  }

  /// Each thread takes a square, loaded as vectors along either side. This suits bytes, which shared memory would
  /// move one at a time, and kernels with too many crossing loads to stage.
  void turnInRegisters(int other, int side) {
    Sweep& sweep = addSweep(space_.graph);
    sweep.axes[inner()].vector = sweep.axes[other].vector = side;
    for (auto [axis, threads] : {std::pair(inner(), 4), {other, 8}, {inner(), 4}, {other, 2}})
      addDigit(sweep, axis, threads);
    schedule_.description = "transpose in registers";
  }

  /// A first sweep reads a square of each crossing load along its own grain, and the second reads that back.
  void turnInSharedMemory(int other, int side, int along, int across, const std::function<bool(const Node&)>& crosses) {
    schedule_.threads = 8 * side;
    // An odd pitch spreads a column over the banks.
    Size place = mod(IndexMap::axis(other), side) * (side + 1) + mod(IndexMap::axis(inner()), side);
    ElementGraph fill;
    ElementGraph use = space_.graph.edited([&, id = 0](Node& node, ElementGraph&) mutable {
      if (!crosses(node))
        return;
      space_.buffers[--id] = {
          .dtype = node.dtype, .shape = {side, side + 1}, .strides = {side + 1, 1}, .written = true};
      fill.add(
          {.kind = Node::Kind::Store, .dtype = node.dtype, .operands = {fill.add(node)}, .id = id, .index = place});
      node = {.kind = Node::Kind::Load, .dtype = node.dtype, .id = id, .index = place};
    });
    auto cover = [&](ElementGraph graph, int grain, int vector, int rest) {
      Sweep& sweep = addSweep(std::move(graph));
      vector = std::min(vector, side * side / schedule_.threads);
      int lanes = side / vector, lines = schedule_.threads / lanes;
      sweep.axes[grain].vector = vector;
      sweep.axes[rest] = {1, side / lines, lines};
      addDigit(sweep, grain, lanes);
      addDigit(sweep, rest, lines);
    };
    cover(fill, other, across, inner());
    cover(use, inner(), along, other);
    schedule_.description = "transpose in shared memory";
  }

  /// The coordinates that the digits so far can reach along an axis, counting each thread's repeats.
  static Size covered(const Sweep& sweep, int axis) {
    Size count = 1;
    for (const Sweep::Digit& digit : sweep.digits)
      if (digit.axis == axis)
        count = digit.scale * digit.radix;
    return count == sweep.axes[axis].spacing ? count * sweep.axes[axis].repeat : count;
  }

  static void addDigit(Sweep& sweep, int axis, const Size& radix) {
    sweep.digits.push_back({axis, radix, covered(sweep, axis)});
  }

  void addRest(Sweep& sweep, int axis) {
    addDigit(sweep, axis, ceilDiv(space_.extents()[axis], covered(sweep, axis) * sweep.axes[axis].vector));
    finished_.emplace(&sweep, axis);
  }

  void finish() {
    for (Sweep& sweep : schedule_.sweeps)
      for (int axis = inner(); axis >= 0; --axis)
        if (!finished_.contains({&sweep, axis}))
          addRest(sweep, axis);
    Size count = 1;
    std::vector<int> tile;
    for (const Sweep::Digit& digit : schedule_.sweeps.back().digits)
      count = count * digit.radix;
    for (const Sweep::Axis& axis : schedule_.sweeps.back().axes)
      tile.push_back(axis.vector * axis.repeat);
    schedule_.blocks = ceilDiv(count, schedule_.threads);
    schedule_.wideIndices = space_.needsWideIndices(count);
    schedule_.description +=
        fmt::format(", {} threads a block, {} elements a thread", schedule_.threads, fmt::join(tile, " x "));
  }

  Space& space_;
  MapSchedule schedule_;
  std::set<std::pair<const Sweep*, int>> finished_;
  int points_ = 1;
  int vector_ = 1;
};

} // namespace

MapSchedule scheduleMap(Space& space) { return Chooser(space).run(); }

} // namespace weft::codegen::cuda

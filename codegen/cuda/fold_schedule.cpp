#include "codegen/cuda/fold_schedule.h"

#include "ir/fail.h"
#include "ir/layout.h"

#include <algorithm>
#include <bit>
#include <utility>

namespace weft::codegen::cuda {
namespace {

int knob(const char* name, int otherwise) { const char* v = std::getenv(name); return v ? std::atoi(v) : otherwise; }

constexpr int warp = 32;
constexpr int tileCostLimit = 4096;
/// The elements that one block takes of a row that is cut into parts.
constexpr int partElements = 32768;
/// Enough blocks to fill a large GPU.
constexpr int manyBlocks = 1024;
constexpr int clusterBlocks = 8;

class Chooser {
public:
  Chooser(Space& space, const Target& target)
      : space_(space), hasClusters_(target.sm >= 90), inner_(space.rank() - 1), vector_(Layout::vectorBytes / space.widestElement()) {
    int cost = space.graph.cost();
    for (const Combiner& combiner : space.fold->combiners)
      cost += combiner.graph.cost() * (space.fold->isScan ? 3 : 1);
    points_ = std::clamp(static_cast<int>(std::bit_floor(static_cast<unsigned>(tileCostLimit / cost))), 1, 32);
    vector_ = std::min({vector_, points_, 8});
  }

  FoldSchedule run() {
    schedule_.sideAxis = sideBySideAxis(space_);
    // A scan of a few long columns needs many blocks for each, and only rows have that.
    if (schedule_.sideAxis && space_.fold->isScan && !isAtLeast(rows(), 256) && isAtLeast(length(), 8192))
      schedule_.sideAxis.reset();
    if (schedule_.sideAxis)
      sideBySide();
    else if (!shortRows())
      space_.fold->isScan ? scanRows() : reduceRows();
    schedule_.description += fmt::format(", {} x {} x {} elements a warp", schedule_.repeat, schedule_.lanes, schedule_.vector);
    return schedule_;
  }

private:
  Size length() const { return space_.extents()[inner_]; }
  Size rows() const { return product(std::span(space_.extents()).first(inner_)); }
  bool isAtLeast(const Size& size, std::int64_t bound) { return space_.holds(atLeast(size, bound), true); }
  bool isAtMost(const Size& size, std::int64_t bound) { return space_.holds(atLeast(bound, size), false); }
  bool sweepsOnce() const {
    return !hasEpilogueSweep(space_) && std::ranges::all_of(sweepsOf(space_, false), [](const auto& entry) { return entry.second == 0; });
  }

  void setWarps(int count) { schedule_.warps = schedule_.maxWarps = count; }

  /// Whether most of what moves along the axis can move as aligned vectors.
  bool movesVectors(int axis) {
    space_.learnAlignment(vector_);
    int aligned = 0;
    for (const Node& node : space_.graph.nodes())
      if (node.touchesMemory() && node.index.uses(toString(IndexMap::axis(axis))) && node.index.uses(toString(IndexMap::axis(inner_)))) {
        Size rest = node.index.split(IndexMap::axis(axis)).second;
        aligned += space_.buffers.at(node.id).aligned && mod(rest.withoutConstant(), vector_) == 0 ? 1 : -1;
      }
    return aligned >= 0;
  }

  /// A few lanes take each row, and a warp takes several.
  bool shortRows() {
    for (int lanes : {1, 4, 16})
      if (points_ >= 4 && isAtMost(length(), 4 * lanes)) {
        schedule_.lanes = lanes;
        (space_.fold->isScan ? schedule_.vector : schedule_.repeat) = 4;
        schedule_.resident = true;
        schedule_.description = "short rows";
        return true;
      }
    return false;
  }

  /// Chooses vectors where the rows start aligned. If a row may end inside a vector, its last step is set apart.
  void chooseVector(int otherwise) {
    bool aligned = movesVectors(inner_);
    schedule_.vector = aligned ? vector_ : otherwise;
    schedule_.peelsTail = aligned && mod(space_.fold->remaining.value_or(length()), vector_) != 0;
    schedule_.lanes = warp;
  }

  void reduceRows() {
    bool once = sweepsOnce();
    int part = knob("K_PART", partElements);
    if (canSplit(space_) && isAtLeast(length(), 2 * part) && (!isAtLeast(rows(), 4 * manyBlocks) || isAtLeast(length(), 32 * part))) {
      schedule_.partLength = part;
      return;
    }
    chooseVector(1);
    int points = std::min(std::max(knob("K_P", 16), 4 * schedule_.vector), points_);
    schedule_.resident = !once && isAtMost(length(), 1024 * points);
    if (!once && !schedule_.resident && points < points_ && isAtMost(length(), 1024 * points_))
      std::tie(points, schedule_.resident) = std::pair(points_, true);
    // A longer row that is to be written as well still fits the registers of a cluster.
    if (int blocks = knob("K_C", clusterBlocks); blocks && !schedule_.resident && hasClusters_ && hasEpilogueSweep(space_) && isAtMost(length(), blocks * 1024 * points_))
      std::tie(points, schedule_.resident, schedule_.blocks) = std::tuple(knob("K_CP", points_), true, blocks);
    // The end of a row that is read in one step is a test on every load, which only whole vectors can share.
    if (schedule_.resident && std::exchange(schedule_.peelsTail, false) && !space_.learnMultiple(inner_, vector_))
      schedule_.vector = 1;
    schedule_.repeat = points / schedule_.vector;
    if (isAtMost(length(), 256) && points >= 8) {
      schedule_.lanes = 256 / points;
      schedule_.description = "a lane group a row";
      return;
    }
    schedule_.maxWarps = schedule_.resident ? warp : knob("K_WARPS", space_.fold->remaining ? 8 : 16);
    schedule_.warps = min(ceilDiv(length(), schedule_.blocks * warp * points), schedule_.maxWarps) * schedule_.blocks;
    schedule_.maxWarps *= schedule_.blocks;
    schedule_.description = fmt::format("a {} a row{}", schedule_.blocks > 1 ? "cluster" : "block", schedule_.resident ? ", kept in registers" : "");
  }

  void scanRows() {
    chooseVector(std::min(4, points_));
    schedule_.repeat = std::max(std::min(knob("K_P", 16), points_) / schedule_.vector, 1);
    schedule_.description = "a warp a row";
    if (isAtMost(length(), 1024))
      return;
    setWarps(knob("K_WARPS", 4));
    schedule_.description = "a block a row";
    if (isAtMost(length(), 8192) || isAtLeast(rows(), manyBlocks))
      return;
    setWarps(knob("K_WARPS", 8));
    schedule_.repeat = std::max(std::min(knob("K_P", 32), points_) / schedule_.vector, 1);
    constexpr std::int64_t threeLevels = lookBackRadix * lookBackRadix * lookBackRadix;
    schedule_.lookBackLevels = isAtMost(length(), threeLevels * schedule_.step().constant()) ? 3 : 6;
    schedule_.description = "blocks along a row that look back";
  }

  void sideBySide() {
    int side = *schedule_.sideAxis;
    bool scans = space_.fold->isScan;
    bool wide = isAtLeast(space_.extents()[side], warp);
    schedule_.depth = wide && space_.learnMultiple(side, vector_) && movesVectors(side) ? std::min(vector_, knob("K_D", 8)) : 1;
    int each = std::clamp(points_ / schedule_.depth, 1, knob("K_E", scans ? 4 : 8));
    schedule_.width = warp;
    if (!wide)
      schedule_.width = isAtLeast(space_.extents()[side], 5) ? 8 : 4;
    schedule_.description = "rows side by side";
    if (isAtMost(length(), std::min(each, 4))) {
      each = std::min(each, 4);
      schedule_.resident = true;
    } else if (!isAtLeast(rows(), manyBlocks * 256 * schedule_.depth)) {
      // With too few rows for a thread each, threads share a row, and a narrower block makes for more blocks.
      int part = std::max(knob("K_PART", partElements) / (schedule_.width * schedule_.depth), 256);
      if (canSplit(space_) && isAtLeast(length(), 2 * part))
        schedule_.partLength = part;
      if (wide && !isAtLeast(rows(), manyBlocks * warp * schedule_.depth))
        schedule_.width = knob("K_W", schedule_.depth > 1 ? 8 : 16);
      setWarps(knob("K_WARPS", 8));
    }
    schedule_.lanes = warp / schedule_.width;
    (scans ? schedule_.vector : schedule_.repeat) = each;
  }

  Space& space_;
  bool hasClusters_;
  FoldSchedule schedule_;
  int inner_, vector_, points_;
};

} // namespace

FoldSchedule scheduleFold(Space& space, const Target& target) { return Chooser(space, target).run(); }

} // namespace weft::codegen::cuda

#include "codegen/cuda/fold_schedule.h"

#include "codegen/cuda/limits.h"
#include "ir/evaluate.h"
#include "ir/fail.h"
#include "ir/layout.h"

#include <algorithm>
#include <bit>

namespace weft::codegen::cuda {
namespace {

using Kind = Folding::Kind;

constexpr int warp = warpSize, maxThreads = 1024;
constexpr int tileCostLimit = 4096;
/// The elements that one block takes of a row that is cut into parts.
constexpr int partElements = 32768;
/// Enough blocks to fill a large GPU.
constexpr int manyBlocks = 1024;
constexpr int clusterBlocks = 8;
constexpr int sortPoints = 16;
/// How far ahead to prefetch. Much more than this is evicted from the cache before it is used.
constexpr int bytesAhead = 4 << 20;

class Chooser {
public:
  Chooser(Space& space, const Target& target) : space_(space), target_(target), inner_(space.rank() - 1) {
    int cost = space.graph.cost();
    for (const Combiner& combiner : space.fold->combiners)
      cost += combiner.graph.cost() * (space.is(Kind::Scan) ? 3 : 1);
    points_ = std::clamp(static_cast<int>(std::bit_floor(static_cast<unsigned>(tileCostLimit / cost))), 1, 32);
    vector_ = std::min({Layout::vectorBytes / space.widestElement(), points_, 8});
  }

  FoldSchedule run() {
    bool sorts = space_.is(Kind::Sort) || space_.is(Kind::Partition);
    if (!sorts && !space_.is(Kind::Group))
      schedule_.sideAxis = sideBySideAxis(space_);
    if (sorts)
      sortRows();
    else if (space_.is(Kind::Tally))
      tally();
    else if (space_.is(Kind::Group))
      group();
    else if (space_.fold->segments)
      segments();
    else if (space_.fold->sharesLoads)
      threadRows();
    else if (schedule_.sideAxis)
      sideBySide();
    else if (!shortRows())
      space_.is(Kind::Scan) ? scanRows() : reduceRows();
    schedule_.votes = schedule_.lanes == warp && schedule_.depth == 1;
    schedule_.description +=
        fmt::format(", {} elements a thread", schedule_.rounds * schedule_.repeat * schedule_.vector * schedule_.depth);
    return schedule_;
  }

private:
  bool isHopper() const { return target_.sm >= 90; }
  Size length() const { return space_.extents()[inner_]; }
  Size rows() const { return product(std::span(space_.extents()).first(inner_)); }
  bool isAtLeast(const Size& size, std::int64_t bound) { return space_.reaches(size, bound); }
  bool isAtMost(const Size& size, std::int64_t bound) { return space_.holds(atLeast(bound, size), false); }
  void setWarps(int count) { schedule_.warps = schedule_.maxWarps = count; }
  void setPoints(int count) { schedule_.repeat = std::max(std::min(count, points_) / schedule_.vector, 1); }

  /// The loads and stores that move along an axis and along the fold.
  std::vector<int> accessesAlong(int axis) const {
    return space_.graph.find([&](const Node& node) {
      return node.touchesMemory() && node.index.uses(toString(IndexMap::axis(axis))) &&
             node.index.uses(toString(IndexMap::axis(inner_)));
    });
  }

  /// Where an access's line along the axis starts, to within a constant.
  Size startOf(int access, int axis) const {
    return space_.graph[access].index.split(IndexMap::axis(axis)).second.withoutConstant();
  }

  /// Whether most of what moves along the axis can move as vectors, if those start `skew` before each line does.
  bool movesVectors(int axis, const Size& skew = 0) const {
    int votes = 0;
    for (int access : accessesAlong(axis)) {
      bool aligned = space_.buffers.at(space_.graph[access].id).aligned;
      Size start = startOf(access, axis);
      // A line that all rows share stays in the cache, and counts for nothing.
      if (start != 0 || rows() == 1)
        votes += aligned && mod(start - skew, vector_) == 0 ? 1 : -1;
    }
    return votes >= 0;
  }

  /// The bytes that are loaded for each position.
  int loadedBytes() const {
    std::map<int, int> widths;
    for (int access : accessesAlong(inner_))
      if (const Node& node = space_.graph[access]; node.kind == Node::Kind::Load)
        widths[node.id] = bytesOf(node.dtype);
    int bytes = 0;
    for (auto [buffer, width] : widths)
      bytes += width;
    return std::max(bytes, 1);
  }

  /// A few lanes take each row, and a warp takes several.
  bool shortRows() {
    for (int lanes : {1, 4, 16})
      if (points_ >= 4 && isAtMost(length(), 4 * lanes)) {
        (space_.is(Kind::Scan) ? schedule_.vector : schedule_.repeat) = 4;
        // Vectors take a quarter of the threads, each of which has to work out its row.
        if (lanes == 16 && !space_.is(Kind::Scan) && points_ >= 16 && vector_ > 1 &&
            space_.learnMultiple(inner_, vector_) && chooseVector()) {
          schedule_.lanes = 4;
          setPoints(16);
        } else {
          schedule_.lanes = lanes;
        }
        schedule_.resident = true;
        schedule_.description = "short rows";
        return true;
      }
    return false;
  }

  /// Chooses vectors where the rows start aligned. If a row may end inside a vector, its last step is set apart.
  bool chooseVector() {
    space_.learnAlignment(vector_);
    schedule_.lanes = warp;
    if (!movesVectors(inner_))
      return false;
    schedule_.vector = vector_;
    schedule_.peelsTail = mod(space_.fold->remaining.value_or(length()), vector_) != 0;
    return true;
  }

  /// Where rows start anywhere, each may be taken up from the aligned address before it.
  void chooseSkew() {
    for (int access : space_.fold->remaining ? std::vector<int>() : accessesAlong(inner_)) {
      Size start = startOf(access, inner_);
      bool usable =
          !start.uses(toString(IndexMap::axis(inner_))) && !ElementGraph::usesBound(start) && mod(start, vector_) != 0;
      if (usable && space_.slope(space_.graph[access].index, inner_) == Size(1) && movesVectors(inner_, start)) {
        schedule_.skew = mod(start, vector_);
        schedule_.peelsTail = !space_.is(Kind::Scan);
        schedule_.vector = vector_;
        return;
      }
    }
  }

  /// Many short rows of narrow elements would half fill a cluster's registers, and are read again from the cache
  /// instead.
  bool suitsCluster() {
    return isHopper() && hasEpilogueSweep(space_) &&
           (loadedBytes() > 2 || isAtLeast(length(), 2 * partElements) || !isAtLeast(rows(), manyBlocks / 4));
  }

  void reduceRows() {
    if (canSplit(space_) && sweepsOnce(space_, true) && isAtLeast(length(), 2 * partElements) &&
        (!isAtLeast(rows(), 4 * manyBlocks) || isAtLeast(length(), 32 * partElements))) {
      schedule_.partLength = partElements;
      return;
    }
    if (!chooseVector())
      chooseSkew();
    Size span = length() + (schedule_.skew == 0 ? 0 : vector_ - 1);
    setPoints(std::max(16, 4 * schedule_.vector));
    // A row that is swept again stays in the registers of a block if it can. If it is also written, a cluster's will
    // do.
    for (auto [blocks, points] : {std::pair(1, 16), {1, 32}, {clusterBlocks, 32}})
      if (!schedule_.resident && !space_.fold->remaining && !sweepsOnce(space_, false) &&
          (blocks == 1 || suitsCluster()) && isAtMost(span, blocks * maxThreads * std::min(points, points_))) {
        setPoints(points);
        schedule_.resident = true;
        schedule_.blocks = blocks;
      }
    if (!schedule_.resident && !sweepsOnce(space_, true) && needsSplit(space_, false))
      schedule_.partLength = partElements;
    int points = schedule_.repeat * schedule_.vector;
    if (points >= 8 && isAtMost(span, 256) && schedule_.skew == 0) {
      schedule_.lanes = 256 / points;
      schedule_.description = "a lane group a row";
      return;
    }
    schedule_.maxWarps = maxThreads / warp;
    // The fewer rows are read at once, the more of a second sweep comes from the cache.
    if (!schedule_.resident && sweepsOnce(space_, true))
      schedule_.maxWarps = space_.fold->remaining || isAtLeast(rows(), manyBlocks) ? 8 : 16;
    schedule_.warps =
        min(ceilDiv(space_.most(span), schedule_.blocks * warp * points), schedule_.maxWarps) * schedule_.blocks;
    schedule_.maxWarps *= schedule_.blocks;
    // The blocks of a cluster all wait at once, which would leave memory idle.
    if (schedule_.blocks > 1)
      schedule_.prefetchRows = ceilDiv(2 * bytesAhead / loadedBytes(), space_.most(length()));
    schedule_.description = fmt::format("a {} a row{}", schedule_.blocks > 1 ? "cluster" : "block",
                                        schedule_.resident ? ", kept in registers" : "");
  }

  /// Whether the scan is a running count of a bool.
  bool countsFlags() const {
    const ElementGraph& graph = space_.graph;
    const Node& operand = graph[graph[graph.find(Node::Kind::Fold)[0]].operands[0]];
    return space_.fold->combiners[0].plainOp() == ScalarOp::Add && isInteger(operand.dtype) &&
           operand.kind == Node::Kind::Apply && operand.op == ScalarOp::Cast &&
           graph[operand.operands[0]].dtype == DType::Bool;
  }

  /// What each element takes while its block looks back: its state, and what the epilogue needs again.
  struct Held {
    int words = 0, flags = 0;
  };
  Held held() const {
    const ElementGraph& graph = space_.graph;
    std::vector<int> nodes = heldLoads(graph);
    if (!schedule_.countsFlags)
      std::ranges::copy(graph[graph.find(Node::Kind::Fold)[0]].operands, std::back_inserter(nodes));
    Held held{0, schedule_.countsFlags ? 1 : 0};
    for (int node : nodes)
      (graph[node].dtype == DType::Bool ? held.flags : held.words) += (bytesOf(graph[node].dtype) + 3) / 4;
    return held;
  }

  void scanRows() {
    bool looksBack = !isAtMost(length(), 8192) && !isAtLeast(rows(), manyBlocks);
    // Neighbouring lanes that keep neighbouring elements also store them to neighbouring places.
    schedule_.countsFlags = countsFlags() && !space_.graph.find(Node::Kind::Bind).empty();
    if (schedule_.countsFlags) {
      schedule_.lanes = warp;
      schedule_.peelsTail = true;
    } else if (!chooseVector()) {
      // Scalar accesses to a few neighbouring elements cost less than the shuffles that they save.
      schedule_.vector = std::min(4, points_);
      // What lies before the row must count for nothing, which needs an identity.
      if (std::optional<ScalarOp> op = space_.fold->combiners[0].plainOp();
          op && !looksBack && !isComplex(space_.fold->combiners[0].graph[0].dtype) && identityOf(*op, DType::I32))
        chooseSkew();
    }
    setPoints(16);
    schedule_.description = "a warp a row";
    if (isAtMost(length(), 1024))
      return;
    setWarps(4);
    setPoints(2 * std::max(schedule_.vector, 4));
    schedule_.description = "a block a row";
    if (!looksBack)
      return;

    // The largest blocks look back least often, but have registers only for one word of each element.
    bool huge = isAtLeast(length() * rows(), manyBlocks * partElements / 2) && held().words == 1 && held().flags == 0;
    setWarps(huge ? maxThreads / warp : 8);
    setPoints(huge ? 32 : isLarge() ? pointsInRound() : 8);
    lookBack(!huge);
    schedule_.description = "blocks along a row that look back";
  }

  bool isLarge() { return isAtLeast(length() * rows(), manyBlocks * 4096); }
  int pointsInRound() const {
    return std::min(std::max(16 / static_cast<int>(std::bit_ceil<unsigned>(held().words)), 4), points_);
  }

  /// A block spends about as long waiting whatever it holds, so speed comes from holding as much as the chip can.
  void lookBack(bool inRounds) {
    auto [words, flags] = held();
    int elements = schedule_.repeat * schedule_.vector * schedule_.depth;
    if (inRounds && isLarge())
      schedule_.rounds = std::clamp(
          sharedBytesOf(target_) * 15 / 16 / maxThreads / 4 / (words * elements + (flags * elements + 31) / 32), 1, 8);
    schedule_.peelsTail |= schedule_.rounds > 1;
    schedule_.residentBlocks = words <= 2 ? maxThreads / warp / schedule_.maxWarps : 0;
    std::int64_t step = schedule_.step().constant();
    schedule_.prefetchSteps = ceilDiv(bytesAhead / loadedBytes(), space_.most(rows()) * step);
    schedule_.recentGroups = std::clamp(schedule_.maxWarps / schedule_.width - 3, 1, 4);
    schedule_.lookBackLevels = isAtMost(length(), step * lookBackRadix * lookBackRadix * lookBackRadix) ? 3 : 6;
  }

  /// Where there are enough rows side by side, a thread takes a vector of them.
  void chooseDepth(int side) {
    if (isAtLeast(space_.extents()[side], warp) && space_.learnMultiple(side, vector_)) {
      space_.learnAlignment(vector_);
      schedule_.depth = movesVectors(side) ? vector_ : 1;
    }
  }

  void sideBySide() {
    int side = *schedule_.sideAxis;
    bool scans = space_.is(Kind::Scan), wide = isAtLeast(space_.extents()[side], warp);
    chooseDepth(side);
    if (scans && isAtLeast(length(), 4096) && !isAtLeast(rows(), 8 * manyBlocks))
      return scanLongColumns(side);
    schedule_.width = warp;
    if (!wide)
      schedule_.width = isAtLeast(space_.extents()[side], 5) ? 8 : 4;
    int each = std::clamp(points_ / schedule_.depth, 1, scans ? 4 : 8);
    if (isAtMost(length(), std::min(each, 4))) {
      each = std::min(each, 4);
      schedule_.resident = true;
    } else if (!isAtLeast(rows(), manyBlocks * 256 * schedule_.depth)) {
      // With too few rows for a thread each, threads share a row. With fewer still, narrower blocks make more of them.
      int part = std::max(2 * partElements / (schedule_.width * schedule_.depth), 256);
      if (canSplit(space_) && isAtLeast(length(), 2 * part) && (sweepsOnce(space_, true) || needsSplit(space_, true)))
        schedule_.partLength = part;
      if (wide && !isAtLeast(rows(), manyBlocks * warp * schedule_.depth)) {
        if (scans)
          std::tie(schedule_.depth, each) = std::pair(1, std::min(points_, 8));
        else
          schedule_.width = schedule_.depth > 1 ? 8 : 16;
      }
      setWarps(8);
      // A mask for each point uses up the predicate registers, and then the loads no longer overlap.
      schedule_.peelsTail = scans;
    }
    schedule_.lanes = warp / schedule_.width;
    (scans ? schedule_.vector : schedule_.repeat) = each;
    schedule_.description = "rows side by side";
  }

  /// Each column of lanes has warps of its own to look back for it.
  void scanLongColumns(int side) {
    schedule_.width = 4;
    while (schedule_.width < (schedule_.depth > 1 ? 8 : 16) && isAtLeast(space_.extents()[side], schedule_.width + 1))
      schedule_.width *= 2;
    schedule_.lanes = warp / schedule_.width;
    setWarps(16);
    // The lanes of a few short rows must write neighbouring rows, or they would write parts of sectors.
    (schedule_.width == 4 ? schedule_.repeat : schedule_.vector) = std::max(pointsInRound() / schedule_.depth, 1);
    lookBack(true);
    schedule_.description = "rows side by side, in blocks that look back";
  }

  /// A warp takes each part. As few of its lanes take a short segment as cover a typical one in a step.
  void segments() {
    const Segments& segments = *space_.fold->segments;
    schedule_.repeat = std::min(points_, 4);
    if (std::optional<int> side = schedule_.sideAxis) {
      vector_ = std::min(Layout::vectorBytes / widestAlong(*side), 8);
      chooseDepth(*side);
      while (schedule_.width < warp && isAtLeast(space_.extents()[*side], schedule_.width * schedule_.depth + 1))
        schedule_.width *= 2;
      schedule_.nestedVector = schedule_.depth;
      schedule_.nestedIsShort = coversNested(space_, schedule_);
    }
    schedule_.lanes = warp / schedule_.width;
    bool byEntries = points_ >= 8 && schedule_.lanes > 1 && !segments.joins && entriesStandAlone(space_);
    if (segments.partItems == 0) {
      // A part that starts anywhere in a vector still fits a whole number of steps.
      schedule_.partLength =
          (schedule_.width > 4 ? 256 : 1024) * (byEntries || (schedule_.lanes == 1 && !space_.nestedAxis) ? 2 : 1) - 8;
      return;
    }
    schedule_.repeatsLast = true;
    if (segments.joins) {
      schedule_.description = "a lane for each segment that was cut";
      return;
    }
    if (byEntries)
      return entries();
    int& lanes = schedule_.shortLanes;
    // Groups take their steps apart, so they cannot shuffle inside one, as a nested or an ordered fold would have them.
    if (space_.nestedAxis ||
        std::ranges::any_of(space_.fold->combiners, [](const Combiner& c) { return !c.commutative; }))
      lanes = space_.nestedAxis ? schedule_.lanes : 1;
    else if (space_.usesCount(segments.count + length()))
      lanes = std::min(2, schedule_.lanes);
    else
      while (lanes < schedule_.lanes && isAtLeast(length() - segments.count * lanes * schedule_.repeat, 1))
        lanes *= 2;
    // Left alone, the assembler saves registers by making each gather wait for the one before.
    if (schedule_.depth > 1 && space_.fold->combiners.size() <= 4)
      schedule_.residentBlocks = widestAlong(*schedule_.sideAxis) >= 4 && stateWords(space_) <= 2 ? 8 : 6;
    schedule_.description = fmt::format("a warp a part, {} x {} lanes a short segment", lanes, schedule_.width);
  }

  void entries() {
    // Many warps hide a gather's latency better than many loads in each do.
    bool few = schedule_.depth > 1;
    schedule_.vector = schedule_.width > 4 && !few ? 8 : 4;
    schedule_.repeat = (few ? 4 : 8) / schedule_.vector;
    // What the table takes of the chip's memory, the gathers' cache lacks.
    schedule_.tableEntries = 256;
    schedule_.teams = 4;
    schedule_.prefetchSteps = schedule_.width > 4 ? 1 : 0;
    if (points_ == 32 && space_.fold->combiners.size() == 1 && stateWords(space_) == 1 && (few || schedule_.width == 1))
      schedule_.residentBlocks = few ? 9 : 10;
    schedule_.description =
        fmt::format("a warp a part, {} x {} lanes along its entries", schedule_.lanes, schedule_.width);
  }

  void group() {
    constexpr int blockBytes = 32 << 10;
    schedule_.lanes = warp;
    schedule_.repeat = std::min(points_, 4);
    schedule_.repeatsLast = true;
    schedule_.slots = tableSlots(space_);
    schedule_.teams = std::clamp(blockBytes / (schedule_.slots * slotBytes(space_)), 1, 4);
    schedule_.description = fmt::format("a warp a segment, with a hash table of {} slots", schedule_.slots);
  }

  /// The size in bytes of the widest element that is loaded along an axis.
  int widestAlong(int axis) const {
    int bytes = 1;
    for (const Node& node : space_.graph.nodes())
      if (node.kind == Node::Kind::Load && node.index.uses(toString(IndexMap::axis(axis))))
        bytes = std::max(bytes, bytesOf(node.dtype));
    return bytes;
  }

  void threadRows() {
    schedule_.sideAxis.reset();
    schedule_.repeat = std::min(points_, 4);
    schedule_.peelsTail = true;
    schedule_.description = "a thread a row";
  }

  void tally() {
    chooseVector();
    setWarps(8);
    setPoints(std::min<int>(16, length().constant() / (8 * warp)));
    schedule_.peelsTail = true;
    schedule_.description = "a block a part";
  }

  void sortRows() {
    schedule_.lanes = warp;
    schedule_.resident = true;
    schedule_.repeat = isAtMost(length(), 2 * warp)   ? 2
                       : isAtMost(length(), 4 * warp) ? 4
                       : isAtMost(length(), 8 * warp) ? 8
                                                      : sortPoints;
    for (setWarps(1); !isAtMost(length(), schedule_.step().constant());)
      setWarps(2 * schedule_.maxWarps);
    schedule_.residentBlocks = space_.is(Kind::Partition) ? 1 : 0;
    schedule_.teams = space_.is(Kind::Sort) && schedule_.repeat < sortPoints ? 4 : 0;
    schedule_.description = schedule_.teams ? "a warp a row, by a network" : "a block a row";
  }

  Space& space_;
  const Target& target_;
  FoldSchedule schedule_;
  int inner_, vector_, points_;
};

} // namespace

int stateWords(const Space& space) {
  int words = 0;
  for (const Node& node : space.fold->combiners[0].graph.nodes())
    if (node.kind == Node::Kind::Output)
      words += (bytesOf(node.dtype) + 3) / 4;
  return words;
}

SortLimits sortLimits(Space& space, const Target& target) {
  // Larger parts write longer runs of each digit, but a small sort needs all the blocks that it can get.
  // A block of the most threads has registers for two words of each element.
  int words = 0;
  for (int operand : space.graph[space.graph.find(Node::Kind::Fold)[0]].operands)
    words += (bytesOf(space.graph[operand].dtype) + 3) / 4;
  int part = sharedBytesOf(target) > 96 << 10 && words <= 2 ? maxThreads * sortPoints : maxThreads * sortPoints / 2;
  while (part > 2048 && !space.reaches(product(space.extents()), std::int64_t{manyBlocks} / 4 * part))
    part /= 2;
  return {.counted = 48, .resident = maxThreads * sortPoints / 2, .part = part, .combinesInOrder = false};
}

FoldSchedule scheduleFold(Space& space, const Target& target) { return Chooser(space, target).run(); }

} // namespace weft::codegen::cuda

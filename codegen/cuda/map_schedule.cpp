#include "codegen/cuda/map_schedule.h"

#include "ir/fail.h"
#include "ir/layout.h"

#include <algorithm>
#include <bit>

namespace weft::codegen::cuda {
namespace {

int knob(const char* name, int otherwise) { const char* v = std::getenv(name); return v ? std::atoi(v) : otherwise; }

constexpr int warp = 32;
/// A thread's whole tile is unrolled; this bounds its instructions, and so its registers and the time to compile.
constexpr int tileCostLimit = 2048;

class Chooser {
public:
  explicit Chooser(Space& space) : space_(space) {}

  MapSchedule run() {
    space_.normalise();
    points_ = static_cast<int>(std::bit_floor(static_cast<unsigned>(std::max(tileCostLimit / space_.graph.cost(), 1))));
    vector_ = std::min(Layout::vectorBytes / space_.widestElement(), points_);
    if (auto axis = space_.transposedAxis(); axis && isAtLeast(inner(), warp / 2))
      transpose(*axis);
    else if (auto rows = space_.reuseAxis())
      stencil(*rows);
    else
      stream();
    finish();
    return std::move(schedule_);
  }

private:
  int inner() const { return space_.rank() - 1; }
  bool isAtLeast(int axis, int size) { return space_.holds(atLeast(space_.extents()[axis], size), true); }

  /// Whether the stores can be whole aligned vectors. If they cannot, neighbouring lanes take neighbouring elements
  /// instead: the cache merges scattered loads well, but not scattered stores.
  bool storesVectors() {
    space_.learnAlignment(vector_);
    Size position = IndexMap::axis(inner());
    return std::ranges::all_of(space_.graph.nodes(), [&](const Node& node) {
      return node.kind != Node::Kind::Store ||
             (space_.buffers.at(node.id).aligned && mod(node.index - position, vector_) == 0);
    });
  }

  bool rowsAreVectors() { return space_.learnMultiple(inner(), vector_) && storesVectors(); }

  /// Each thread takes a vector; a thread takes several where one would leave too few bytes in flight.
  void stream() {
    schedule_.threads = knob("K_T", 256);
    if (space_.rank() > 1 && !space_.learnMultiple(inner(), vector_))
      space_.flatten();
    int vector = storesVectors() ? vector_ : 1;
    int repeat = std::min(vector == vector_ ? knob("K_U", 1) : std::clamp(vector_, 2, 8), points_ / vector);
    if (repeat > 1)
      space_.flatten();
    schedule_.axes.resize(space_.rank());
    schedule_.axes[inner()] = {vector, repeat, schedule_.threads};
    if (repeat > 1)
      addDigit(inner(), schedule_.threads);
    schedule_.description = "stream";
  }

  /// Each thread takes a few rows, and loads the elements that their windows share once.
  void stencil(int rows) {
    schedule_.threads = knob("K_T", 128);
    int vector = rowsAreVectors() ? vector_ : 1;
    schedule_.axes.resize(space_.rank());
    schedule_.axes[inner()].vector = vector;
    schedule_.axes[rows].vector = std::clamp(knob("K_R", std::min(points_, vector > 1 ? 16 : 8) / vector), 1, 16);
    // Stacking a block's warps lets its cache serve the rows that they share. Short rows stack by themselves.
    if (int width = knob("K_W", warp); isAtLeast(inner(), 4 * warp * vector)) {
      addDigit(inner(), width);
      addDigit(rows, schedule_.threads / width);
    }
    schedule_.description = "stencil";
  }

  /// Each thread takes a square, loaded as vectors along either side and turned round in its registers.
  void transpose(int other) {
    schedule_.axes.resize(space_.rank());
    vector_ = std::min({vector_, 8, 1 << std::countr_zero(static_cast<unsigned>(points_)) / 2});
    bool wide = isAtLeast(other, warp);
    bool vectors = rowsAreVectors() && (!wide || space_.learnMultiple(other, vector_));
    schedule_.description = "transpose";
    if (!wide) {
      // The few lines that share each loaded sector go to neighbouring warps.
      schedule_.axes[inner()].vector = vectors ? vector_ : 1;
      addDigit(inner(), warp);
      addRest(other);
      return;
    }
    int a = knob("K_A", 8), b = knob("K_B", 2), c = knob("K_C", 4);
    schedule_.threads = warp * b * c;
    int repeat = !vectors && points_ >= 16 ? 4 : 1;
    schedule_.axes[inner()] = {vectors ? vector_ : 1, repeat, a * b};
    schedule_.axes[other] = {vectors ? vector_ : 1, repeat, warp / a * c};
    addDigit(inner(), a);
    addDigit(other, warp / a);
    addDigit(inner(), b);
    addDigit(other, c);
    if (int g = knob("K_G", 1); g > 1) addDigit(other, g);
  }

  /// The coordinates that the digits so far can reach along an axis, counting each thread's repeats.
  Size covered(int axis) const {
    Size count = 1;
    for (const MapSchedule::Digit& digit : schedule_.digits)
      if (digit.axis == axis)
        count = digit.scale * digit.radix;
    const MapSchedule::Axis& tiling = schedule_.axes[axis];
    return count == tiling.spacing ? count * tiling.repeat : count;
  }

  void addDigit(int axis, const Size& radix) { schedule_.digits.push_back({axis, radix, covered(axis)}); }

  void addRest(int axis) {
    addDigit(axis, ceilDiv(space_.extents()[axis], covered(axis) * schedule_.axes[axis].vector));
    finished_.insert(axis);
  }

  void finish() {
    Size count = 1;
    std::vector<int> tile;
    for (int axis = inner(); axis >= 0; --axis) {
      if (!finished_.contains(axis))
        addRest(axis);
      tile.insert(tile.begin(), schedule_.axes[axis].vector * schedule_.axes[axis].repeat);
    }
    for (const MapSchedule::Digit& digit : schedule_.digits)
      count = count * digit.radix;
    schedule_.blocks = ceilDiv(count, schedule_.threads);
    schedule_.wideIndices = space_.needsWideIndices(count);
    schedule_.description += fmt::format(", {} threads a block, {} elements a thread", schedule_.threads, fmt::join(tile, " x "));
  }

  Space& space_;
  MapSchedule schedule_;
  std::set<int> finished_;
  int points_ = 1;
  int vector_ = 1;
};

} // namespace

MapSchedule scheduleMap(Space& space) { return Chooser(space).run(); }

} // namespace weft::codegen::cuda

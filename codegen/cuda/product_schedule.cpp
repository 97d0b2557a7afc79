#include "codegen/cuda/product_schedule.h"

#include "codegen/cuda/limits.h"
#include "codegen/relax_scores.h"
#include "ir/fail.h"

#include <algorithm>
#include <bit>
#include <utility>

namespace weft::codegen::cuda {
namespace {

using Engine = ProductSchedule::Engine;
using Way = Staged::Way;
using Kind = Node::Kind;

constexpr int alignment = 1024, barrierBytes = 8;

int roundUp(int number, int unit) { return (number + unit - 1) / unit * unit; }

class Chooser {
public:
  Chooser(Space& space, const Target& target) : space_(space), target_(target) {}

  ProductSchedule run() {
    Space whole = space_;
    relaxScores(space_);
    ProductGraph first(space_);
    bool loadsAlongColumns = std::ranges::any_of(space_.graph.find(Kind::Load), [&](int load) {
      return space_.graph[load].index.split(first.column).first == 1;
    });
    for (const Size& axis : {first.column, first.value})
      if (axis == first.value || !space_.fold || loadsAlongColumns)
        space_.learnMultiple(space_.rank() - (axis == first.column ? 1 : 2), 8);
    space_.learnAlignment(8);
    products_.emplace(space_);
    chooseWays();
    if ((s_.storedFactor = factorToStore())) {
      space_ = whole;
      return s_;
    }
    findTerm();
    chooseTiles();
    if ((s_.partLength = partLength())) {
      s_.partLength = space_.inProgramSymbols(*s_.partLength);
      space_ = whole;
      return s_;
    }
    if (!space_.fold || !space_.reaches(space_.products->partLength.value_or(products_->columns),
                                        ProductSchedule::mostListed * s_.columns + 1))
      s_.ranges = findTileRanges(space_, s_.rows(), s_.columns);
    // Where tiles are too few to give each lane one, lanes share the loads that judging them takes.
    if (!s_.ranges.lines.empty() && !reaches(products_->columns, 8 * s_.columns + 1))
      s_.judges = 8;
    s_.hasLanesAlongRows = !space_.fold && std::ranges::any_of(space_.graph.find(Kind::Store), [&](int store) {
      return isMisaligned(space_.graph[store], products_->column);
    });
    layOut();
    chooseCluster();
    addTensorMaps();
    s_.items = product(products_->batch) * ceilDiv(products_->rows, s_.rows() * s_.cluster) *
               (space_.fold ? ceilDiv(products_->values, s_.values) : ceilDiv(products_->columns, s_.columns));
    describe();
    return s_;
  }

private:
  bool reaches(const Size& size, std::int64_t bound) { return space_.reaches(size, bound); }
  int words() const { return std::max(bytesOf(products_->sums) / 4, 1); }
  bool isSplit() const { return planes_ > 1; }

  /// Whether an access runs along the axis, but in lines that start at no multiple of 8 bytes.
  bool isMisaligned(const Node& access, const Size& axis) const {
    auto [slope, start] = access.index.split(axis);
    int bytes = bytesOf(access.dtype);
    return slope == 1 && bytes < 8 && (!space_.buffers.at(access.id).aligned || mod(start, 8 / bytes) != 0);
  }

  Staged stagedOf(const Factor& factor, DType given, bool tf32) {
    Staged tile{.factor = factor, .dtype = given == DType::F32 ? DType::BF16 : given};
    tile.planes = given != DType::F32 ? 1 : tf32 ? 2 : 3;
    planes_ = std::max(planes_, tile.planes);
    int node = factor.node;
    ElementGraph& graph = space_.graph;
    if (graph[node].dtype != given)
      tile.factor.node = node = graph.apply(ScalarOp::Cast, {node}, given);
    if (tile.planes == 1)
      findWay(tile, node);
    std::vector<bool> needed = graph.needs(std::array{node}, false);
    tile.isMisaligned =
        tile.planes > 1 && std::ranges::any_of(graph.find(Kind::Load), [&](int load) {
          const Node& access = graph[load];
          return needed[load] && access.index.uses(toString(tile.outer())) && isMisaligned(access, tile.inner());
        });
    return tile;
  }

  /// Looks for a load, perhaps chosen over zeros, whose lines are whole aligned chunks.
  void findWay(Staged& tile, int node) {
    ElementGraph& graph = space_.graph;
    std::vector<bool> alongLine = graph.moving(tile.inner()), acrossLines = graph.moving(tile.outer());
    auto is = [&](int number, ScalarOp op) { return graph[number].kind == Kind::Apply && graph[number].op == op; };
    auto isZero = [&](int number) {
      return graph[number].kind == Kind::Constant && graph[number].constant == Scalar::fromBits(graph[number].dtype, 0);
    };
    std::vector<int> conditions;
    while (is(node, ScalarOp::Where) ||
           (is(node, ScalarOp::Cast) && computeType(graph[graph[node].operands[0]].dtype) == computeType(tile.dtype) &&
            (graph[node].dtype == tile.dtype || graph[node].dtype == computeType(tile.dtype)))) {
      std::vector<int> operands = graph[node].operands;
      if (is(node, ScalarOp::Where) && (alongLine[operands[0]] || (!isZero(operands[1]) && !isZero(operands[2]))))
        return;
      if (is(node, ScalarOp::Where))
        conditions.push_back(isZero(operands[2]) ? operands[0]
                                                 : graph.apply(ScalarOp::Invert, {operands[0]}, DType::Bool));
      node = operands.size() == 1 ? operands[0] : operands[isZero(operands[2]) ? 1 : 2];
    }
    Node load = graph[node];
    if (load.kind != Kind::Load || load.dtype != tile.dtype || !space_.buffers.at(load.id).aligned)
      return;
    auto moves = [&](const Size& size, const Size& axis, const std::vector<bool>& moving) {
      return size.uses(toString(axis)) || std::ranges::any_of(graph.find(Kind::Bind), [&](int bind) {
               return moving[bind] && size.uses(ElementGraph::boundSymbol(graph[bind].id));
             });
    };
    int chunk = Staged::chunkBytes / bytesOf(tile.dtype);
    Size start = load.index - tile.inner();
    auto movesAlongLine = [&](const Size& size) { return moves(size, tile.inner(), alongLine); };
    if (movesAlongLine(start) || std::ranges::any_of(load.provided, movesAlongLine) || mod(start, chunk) != 0 ||
        std::ranges::any_of(tile.factor.faults, [&](int fault) -> bool { return alongLine[fault]; }))
      return;
    tile.way = Way::Copied;
    tile.buffer = load.id;
    tile.address = graph.index(load.index);
    tile.isPresent = graph.add({.kind = Kind::Holds, .provided = load.provided});
    for (int condition : conditions)
      tile.isPresent = graph.apply(ScalarOp::And, {tile.isPresent, condition}, DType::Bool);

    auto [stride, rest] = start.split(tile.outer());
    if (target_.sm == 90 && bytesOf(tile.dtype) == 2 && conditions.empty() && load.provided.empty() &&
        tile.factor.faults.empty() && !space_.facts().varies(stride) && !moves(rest, tile.outer(), acrossLines) &&
        fitsTensorMap(tile, stride))
      tile.way = Way::Bulk;
  }

  bool fitsTensorMap(const Staged& tile, const Size& stride) {
    const BufferInfo& buffer = space_.buffers.at(tile.buffer);
    Size length = products_->extentOf(tile.inner()), count = products_->extentOf(tile.outer()), span = 0;
    for (std::size_t k = 0; k < buffer.shape.size(); ++k) {
      if (!space_.holds(atLeast(buffer.strides[k], 0), false))
        return false;
      span = span + (buffer.shape[k] - 1) * buffer.strides[k];
    }
    return !space_.usesCount(length + count + stride) && (count == 1 || space_.holds(atLeast(stride, 1), false)) &&
           !reaches(max(length, count), 1 << 30) && !reaches(span, std::int64_t{1} << 33);
  }

  void chooseWays() {
    const ProductGraph& p = *products_;
    DType given = space_.graph[p.factors[0].node].dtype;
    bool onCores = computeType(given) == DType::F32;
    s_.engine = !onCores ? Engine::Threads : target_.sm == 90 ? Engine::Groups : Engine::Warps;
    for (const Factor& factor : p.factors)
      tiles_.push_back(stagedOf(factor, given, space_.products->tf32));
    if (p.second)
      s_.seconds.tiles = {stagedOf(p.second->factor, p.second->dtype, p.second->tf32)};
    auto has = [&](Way way) { return std::ranges::contains(tiles_, way, &Staged::way) || s_.seconds.has(way); };
    loaderRegisters_ = has(Way::Computed) ? 104 : has(Way::Copied) ? 56 : 24;
  }

  /// Threads take about four times as long over a tile as tensor cores do, and repeat that for each tile of the other
  /// side. Where that is long, they had better do it once.
  std::optional<int> factorToStore() {
    constexpr std::int64_t manyTiles = 512, fewestLines = 64, muchWork = std::int64_t{1} << 31;
    const ProductGraph& p = *products_;
    Size work = product(p.batch) * p.rows * p.columns * p.depthLength;
    if (p.second || space_.products->partLength || space_.usesCount(work))
      return std::nullopt;
    for (int k = 0; k < std::ssize(tiles_); ++k) {
      const Staged& tile = tiles_[k];
      auto varies = [&](const Size& axis) {
        return space_.graph.moving(axis)[tile.factor.node] && reaches(p.extentOf(axis), fewestLines);
      };
      if (tile.way == Way::Computed && tile.planes == 1 && bytesOf(tile.dtype) == 2 && reaches(work, muchWork) &&
          reaches(tile.factor.own == p.row ? p.columns : p.rows, manyTiles) && varies(tile.inner()) &&
          varies(tile.outer()))
        return k;
    }
    return std::nullopt;
  }

  /// A dense bias is fetched ahead too, since a thread's own loads would come too late and in pieces too small.
  void findTerm() {
    const ProductGraph& p = *products_;
    if (!space_.fold || p.sweepCount > 1 || !reaches(p.rows, ProductSchedule::groupRows + 1))
      return;
    for (int load : space_.graph.find(Kind::Load)) {
      const Node& node = space_.graph[load];
      if (bytesOf(node.dtype) != 2 || ElementGraph::usesBound(node.index) || !node.index.uses(toString(p.row)) ||
          !node.index.uses(toString(p.column)))
        continue;
      Staged tile{.factor = Factor{load, p.row, p.column}, .dtype = node.dtype};
      findWay(tile, load);
      if (tile.way == Way::Bulk && s_.terms.tiles.empty())
        s_.terms.tiles = {tile};
    }
  }

  /// The registers that a thread has for sums and operands.
  int budget() const {
    if (s_.groups == 1)
      return s_.engine == Engine::Threads ? 128 : 176;
    return s_.engine != Engine::Groups ? 96 : loaderRegisters_ > 56 ? 152 : 176;
  }

  int registersNeeded() const {
    int copies = isSplit() ? 2 : 1, sums = s_.columns / 2 * words() * static_cast<int>(products_->products.size());
    if (!products_->second)
      return sums * (isResident_ ? 1 : copies) * (space_.fold && sums > 64 ? 2 : 1);
    int weights = s_.engine == Engine::Threads ? 0 : s_.columns / 4 * s_.seconds.tiles[0].planes;
    return sums * (isResident_ ? 1 : copies) + weights + s_.values / 2 * words() * copies;
  }

  /// The least multiple of 16 that covers a size of at most 256.
  int classOf(const Size& size) {
    int covered = 0;
    for (int step = 128; step >= 16; step /= 2)
      covered += reaches(size, covered + step + 1) ? step : 0;
    return covered + 16;
  }

  Size tileCount(int columns) const {
    return product(products_->batch) * ceilDiv(products_->rows, s_.rows()) * ceilDiv(products_->columns, columns);
  }

  /// Whether tiles of that width would leave fewer multiprocessors idle in the last of a few rounds.
  bool endsSooner(int columns) {
    constexpr int fewRounds = 5, startAndEnd = 32;
    auto time = [&](int width) { return ceilDiv(tileCount(width), multiprocessors) * (width + startAndEnd); };
    return reaches(products_->columns, 129) && !reaches(tileCount(columns), fewRounds * multiprocessors + 1) &&
           reaches(time(s_.columns) - time(columns), 1);
  }

  void chooseTiles() {
    const ProductGraph& p = *products_;
    s_.groups = reaches(p.rows, ProductSchedule::groupRows + 1) ? 2 : 1;
    s_.values = p.values == 1
                    ? 1
                    : std::min(classOf(p.values), 256 / words() / (isSplit() || s_.engine == Engine::Threads ? 2 : 1));
    // The widest tile would leave no registers for a second group of loaders.
    s_.columns = space_.fold || loaderRegisters_ > 56 ? 128 : 256;
    isResident_ = space_.fold && !reaches(p.depthLength, 257);
    depth_ = isResident_ ? classOf(p.depthLength) : 0;
    while (registersNeeded() > budget() && s_.columns > ProductSchedule::pieceColumns)
      s_.columns /= 2;
    if (registersNeeded() > budget() + 16)
      s_.groups = 1;
    // Smaller tiles waste less on a narrow result, and give more multiprocessors something to do.
    int widest = s_.columns;
    while (!space_.fold && s_.columns > 64 &&
           (!reaches(p.columns, s_.columns / 2 + 1) || !reaches(tileCount(s_.columns), multiprocessors * 5 / 8)))
      s_.columns /= 2;
    if (widest == 256 && s_.columns >= 128 && s_.groups == 2 && endsSooner(192))
      s_.columns = 192;
    while (!fitsOnChip(2)) {
      if (s_.columns > 64 || (space_.fold && s_.columns > ProductSchedule::pieceColumns))
        s_.columns = static_cast<int>(std::bit_floor(s_.columns - 1U));
      else if (isResident_ && s_.groups == 1)
        isResident_ = false;
      else if (s_.groups > 1)
        s_.groups = 1;
      else
        break;
    }
  }

  /// Places the tiles in their slots, and gives the rings as many of those as fit.
  bool fitsOnChip(int fewestSlots) {
    s_.held.tiles = s_.steps.tiles = {};
    for (Staged tile : tiles_) {
      bool ofRows = tile.factor.own == products_->row;
      tile.span = ofRows ? s_.rows() : s_.columns;
      tile.depth = isResident_ ? depth_ : std::max(tile.lineLength(), 16);
      (ofRows && isResident_ ? s_.held : s_.steps).tiles.push_back(tile);
    }
    for (Staged& tile : s_.seconds.tiles)
      std::tie(tile.span, tile.depth) = std::pair(roundUp(s_.values, 16), s_.columns);
    if (!isResident_)
      s_.terms.tiles.clear();
    for (Staged& tile : s_.terms.tiles)
      std::tie(tile.span, tile.depth) = std::pair(s_.rows(), s_.columns);
    for (RingPlan* ring : s_.rings()) {
      ring->slotBytes = 0;
      for (Staged& tile : ring->tiles)
        tile.offset = std::exchange(ring->slotBytes, ring->slotBytes + tile.bytes());
    }
    int planes = space_.fold ? (products_->second ? 1 : 0) : static_cast<int>(products_->products.size());
    s_.scratchBytes = ProductSchedule::warpRows * 4 * words() * planes *
                      (products_->second && s_.engine == Engine::Threads ? s_.columns : ProductSchedule::pieceColumns);
    s_.lists.slotBytes = space_.fold ? 2 * ProductSchedule::mostListed + Staged::chunkBytes : 0;
    int room = sharedBytesOf(target_) - alignment - roundUp(2 * s_.lists.slotBytes, alignment) -
               4 * s_.groups * s_.scratchBytes - s_.held.slotBytes;
    int both = s_.steps.slotBytes + s_.seconds.slotBytes, most = space_.fold && s_.groups > 1 ? 4 : 8;
    s_.terms.slots = s_.terms.tiles.empty() ? 0 : std::clamp(room / (both + s_.terms.slotBytes), 1, 2);
    room -= s_.terms.slots * s_.terms.slotBytes;
    s_.steps.slots = std::clamp(room / both, 1, most);
    s_.seconds.slots = s_.seconds.tiles.empty() ? 0 : s_.steps.slots;
    s_.held.slots = s_.held.tiles.empty() ? 0 : room - s_.steps.slots * both >= s_.held.slotBytes ? 2 : 1;
    return room >= fewestSlots * both;
  }

  /// Too few items share out their columns, or else the depth.
  std::optional<Size> partLength() {
    const ProductGraph& p = *products_;
    if (space_.products->partLength || p.sweepCount > 1)
      return std::nullopt;
    int unit = space_.fold ? s_.columns : s_.depth(), fewest = space_.fold ? 2 : 4;
    Size length = space_.most(space_.fold ? p.columns : p.depthLength), steps = ceilDiv(length, unit);
    Size items =
        space_.most(product(p.batch) * ceilDiv(p.rows, s_.rows()) * (space_.fold ? 1 : ceilDiv(p.columns, s_.columns)));
    if (reaches(items, multiprocessors / 2 + 1) || !reaches(steps, 4 * fewest + 1))
      return space_.fold && reaches(steps, ProductSchedule::mostListed + 1)
                 ? std::optional<Size>(ProductSchedule::mostListed * unit)
                 : std::nullopt;
    Size each = max(ceilDiv(steps, floorDiv(multiprocessors, max(items, 1))), fewest);
    // A multiple of any tile that the parts may be given.
    constexpr int largest = 128;
    return ceilDiv(space_.fold ? min(each, ProductSchedule::mostListed) * unit : each * unit, largest) * largest;
  }

  void layOut() {
    s_.lists.slots = s_.ranges.any() ? 2 : 0;
    int end = 0;
    for (RingPlan* ring : {&s_.held, &s_.steps, &s_.seconds})
      ring->isReadByThreads = s_.engine != Engine::Groups;
    for (RingPlan* ring : s_.rings())
      ring->offset = std::exchange(end, end + ring->slots * ring->slotBytes);
    s_.scratch = std::exchange(end, end + 4 * s_.groups * s_.scratchBytes);
    s_.lists.offset = std::exchange(end, end + s_.lists.slots * s_.lists.slotBytes);
    for (RingPlan* ring : {&s_.held, &s_.steps, &s_.seconds, &s_.terms, &s_.lists})
      ring->barriers = std::exchange(end, end + 2 * ring->slots * barrierBytes);
    s_.sharedBytes = std::max(roundUp(end, alignment), 40 * alignment);
    if (s_.sharedBytes > sharedBytesOf(target_))
      bug("a product's tiles need {} bytes on the chip", s_.sharedBytes);
    dealRegisters();
  }

  /// Computing a tile, or gathering one that few rows use, takes more threads than one group has. They are added if the
  /// sums leave registers for them.
  void dealRegisters() {
    if (s_.engine != Engine::Groups)
      return;
    constexpr int all = 512, spare = 48;
    s_.loaderRegisters = std::max(loaderRegisters_, !s_.ranges.any() ? 0 : s_.ranges.lines.empty() ? 40 : 56);
    int left = all - s_.groups * roundUp(registersNeeded() + spare, 8), more = 4 - s_.groups;
    // The assembler wants each instruction to fit in the registers that a thread starts with.
    int widest = std::max(s_.columns * static_cast<int>(products_->products.size()), s_.values) / 2;
    if (loaderRegisters_ > (s_.groups == 1 ? 24 : 56) && s_.steps.slots >= more && left / more >= 80 &&
        widest <= all / 4 - 32) {
      s_.loaderGroups = more;
      s_.loaderRegisters = std::min(left / more / 8 * 8, 104);
    }
    int groups = s_.groups + s_.loaderGroups, dealt = all / groups / 8 * 8 * groups;
    if (groups == 2)
      s_.loaderRegisters = 0;
    s_.multiplierRegisters = std::min((dealt - s_.loaderGroups * s_.loaderRegisters) / s_.groups / 8 * 8, 248);
  }

  /// Two blocks with the same columns can share the loads of those.
  void chooseCluster() {
    const ProductGraph& p = *products_;
    if (space_.fold || s_.loadsByThreads() || s_.groups < 2 || s_.columns < 128 ||
        !reaches(tileCount(s_.columns), multiprocessors + 1) ||
        !(reaches(p.rows, 16 * s_.rows()) || space_.holds(same(mod(ceilDiv(p.rows, s_.rows()), 2), 0), false)))
      return;
    s_.cluster = 2;
    for (Staged& tile : s_.steps.tiles)
      tile.isShared = tile.factor.own == p.column;
  }

  void addTensorMaps() {
    for (RingPlan* ring : s_.rings())
      for (Staged& tile : ring->tiles)
        if (tile.way == Way::Bulk) {
          Size count = products_->extentOf(tile.outer()),
               stride = space_.graph[tile.address].index.split(tile.outer()).first;
          tile.tensorMap = static_cast<int>(s_.tensorMaps.size());
          s_.tensorMaps.push_back({tile.buffer, products_->extentOf(tile.inner()), count, count == 1 ? 8 : stride,
                                   tile.lines() / (tile.isShared ? s_.cluster : 1)});
        }
  }

  void describe() {
    static constexpr std::array engines{"wgmma", "mma.sync", "plain arithmetic"};
    static constexpr std::array ways{"TMA", "copies", "threads"};
    std::vector<std::string_view> loads;
    for (RingPlan* ring : s_.rings())
      for (const Staged& tile : ring->tiles)
        loads.emplace_back(ways[static_cast<int>(tile.way)]);
    s_.description = fmt::format(
        "{} tiles of {} x {} by {}{}, loaded by {} into {} slots{}{}", space_.fold ? "a stream of" : "persistent",
        s_.rows(), s_.columns, engines[static_cast<int>(s_.engine)],
        isSplit() ? fmt::format(" on {} bf16 parts", planes_) : "", fmt::join(loads, ", "), s_.steps.slots,
        s_.cluster > 1 ? ", in pairs of blocks" : "", s_.ranges.hidden ? ", skipping hidden ones" : "");
  }

  Space& space_;
  const Target& target_;
  std::optional<ProductGraph> products_;
  ProductSchedule s_;
  /// Those of the first products.
  std::vector<Staged> tiles_;
  int planes_ = 1, loaderRegisters_ = 0;
  /// The rows' factor stays on the chip, with this depth.
  bool isResident_ = false;
  int depth_ = 0;
};

} // namespace

bool RingPlan::has(Way way) const { return std::ranges::contains(tiles, way, &Staged::way); }

bool ProductSchedule::loadsByThreads() const {
  return std::ranges::any_of(std::array{&held, &steps, &seconds},
                             [](const RingPlan* ring) { return ring->has(Way::Copied) || ring->has(Way::Computed); });
}

const Staged& ProductSchedule::tileOf(const Factor& factor) const {
  const RingPlan& ring = !held.tiles.empty() && held.tiles[0].factor.own == factor.own ? held : steps;
  return *std::ranges::find_if(
      ring.tiles, [&](const Staged& tile) { return tile.factor.node == factor.node && tile.factor.own == factor.own; });
}

ProductSchedule scheduleProducts(Space& space, const Target& target) { return Chooser(space, target).run(); }

} // namespace weft::codegen::cuda

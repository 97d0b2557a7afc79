// A block orders its elements by one digit. Each warp counts its own digits, which gives each element a rank among the
// warp's; a scan over digits and warps turns those into places in the block; the elements go there through shared
// memory. A row of up to 256 gets its places from a sorting network instead.

#include "codegen/cuda/sort_emitter.h"

#include "codegen/cuda/sort_network.h"

namespace weft::codegen::cuda {
namespace {

constexpr int digits = Folding::digits;

class SortEmitter {
public:
  SortEmitter(GpuKernel& kernel, RowWalker& walker)
      : k_(kernel), w_(walker), warps_(w_.schedule.maxWarps), fold_(w_.graph.find(Node::Kind::Fold)[0]),
        partitions_(w_.space.is(Folding::Kind::Partition)), teams_(w_.schedule.teams),
        counters_(teams_ ? 0 : k_.addLocal(2L * digits * warps_)) {
    std::int64_t step = w_.schedule.step().constant();
    exchange_ = k_.buffer(k_.addLocal(4 * step * std::max(teams_, 1)));
    if (teams_)
      exchange_ = k_.advance(exchange_, DType::U32, k_.threadIndex() / warpSize * step);
  }

  void run() {
    w_.forEachStep({}, [&](TileValues& tile, Indices& indices, const Vals&) {
      partitions_ ? partition(tile, indices) : teams_ ? sortInWarp(tile, indices) : sort(tile, indices);
      return Vals();
    });
  }

private:
  std::vector<State> inputs(TileValues& tile) {
    tile.compute({fold_});
    std::vector<State> elements;
    for (int point = 0; point < w_.points(); ++point)
      elements.push_back(w_.inputAt(tile, fold_, point));
    return elements;
  }

  void partition(TileValues& tile, Indices& indices) {
    Val shift = indices(w_.space.fold->firstBit);
    int key = w_.graph[fold_].operands[0];
    tile.compute({key});
    w_.forEachBin(w_.space.fold->before);

    Vals keys = llvm::map_to_vector<4>(llvm::seq(w_.points()), [&](int point) { return tile.at(key, point).re; });
    std::vector<State> elements;
    // The other operands load while the block scans.
    Vals places = placesOf(tile, indices, keys, shift, [&] { elements = inputs(tile); });
    elements = move(indices, elements, places);
    w_.finish(tile, fold_, 4, [&](std::size_t point) {
      State element = elements[point];
      Val start = k_.load(binType(), bin(digitOf(indices, element[0], shift)));
      element.push_back(start + indices(w_.offsetOf(static_cast<int>(point))).to(binType()));
      return element;
    });
  }

  void sort(TileValues& tile, Indices& indices) {
    std::vector<State> elements = inputs(tile);
    auto flatten = [&](Val shift) {
      Vals all;
      for (const State& element : elements)
        llvm::append_range(all, element);
      all.push_back(shift);
      return all;
    };
    auto unflatten = [&](llvm::ArrayRef<Val> all) {
      for (State& element : elements)
        for (Val& value : element)
          value = all.consume_front();
      return all.front();
    };
    unflatten(k_.repeatWhile(
        flatten(indices(0)), [&](const Vals& now) { return now.back() < w_.space.fold->bitCount; },
        [&](const Vals& now) {
          Indices inside = indices;
          Val shift = unflatten(now);
          elements = move(inside, elements,
                          placesOf(tile, inside,
                                   llvm::map_to_vector<4>(elements, [](const State& element) { return element[0]; }),
                                   shift, [] {}));
          return flatten(shift + Folding::digitBits);
        }));
    w_.finish(tile, fold_, 8, [&](std::size_t point) { return elements[point]; });
  }

  void sortInWarp(TileValues& tile, Indices& indices) {
    std::vector<State> elements = inputs(tile);
    Vals keys, positions;
    for (auto [point, element] : llvm::enumerate(elements)) {
      keys.push_back(select(indices.holds(tile.maskAlong(w_.along, point)), orderOf(indices, element[0]), -1));
      positions.push_back(indices(w_.offsetOf(static_cast<int>(point))).to(DType::U32));
    }
    Val lane = indices(w_.team.lane).to(DType::U32);
    for (auto [point, origin] : llvm::enumerate(sortByNetwork(k_, keys, positions, lane)))
      k_.store(lane * w_.points() + point, inExchange(origin));
    k_.warpBarrier();
    Vals places = llvm::map_to_vector<4>(positions, [&](Val own) { return k_.load(DType::U32, inExchange(own)); });
    k_.warpBarrier();
    elements = move(indices, elements, places);
    w_.finish(tile, fold_, 8, [&](std::size_t point) { return elements[point]; });
  }

  /// An unsigned number that is in the same order as the keys.
  Val orderOf(Indices& indices, Val key) {
    return emitCombiner(indices, w_.combinerOf(fold_).graph, Element{key})[0].re;
  }

  Val digitOf(Indices& indices, Val key, Val shift) {
    Val bits = orderOf(indices, key);
    bits = bytesOf(bits.dtype()) < 4 ? bits.to(DType::U32) : bits;
    return (bits >> shift.to(bits.dtype())).to(DType::I32) & (digits - 1);
  }

  DType binType() const { return w_.space.buffers.at(Folding::binBuffer).dtype; }
  mlir::Value bin(Val digit) { return k_.advance(k_.buffer(Folding::binBuffer), binType(), digit); }
  mlir::Value counter(Val warp, Val digit) {
    return k_.advance(k_.buffer(counters_), DType::U16, warp.to(DType::I32) * digits + digit);
  }

  /// Where in the block each key goes. Positions past the end of the row take the last digit, and so stay where they
  /// are.
  Vals placesOf(TileValues& tile, Indices& indices, const Vals& keys, Val shift, llvm::function_ref<void()> meanwhile) {
    Val warp = indices(w_.team.warp), lane = indices(w_.team.lane).to(DType::I32), below = k_.lanesBelow();
    for (int word = 0; word < digits / 2; word += warpSize)
      k_.store(k_.word(0U), counter(warp, (lane + word) * 2));
    k_.warpBarrier();
    Vals packed;
    for (auto [point, key] : llvm::enumerate(keys)) {
      Val digit = select(indices.holds(tile.maskAlong(w_.along, point)), digitOf(indices, key, shift), digits - 1);
      Val peers = k_.lanesWithSameByte(digit);
      mlir::Value address = counter(warp, digit);
      Val rank = k_.load(DType::U16, address).to(DType::U32) + countBits(peers & below);
      k_.warpBarrier();
      k_.when((peers & ~below) <= below + 1, [&] { k_.store((rank + 1).to(DType::U16), address); });
      k_.warpBarrier();
      packed.push_back(k_.opaque(rank << Folding::digitBits | digit.as(DType::U32)));
    }
    meanwhile();
    k_.barrier();
    scanCounters(indices);
    k_.barrier();
    return llvm::map_to_vector<4>(packed, [&](Val both) {
      return k_.load(DType::U16, counter(warp, (both & (digits - 1)).as(DType::I32))).to(DType::U32) +
             (both >> Folding::digitBits);
    });
  }

  /// Makes each counter the place of the first element that it counted, and each bin relative to those places.
  void scanCounters(Indices& indices) {
    int each = std::max(digits / (warps_ * warpSize), 1);
    Val first = indices(w_.team.warp * warpSize + w_.team.lane).to(DType::I32) * each, zero = k_.word(0U),
        works = first < digits;
    auto sweep = [&](Val sum, bool writes) {
      for (int next = 0; next < each; ++next) {
        if (writes && partitions_)
          k_.store(k_.load(binType(), bin(first + next)) - sum.to(binType()), bin(first + next));
        for (int warp = 0; warp < warps_; ++warp) {
          mlir::Value address = counter(k_.constant(warp), first + next);
          Val count = k_.load(DType::U16, address).to(DType::U32);
          if (writes)
            k_.store(sum.to(DType::U16), address);
          sum = sum + count;
        }
      }
      return Vals{sum};
    };
    Combine add = [](const State& a, const State& b) { return State{a[0] + b[0]}; };
    State own = k_.choose(works, [&] { return sweep(zero, false); }, [&] { return Vals{zero}; });
    State scanned = w_.team.scanLanes(indices, add, own, warpSize);
    Prefix earlier =
        w_.team.scanWarps(indices, add, w_.team.exchange(scanned, Team::From::Last, 0), warps_, true).first;
    k_.when(works, [&] { sweep(scanned[0] - own[0] + select(earlier.exists, earlier.state[0], 0), true); });
  }

  mlir::Value inExchange(Val place) { return k_.advance(exchange_, DType::U32, place); }

  std::vector<State> move(Indices& indices, std::vector<State> elements, const Vals& places) {
    auto words = llvm::map_to_vector<0>(elements, toWords);
    for (std::size_t word = 0; word < words[0].size(); ++word) {
      if (word > 0)
        w_.team.barrier();
      for (auto [own, place] : llvm::zip(words, places))
        k_.store(own[word], inExchange(place));
      w_.team.barrier();
      for (auto [point, own] : llvm::enumerate(words))
        own[word] = k_.load(DType::U32, inExchange(indices(w_.offsetOf(static_cast<int>(point)))));
    }
    for (auto [element, own] : llvm::zip(elements, words))
      element = fromWords(own, element);
    return elements;
  }

  GpuKernel& k_;
  RowWalker& w_;
  int warps_, fold_;
  bool partitions_;
  int teams_, counters_;
  mlir::Value exchange_;
};

} // namespace

void emitSort(GpuKernel& kernel, RowWalker& walker) { SortEmitter(kernel, walker).run(); }

} // namespace weft::codegen::cuda

// A team puts its segment's keys into a hash table on the chip, and combines their values there in the entries' order.
// It then sorts the distinct keys alone, and looks each one's values up again.

#include "codegen/cursor.h"

namespace weft::codegen {
namespace {

using Kind = Node::Kind;

/// No key is negative, so this is none, and it sorts last.
constexpr std::uint32_t vacant = ~0U;
/// How many neighbouring words of the table a lane clears or sorts at once.
constexpr int few = 4;

class GroupEmitter {
public:
  explicit GroupEmitter(RowWalker& walker)
      : w_(walker), k_(w_.k), team_(w_.team), lanes_(w_.schedule.lanes), slots_(w_.schedule.slots),
        fold_(w_.graph.find(Kind::Fold)[0]), ends_(w_.graph[w_.graph.find(Kind::Segment)[0]].operands),
        table_(k_.addLocal(std::int64_t{slots_} * slotBytes(w_.space) * w_.schedule.teams)) {
    for (int operand : llvm::drop_begin(w_.graph[fold_].operands)) {
      DType dtype = w_.graph[operand].dtype;
      parts_.append(isComplex(dtype) ? 2 : 1, realType(dtype));
    }
  }

  void run() {
    Indices& indices = w_.indices;
    lane_ = indices(team_.lane).to(DType::U32);
    base_ = k_.advance(k_.buffer(table_), DType::U8, indices(team_.inBlock * slots_ * slotBytes(w_.space)));
    k_.when(indices.holds(substitute(std::exchange(team_.rowMask, {}), IndexMap::at(team_.rows[0]))), [&] {
      TileValues row(w_.graph, rowTile(), indices, w_.memory);
      row.compute(ends_);
      Val entries = indices(w_.space.extents().back());
      Val first = minimum(maximum(row.at(ends_[0], 0).re.to(entries.dtype()), 0), entries),
          end = minimum(maximum(row.at(ends_[1], 0).re.to(entries.dtype()), first), entries);
      // A short segment uses only the start of the table.
      size_ = powerAbove(minimum(end - first, slots_ / 4).to(DType::U32) * 4, few * lanes_);
      forEach(k_.word(0), size_ / few, [&](Val number) {
        k_.store(k_.word(vacant).splat(few), at(Array::Keys, number * few));
        if (!parts_.empty() && lanes_ > 1)
          k_.store(k_.word(0), usedAt(number * few));
      });
      Val distinct = fill(first, end);
      for (int member : w_.graph.find(Kind::Member))
        if (std::cmp_equal(w_.graph[member].id, w_.graph[fold_].operands.size()))
          row.set(member, {{distinct.to(DType::I64)}});
      k_.when(equal(lane_, 0), [&] { row.part(0, 1).compute(effects(false, false)); });
      if (lists())
        list(minimum(distinct, size_), row.at(ends_[2], 0).re);
    });
  }

private:
  bool lists() const { return ends_.size() > 2; }
  Tile rowTile() const { return {{{team_.rows[0][0], 0}}}; }

  /// The effects that happen for each entry, for each distinct key, or else once.
  std::vector<int> effects(bool ofEntry, bool ofKey) const {
    std::vector<int> found = w_.graph.find(&Node::hasEffect);
    std::erase_if(found, [&](int effect) {
      const Node& node = w_.graph[effect];
      return node.kind == Kind::Segment || movesAlong(w_.space, effect, 1) != ofEntry ||
             (lists() && node.kind == Kind::Store) != ofKey;
    });
    return found;
  }

  enum class Array : std::uint8_t { Keys, List, Used };
  mlir::Value at(Array array, Val slot) {
    return k_.advance(base_, DType::U32, slot + static_cast<int>(array) * slots_);
  }
  /// A byte that says whether a slot has values yet.
  mlir::Value usedAt(Val slot) { return k_.advance(at(Array::Used, k_.word(0)), DType::U8, slot); }
  /// Each part of the values has an array of its own.
  mlir::Value partAt(std::size_t part, Val slot) {
    int before = 4 * static_cast<int>(Array::Used) + 1;
    for (DType dtype : llvm::ArrayRef(parts_).take_front(part))
      before += bytesOf(dtype);
    return k_.advance(k_.advance(base_, DType::U8, k_.word(before * slots_)), parts_[part], slot);
  }
  State valuesAt(Val slot) {
    return llvm::map_to_vector<4>(llvm::seq(parts_.size()), [&](std::size_t part) {
      return k_.load(memoryType(parts_[part]), partAt(part, slot)).to(parts_[part]);
    });
  }

  void setValues(Val slot, const State& values) {
    for (auto [part, value] : llvm::enumerate(values))
      k_.store(value.to(memoryType(parts_[part])), partAt(part, slot));
  }

  /// The least power of two that is at least both.
  Val powerAbove(Val number, int least) {
    Val below = maximum(number, std::max(least, 2)) - 1;
    for (int shift = 1; shift < 16; shift *= 2)
      below = below | below >> shift;
    return below + 1;
  }

  /// Shares a range out among the lanes, and waits for them all.
  void forEach(Val begin, Val end, llvm::function_ref<void(Val)> body) {
    k_.loop(begin + lane_, end, lanes_, body);
    team_.barrier();
  }

  /// Walks from a key's own slot until `read` gives that key or none. Returns the slot, and what was read there.
  std::pair<Val, Val> probe(Val key, llvm::function_ref<Val(mlir::Value)> read) {
    Val home = key * 0x9E3779B1U >> countBits(-size_);
    Vals found = k_.repeatWhile(
        {home, read(at(Array::Keys, home))},
        [&](const Vals& now) { return ~equal(now[1], key) & ~equal(now[1], vacant); },
        [&](const Vals& now) {
          Val next = (now[0] + 1) & (size_ - 1);
          return Vals{next, read(at(Array::Keys, next))};
        });
    return {found[0], found[1]};
  }

  std::pair<Val, Val> find(Val key) {
    return probe(key, [&](mlir::Value address) { return k_.load(DType::U32, address); });
  }

  /// Returns the new number of distinct keys. A lane past the end repeats the last key, which does no harm.
  Val insert(Val count, const State& input, Val active) {
    Val key = input[0].as(DType::U32) & INT32_MAX;
    if (lanes_ == 1)
      return insertAlone(count, key, {input.begin() + 1, input.end()});
    auto [slot, seen] =
        probe(key, [&](mlir::Value address) { return k_.compareExchange(k_.word(vacant), key, address); });
    Val isNew = equal(seen, vacant);
    auto [upToHere, all] = team_.vote(isNew);
    if (lists())
      k_.when(isNew, [&] { k_.store(key, at(Array::List, count + countBits(upToHere) - 1)); });
    if (!parts_.empty())
      accumulate(key, slot, active, {input.begin() + 1, input.end()});
    return count + countBits(all);
  }

  /// The same where no other lane can come between.
  Val insertAlone(Val count, Val key, const State& own) {
    auto [slot, seen] = find(key);
    auto first = [&] {
      k_.store(key, at(Array::Keys, slot));
      if (lists())
        k_.store(key, at(Array::List, count));
      setValues(slot, own);
      return Vals{count + 1};
    };
    return k_.choose(equal(seen, vacant), first, [&] {
      if (!own.empty())
        setValues(slot, w_.combineOf(fold_, 1)(valuesAt(slot), own));
      return Vals{count};
    })[0];
  }

  /// Returns the number of distinct keys. It stops where the table might fill up, which is past any promise.
  Val fill(Val first, Val end) {
    std::vector<int> nodes = effects(true, false);
    nodes.push_back(fold_);
    Val total =
        Cursor(w_).walk(first, end, k_.word(0), [&](RowWalker& walker, TileValues& tile, Indices& indices, Val count) {
          tile.compute(nodes);
          for (int point = 0; point < walker.points(); ++point) {
            Val active = indices.holds(walker.inRow(tile, point));
            count = k_.choose(
                count <= slots_ - lanes_,
                [&] { return Vals{insert(count, walker.inputAt(tile, fold_, point), active)}; },
                [&] { return Vals{count}; })[0];
          }
          return count;
        });
    team_.barrier();
    return total;
  }

  /// Lanes whose keys rise cannot meet in a slot, so such runs take turns. In a sparse product, a run is a row.
  void accumulate(Val key, Val slot, Val active, const State& own) {
    auto add = [&] {
      State both = choose(k_.load(DType::U8, usedAt(slot)) > 0, w_.combineOf(fold_, 1)(valuesAt(slot), own), own);
      setValues(slot, both);
      k_.store(k_.constant(Scalar::fromBits(DType::U8, 1)), usedAt(slot));
    };
    auto [upToHere, all] = team_.vote(active & (key <= team_.exchange({key}, Team::From::Below, 1)[0]) & (lane_ > 0));
    Val turn = select(active, countBits(upToHere), lanes_);
    k_.loop(k_.word(0), countBits(all) + 1, 1, [&](Val now) {
      k_.when(equal(turn, now), add);
      team_.barrier();
    });
  }

  /// Takes each stretch of the list that the team's registers hold through the stages from a distance down, for each
  /// of these lengths of run.
  void sortInRegisters(Val padded, llvm::ArrayRef<std::pair<Val, int>> runsAndDistances) {
    forEach(k_.word(0), padded / few, [&](Val number) {
      mlir::Value address = at(Array::List, number * few);
      Val loaded = k_.load(DType::U32, address, few);
      Vals keys = llvm::map_to_vector<4>(llvm::seq(few), [&](int i) { return loaded[i]; });
      for (auto [run, widest] : runsAndDistances)
        for (int distance = widest; distance > 0; distance /= 2) {
          Vals others = distance >= few
                            ? team_.exchange(keys, Team::From::Partner, distance / few)
                            : llvm::map_to_vector<4>(llvm::seq(few), [&](int i) { return keys[i ^ distance]; });
          for (auto [i, key] : llvm::enumerate(keys)) {
            Val place = number * few | i, takesLarger = equal(place & run, 0) ^ equal(place & distance, 0);
            key = select((others[i] < key) ^ takesLarger, others[i], key);
          }
        }
      k_.store(k_.pack(keys), address);
    });
  }

  /// A bitonic sort. In a stage that is too wide for registers, each lane takes a pair at a time.
  void sortList(Val count) {
    int held = few * lanes_;
    Val padded = powerAbove(count, held);
    forEach(count, padded, [&](Val place) { k_.store(k_.word(vacant), at(Array::List, place)); });
    llvm::SmallVector<std::pair<Val, int>> shortRuns;
    for (int run = 2; run <= held; run *= 2)
      shortRuns.emplace_back(k_.word(run), run / 2);
    sortInRegisters(padded, shortRuns);
    k_.repeatWhile(
        {k_.word(2 * held), k_.word(held)}, [&](const Vals& now) { return now[0] <= padded; },
        [&](const Vals& now) {
          Val run = now[0], distance = now[1], goesOn = distance > held;
          forEach(k_.word(0), padded >> 1, [&](Val pair) {
            Val low = pair * 2 - (pair & (distance - 1)), rises = equal(low & run, 0);
            mlir::Value first = at(Array::List, select(rises, low, low + distance)),
                        second = at(Array::List, select(rises, low + distance, low));
            Val a = k_.load(DType::U32, first), b = k_.load(DType::U32, second);
            k_.store(minimum(a, b), first);
            k_.store(maximum(a, b), second);
          });
          k_.when(~goesOn, [&] { sortInRegisters(padded, {{run, held / 2}}); });
          return Vals{select(goesOn, run, run * 2), select(goesOn, distance >> 1, run)};
        });
  }

  void list(Val count, Val start) {
    sortList(count);
    forEach(k_.word(0), count, [&](Val number) {
      Val key = k_.load(DType::U32, at(Array::List, number));
      State state{key.as(DType::I32)};
      if (!parts_.empty())
        llvm::append_range(state, valuesAt(find(key).first));
      Indices indices = w_.indices;
      indices.bind(toString(Segments::slot()), start.to(indices.dtype()) + number.to(indices.dtype()), std::nullopt);
      TileValues tile(w_.graph, rowTile(), indices, w_.memory);
      w_.supply(tile, fold_, [&](std::size_t) { return state; });
      tile.compute(effects(false, true));
    });
  }

  RowWalker& w_;
  Kernel& k_;
  Team& team_;
  int lanes_, slots_, fold_;
  /// The nodes of the segment's offsets, and of where its list goes.
  std::vector<int> ends_;
  int table_;
  /// The values as real scalars.
  llvm::SmallVector<DType> parts_;
  mlir::Value base_;
  /// `size_` is how much of the table this segment uses.
  Val lane_, size_;
};

} // namespace

void emitGroup(RowWalker& walker) { GroupEmitter(walker).run(); }

} // namespace weft::codegen

#include "codegen/tile.h"

#include "codegen/nested_fold.h"
#include "codegen/search.h"
#include "ir/fail.h"

#include <list>

namespace weft::codegen {
namespace {

using Kind = Node::Kind;
using Values = std::vector<Element>;

class Runs {
public:
  /// Returns the run that an access belongs to, having added its offset.
  Run& add(const Access& access) {
    Size base = access.offset.withoutConstant();
    std::list<Run>& candidates = runs_[access.buffer][base];
    auto found = llvm::find_if(candidates, [&](const Run& run) {
      auto known = run.masks.find(access.offset.constant());
      return run.provided == access.provided && (known == run.masks.end() || known->second == access.mask);
    });
    Run& run = found != candidates.end()
                   ? *found
                   : candidates.emplace_back(access.buffer, memoryType(access.dtype), base, access.provided);
    if (found == candidates.end())
      order_.push_back(&run);
    run.elements.try_emplace(access.offset.constant());
    run.masks.try_emplace(access.offset.constant(), access.mask);
    return run;
  }
  const std::vector<Run*>& inOrder() const { return order_; }

private:
  std::map<int, std::map<Size, std::list<Run>, Size::Order>> runs_;
  std::vector<Run*> order_;
};

Element emitHostScalar(Kernel& k, const Node& node) {
  auto word = [&](KernelArgument::Kind kind, DType dtype) {
    return k.parameter({.kind = kind, .index = node.id}, dtype);
  };
  if (node.dtype == DType::C64) {
    Val bits = word(KernelArgument::Kind::ScalarLow, DType::U64);
    return {bits.to(DType::U32).as(DType::F32), (bits >> 32).to(DType::U32).as(DType::F32)};
  }
  Val low = word(KernelArgument::Kind::ScalarLow, realType(node.dtype));
  return {low, node.dtype == DType::C128 ? word(KernelArgument::Kind::ScalarHigh, DType::F64) : Val()};
}

/// A constant, a host scalar, an op or a call: the nodes whose value does not depend on the position.
Element emitArithmetic(Kernel& k, const Node& node, llvm::ArrayRef<Element> operands) {
  auto located = k.locate(node.origin.location);
  if (node.kind == Kind::Call)
    return {
        k.callExternal(*node.callee, llvm::map_to_vector(operands, [](const Element& x) { return x.re; }), node.id)};
  if (node.kind == Kind::Apply && (node.id == Node::MayFlush || node.id == Node::Rough))
    if (Val result =
            k.fast(node.id == Node::Rough ? Kernel::Fast::RoughTanh : Kernel::Fast::Exp2Flushing, operands[0].re))
      return {result};
  if (node.kind == Kind::Apply)
    return emitOp(node.op, operands, node.dtype);
  return node.kind == Kind::Constant ? emitConstant(k, node.constant) : emitHostScalar(k, node);
}

bool dependsOnData(const Node& node) {
  return ElementGraph::usesBound(node.index) || llvm::any_of(node.provided, ElementGraph::usesBound);
}

} // namespace

void TileMemory::report(Val code, mlir::Value flag) {
  code.kernel().create<mlir::LLVM::StoreOp>(code.value(), flag, 4, /*isVolatile=*/true);
}

class TileValues::Emitter {
public:
  Emitter(const ElementGraph& graph, const Tile& tile, Indices indices, TileMemory& memory)
      : graph_(graph), mask_(tile.mask), known_(tile.known), across_(tile.across), indices_(std::move(indices)),
        k_(indices_.kernel()), memory_(memory), values_(graph.nodes().size()), emitted_(graph.nodes().size()) {
    for (const Shape& position : tile.positions)
      symbols_.push_back(IndexMap::at(position));
    if (across_ && across_->axis)
      movesAcross_ = graph.moving(*across_->axis);
    if (const std::optional<Size>& axis = indices_.space().nestedAxis)
      onlyInside_ = graph.moving(*axis, Kind::Nested);
  }

  void compute(const std::vector<int>& roots) {
    std::vector<bool> needed = graph_.needs(roots, false, emitted_);
    auto numbers = llvm::filter_to_vector(llvm::seq(static_cast<int>(needed.size())),
                                          [&](int n) { return needed[n] && !emitted_[n] && !isNested(n); });
    planLoads(numbers);
    for (int number : numbers) {
      values_[number] = emit(graph_[number], number);
      emitted_[number] = true;
    }
    for (Run* run : stores_.inOrder())
      memory_.store(indices_, *run);
    stores_ = {};
  }

  void prefetch(const std::vector<int>& roots) {
    std::vector<bool> needed = graph_.needs(roots, false);
    Runs runs;
    for (auto [number, node] : llvm::enumerate(graph_.nodes()))
      if (needed[number] && node.kind == Kind::Load && !dependsOnData(node) && node.provided.empty() &&
          !isNested(number))
        slotsOf(node, runs);
    for (Run* run : runs.inOrder())
      memory_.prefetch(indices_, *run);
  }

private:
  friend class TileValues;

  /// A run and an offset in it; no run means that the conditions never hold.
  using Slot = std::pair<Run*, std::int64_t>;

  Size at(const Size& size, std::size_t position) {
    return cancelRemainders(indices_.facts().simplify(size.substitute(symbols_[position])));
  }

  Shape conditionsAt(const Shape& conditions, std::size_t position) const {
    Shape open;
    for (const Size& condition : conditions) {
      auto follows = [&](const Size& size) {
        return llvm::any_of(
            known_, [&](const Size& fact) { return (size - fact).isConstant() && (size - fact).constant() >= 0; });
      };
      if (follows(-condition - 1))
        return {-1};
      if (!follows(condition))
        open.push_back(condition);
    }
    return tidyConditions(substitute(open, symbols_[position]), indices_.facts());
  }

  bool isNested(std::size_t number) const { return !onlyInside_.empty() && onlyInside_[number]; }
  bool differsAcross(const Node& node) const {
    return !movesAcross_.empty() && movesAcross_[&node - graph_.nodes().data()];
  }

  /// Whether a condition is on the axis across the rows, and a node is the same all along that. Lanes past the last
  /// row then compute it too, and can help with a nested fold.
  bool isSharedAcross(const Node& node, const Size& condition) const {
    return !movesAcross_.empty() && condition.uses(toString(*across_->axis)) && !differsAcross(node);
  }

  /// A load that does not move along an axis is as safe at the idle positions there as at the others.
  Shape maskFor(const Node& node) const {
    Shape mask;
    for (const Size& condition : mask_) {
      auto moves = [&](const Size& size) {
        return size.anySymbol([&](const std::string& name) { return name[0] == '#' && condition.uses(name); });
      };
      if (node.kind != Kind::Store && isSharedAcross(node, condition))
        continue;
      if (node.kind == Kind::Store || dependsOnData(node) || moves(node.index) || llvm::any_of(node.provided, moves))
        mask.push_back(condition);
    }
    return mask;
  }

  std::vector<Slot> slotsOf(const Node& node, Runs& runs) {
    Shape provided = node.provided, mask;
    llvm::append_range(memory_.masksElements() ? mask : provided, maskFor(node));
    std::vector<Slot> slots;
    for (std::size_t p = 0; p < symbols_.size(); ++p) {
      Access access{node.id, node.dtype, at(node.index, p), conditionsAt(provided, p), conditionsAt(mask, p)};
      slots.push_back(access.provided == Shape{-1} || access.mask == Shape{-1}
                          ? Slot()
                          : Slot(&runs.add(access), access.offset.constant()));
    }
    return slots;
  }

  /// Gathers every load whose address needs no data, so that runs are whole before the first is fetched.
  void planLoads(llvm::ArrayRef<int> numbers) {
    for (int number : numbers)
      if (graph_[number].kind == Kind::Load && !dependsOnData(graph_[number]))
        planned_[number] = slotsOf(graph_[number], loads_);
    int budget = memory_.bytesAhead();
    for (Run* run : loads_.inOrder())
      for (auto& entry : run->elements)
        if ((budget -= bytesOf(run->dtype)) >= 0)
          fetch({run, entry.first});
  }

  Element fetch(Slot slot) {
    auto [run, offset] = slot;
    if (!run->elements[offset].re)
      memory_.load(indices_, *run, offset);
    return run->elements[offset];
  }

  /// Positions whose operands are the same values, as along a broadcast axis, share one result.
  Values eachDistinct(const Node& node, llvm::function_ref<Element(llvm::ArrayRef<Element>)> make) {
    std::map<std::vector<void*>, Element> known;
    return each([&](std::size_t p) {
      llvm::SmallVector<Element, 3> operands;
      std::vector<void*> key;
      for (int operand : node.operands) {
        const Element& element = operands.emplace_back(values_[operand][p]);
        llvm::append_values(key, element.re.value().getAsOpaquePointer(), element.im.value().getAsOpaquePointer());
      }
      Element& result = known[key];
      return result.re ? result : result = make(operands);
    });
  }

  Values each(llvm::function_ref<Element(std::size_t)> make) {
    Values values;
    for (std::size_t p = 0; p < symbols_.size(); ++p)
      values.push_back(make(p));
    return values;
  }

  Values index(const Node& node) {
    std::map<Size, Element, Size::Order> known;
    return each([&](std::size_t p) {
      Size value = at(node.index, p);
      Element& element = known[value];
      return element.re ? element : element = {indices_.exact(value)};
    });
  }

  Values load(const Node& node, std::size_t number) {
    std::vector<Slot> slots = planned_.contains(number) ? planned_[number] : slotsOf(node, loads_);
    std::map<Slot, Element> known;
    return each([&](std::size_t p) {
      Element& element = known[slots[p]];
      if (!element.re) {
        element = slots[p].first ? fetch(slots[p]) : emitConstant(k_, Scalar::fromBits(memoryType(node.dtype), 0));
        element.re = element.re.to(realType(node.dtype));
      }
      return element;
    });
  }

  void bind(const Node& node) {
    llvm::DenseMap<mlir::Value, Size> names;
    std::string symbol = ElementGraph::boundSymbol(node.id);
    for (auto [p, element] : llvm::enumerate(values_[node.operands[0]])) {
      if (!names.contains(element.re.value()))
        names[element.re.value()] = indices_.bind(fmt::format("{}.{}", symbol, p), element.re, std::nullopt);
      symbols_[p][symbol] = names[element.re.value()];
    }
  }

  Values combine(const Node& node) {
    return each([&](std::size_t p) {
      Access access{node.id, node.dtype, at(node.index, p), conditionsAt(withMask(node.provided), p)};
      return Element{memory_.combine(indices_, access, node.op, values_[node.operands[0]][p].re)};
    });
  }

  Shape withMask(Shape conditions) const {
    llvm::append_range(conditions, mask_);
    return conditions;
  }

  Values search(const Node& node) {
    Shape provided = withMask(node.provided);
    std::erase_if(provided, [&](const Size& condition) { return isSharedAcross(node, condition); });
    std::vector<Search> searches;
    for (std::size_t p = 0; p < symbols_.size(); ++p)
      searches.push_back({at(node.index, p), indices_.holds(conditionsAt(provided, p)), values_[node.operands[0]][p].re,
                          values_[node.operands[1]][p].re, values_[node.operands[2]][p].re});
    Vals found = emitSearches(indices_, memory_, node.id, node.op, searches);
    return each([&](std::size_t p) { return Element{found[p]}; });
  }

  /// Goes on with some of the positions, which may repeat.
  std::unique_ptr<Emitter> select(llvm::ArrayRef<std::size_t> positions) const {
    auto part = std::make_unique<Emitter>(graph_, Tile{{}, mask_, known_, across_}, indices_, memory_);
    part->emitted_ = emitted_;
    for (std::size_t p : positions) {
      part->symbols_.push_back(symbols_[p]);
      for (auto [own, all] : llvm::zip(part->values_, values_))
        if (!all.empty())
          own.push_back(all[p]);
    }
    return part;
  }

  Values nested(const Node& node) {
    Across across = differsAcross(node) ? Across{.spread = across_->spread} : *across_;
    const Size& axis = *indices_.space().nestedAxis;
    std::size_t depth = across.depth;
    // The positions that a thread has across the rows become that many along the nested axis.
    auto termsAt = [&](const Indices& scope, const Shape& places) {
      std::unique_ptr<Emitter> inner =
          select(llvm::map_to_vector(llvm::seq(symbols_.size()), [&](std::size_t p) { return p - p % depth; }));
      for (auto [p, symbols] : llvm::enumerate(inner->symbols_))
        symbols[toString(axis)] = places[p % depth];
      inner->indices_ = scope;
      inner->mask_.push_back(node.index - 1 - axis);
      inner->onlyInside_.clear();
      inner->compute(node.operands);
      return inner->values_[node.operands[0]];
    };
    Values totals = emitNestedFold(indices_, node, across, symbols_.size() / depth, termsAt);
    return each([&](std::size_t p) { return totals[p / depth]; });
  }

  void store(const Node& node) {
    for (auto [slot, element] : llvm::zip(slotsOf(node, stores_), values_[node.operands[0]]))
      if (slot.first)
        slot.first->elements[slot.second] = {element.re.to(realType(memoryType(node.dtype))), element.im};
  }

  void reportFault(const Node& node) {
    Val bad = k_.constant(false);
    for (auto [p, element] : llvm::enumerate(values_[node.operands[0]]))
      bad = bad | (element.re & indices_.holds(conditionsAt(mask_, p)));
    k_.when(any(bad), [&] {
      Val code = k_.parameter({.kind = KernelArgument::Kind::FaultCode, .index = node.id}, DType::U32);
      memory_.report(code, k_.pointer({.kind = KernelArgument::Kind::FaultFlag}));
    });
  }

  Values emit(const Node& node, std::size_t number) {
    auto located = k_.locate(node.origin.location);
    switch (node.kind) {
    case Kind::Call:
    case Kind::Constant:
    case Kind::HostScalar:
    case Kind::Apply: return eachDistinct(node, [&](auto operands) { return emitArithmetic(k_, node, operands); });
    case Kind::Index: return index(node);
    case Kind::Holds:
      return each([&](std::size_t p) { return Element{indices_.holds(conditionsAt(node.provided, p))}; });
    case Kind::Load: return load(node, number);
    case Kind::Bind: bind(node); break;
    case Kind::Search: return search(node);
    case Kind::Store:
      if (node.combines())
        return combine(node);
      store(node);
      break;
    case Kind::Fault: reportFault(node); break;
    case Kind::Nested: return nested(node);
    case Kind::Segment:
    case Kind::Fold: break;
    default: bug("a fold's result was needed before its schedule gave it");
    }
    return {};
  }

  const ElementGraph& graph_;
  Shape mask_, known_;
  std::optional<Across> across_;
  Indices indices_;
  Kernel& k_;
  TileMemory& memory_;
  std::vector<Size::Substitution> symbols_;
  std::vector<Values> values_;
  std::vector<bool> emitted_;
  /// Empty unless rows lie side by side along segments, and unless there are nested folds.
  std::vector<bool> movesAcross_, onlyInside_;
  Runs loads_, stores_;
  std::map<std::size_t, std::vector<Slot>> planned_;
};

TileValues::TileValues(const ElementGraph& graph, const Tile& tile, Indices indices, TileMemory& memory)
    : emitter_(std::make_unique<Emitter>(graph, tile, std::move(indices), memory)) {}
TileValues::TileValues(std::unique_ptr<Emitter> emitter) : emitter_(std::move(emitter)) {}
TileValues::~TileValues() = default;

TileValues TileValues::part(std::size_t first, std::size_t count) const {
  return TileValues(emitter_->select(llvm::to_vector(llvm::seq(first, first + count))));
}

std::size_t TileValues::size() const { return emitter_->symbols_.size(); }
void TileValues::compute(const std::vector<int>& nodes) { emitter_->compute(nodes); }
void TileValues::prefetch(const std::vector<int>& nodes) { emitter_->prefetch(nodes); }
const Element& TileValues::at(int node, std::size_t position) const { return emitter_->values_[node][position]; }

void TileValues::set(int node, std::vector<Element> values) {
  emitter_->values_[node] = std::move(values);
  emitter_->emitted_[node] = true;
}

Shape TileValues::maskAlong(const Size& axis, std::size_t position) const {
  Shape mask;
  llvm::copy_if(emitter_->mask_, std::back_inserter(mask),
                [&](const Size& condition) { return condition.uses(toString(axis)); });
  return emitter_->conditionsAt(mask, position);
}

Element emitConstant(Kernel& kernel, const Scalar& value) {
  return {kernel.constant(value.part(0)), isComplex(value.dtype()) ? kernel.constant(value.part(1)) : Val()};
}

llvm::SmallVector<Element> emitCombiner(const Indices& indices, const ElementGraph& graph,
                                        llvm::ArrayRef<Element> arguments) {
  llvm::SmallVector<Element> values, outputs((arguments.size() + 1) / 2);
  for (const Node& node : graph.nodes()) {
    auto operands = llvm::map_to_vector(node.operands, [&](int operand) { return values[operand]; });
    if (node.kind == Kind::Output)
      values.push_back(outputs[node.id] = operands[0]);
    else if (node.kind == Kind::Index)
      values.push_back({Indices(indices).exact(node.index)});
    else
      values.push_back(node.kind == Kind::Argument ? arguments[node.id]
                                                   : emitArithmetic(indices.kernel(), node, operands));
  }
  return outputs;
}

} // namespace weft::codegen

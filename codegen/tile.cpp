#include "codegen/tile.h"

#include "ir/fail.h"

namespace weft::codegen {
namespace {

using Kind = Node::Kind;
using Values = std::vector<Element>;

DType memoryType(DType dtype) { return dtype == DType::Bool ? DType::U8 : dtype; }

class Runs {
public:
  /// Returns the run that an access belongs to, having added its offset.
  Run& add(const Access& access) {
    Size base = access.offset.withoutConstant();
    std::list<Run>& candidates = runs_[access.buffer][base];
    auto found = llvm::find_if(candidates, [&](const Run& run) { return run.provided == access.provided; });
    Run& run = found != candidates.end()
                   ? *found
                   : candidates.emplace_back(access.buffer, memoryType(access.dtype), base, access.provided);
    if (found == candidates.end())
      order_.push_back(&run);
    run.elements.try_emplace(access.offset.constant());
    return run;
  }
  const std::vector<Run*>& inOrder() const { return order_; }

private:
  std::map<int, std::map<Size, std::list<Run>, Size::Order>> runs_;
  std::vector<Run*> order_;
};

class TileEmitter {
public:
  TileEmitter(const ElementGraph& graph, const Tile& tile, Indices indices, TileMemory& memory)
      : graph_(graph), tile_(tile), indices_(std::move(indices)), k_(indices_.kernel()), memory_(memory) {
    for (const Shape& position : tile.positions)
      symbols_.push_back(IndexMap::at(position));
  }

  void run() {
    planLoads();
    for (auto [number, node] : llvm::enumerate(graph_.nodes()))
      values_.push_back(emit(node, number));
    for (Run* run : stores_.inOrder())
      memory_.store(indices_, *run);
  }

private:
  /// A run and an offset in it; no run means that the conditions never hold.
  using Slot = std::pair<Run*, std::int64_t>;

  Size at(const Size& size, std::size_t position) {
    return cancelRemainders(indices_.facts().simplify(size.substitute(symbols_[position])));
  }

  Shape conditionsAt(const Node& node, std::size_t position) {
    return tidyConditions(substitute(node.provided, symbols_[position]), indices_.facts());
  }

  std::vector<Slot> slotsOf(const Node& node, Runs& runs) {
    std::vector<Slot> slots;
    for (std::size_t p = 0; p < symbols_.size(); ++p) {
      Access access{node.id, node.dtype, at(node.index, p), conditionsAt(node, p)};
      if (access.provided == Shape{-1}) {
        slots.emplace_back();
        continue;
      }
      auto isVector = [&](const Size& size) { return indices_.isVector(size); };
      if (node.kind == Kind::Store || isVector(access.offset) || llvm::any_of(access.provided, isVector))
        llvm::append_range(access.provided, tile_.mask);
      slots.emplace_back(&runs.add(access), access.offset.constant());
    }
    return slots;
  }

  /// Gathers every load whose address needs no data, so that runs are whole before the first is fetched.
  void planLoads() {
    for (auto [number, node] : llvm::enumerate(graph_.nodes()))
      if (node.kind == Kind::Load && !ElementGraph::usesBound(node.index) &&
          llvm::none_of(node.provided, ElementGraph::usesBound))
        planned_[number] = slotsOf(node, loads_);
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

  Element constant(const Scalar& value) {
    return {k_.constant(value.part(0)), isComplex(value.dtype()) ? k_.constant(value.part(1)) : Val()};
  }

  Element hostScalar(const Node& node) {
    auto word = [&](KernelArgument::Kind kind, DType dtype) {
      return k_.parameter({.kind = kind, .index = node.id}, dtype);
    };
    if (node.dtype == DType::C64) {
      Val bits = word(KernelArgument::Kind::ScalarLow, DType::U64);
      return {bits.to(DType::U32).as(DType::F32), (bits >> 32).to(DType::U32).as(DType::F32)};
    }
    Val low = word(KernelArgument::Kind::ScalarLow, realType(node.dtype));
    return {low, node.dtype == DType::C128 ? word(KernelArgument::Kind::ScalarHigh, DType::F64) : Val()};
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

  Values load(const Node& node, std::size_t number) {
    std::vector<Slot> slots = planned_.contains(number) ? planned_[number] : slotsOf(node, loads_);
    std::map<Slot, Element> known;
    return each([&](std::size_t p) {
      Element& element = known[slots[p]];
      if (!element.re) {
        element = slots[p].first ? fetch(slots[p]) : constant(Scalar::fromBits(memoryType(node.dtype), 0));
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

  void store(const Node& node) {
    for (auto [slot, element] : llvm::zip(slotsOf(node, stores_), values_[node.operands[0]]))
      if (slot.first)
        slot.first->elements[slot.second] = {element.re.to(realType(memoryType(node.dtype))), element.im};
  }

  void reportFault(const Node& node) {
    Val bad = k_.constant(false);
    for (const Element& element : values_[node.operands[0]])
      bad = bad | element.re;
    k_.when(any(bad & indices_.holds(tile_.mask)), [&] {
      Val code = k_.parameter({.kind = KernelArgument::Kind::FaultCode, .index = node.id}, DType::U32);
      k_.create<mlir::LLVM::StoreOp>(code.value(), k_.pointer({.kind = KernelArgument::Kind::FaultFlag}), 4,
                                     /*isVolatile=*/true);
    });
  }

  Values emit(const Node& node, std::size_t number) {
    switch (node.kind) {
    case Kind::Constant: return eachDistinct(node, [&](auto) { return constant(node.constant); });
    case Kind::HostScalar: return eachDistinct(node, [&](auto) { return hostScalar(node); });
    case Kind::Index: return each([&](std::size_t p) { return Element{indices_.exact(at(node.index, p))}; });
    case Kind::Holds: return each([&](std::size_t p) { return Element{indices_.holds(conditionsAt(node, p))}; });
    case Kind::Apply: return eachDistinct(node, [&](auto operands) { return emitOp(node.op, operands, node.dtype); });
    case Kind::Load: return load(node, number);
    case Kind::Bind: bind(node); break;
    case Kind::Store: store(node); break;
    case Kind::Fault: reportFault(node); break;
    }
    return {};
  }

  const ElementGraph& graph_;
  const Tile& tile_;
  Indices indices_;
  Kernel& k_;
  TileMemory& memory_;
  std::vector<Size::Substitution> symbols_;
  std::vector<Values> values_;
  Runs loads_, stores_;
  std::map<std::size_t, std::vector<Slot>> planned_;
};

} // namespace

void emitTile(const ElementGraph& graph, const Tile& tile, Indices indices, TileMemory& memory) {
  TileEmitter(graph, tile, std::move(indices), memory).run();
}

} // namespace weft::codegen

#include "codegen/tally.h"

#include "ir/evaluate.h"
#include "ir/layout.h"

namespace weft::codegen {

using Kind = Node::Kind;

void addBins(Space& space, DType dtype, int capacity, const Size& count,
             const std::function<int(ElementGraph&)>& first) {
  space.buffers[Folding::binBuffer] = {dtype, {capacity}, {1}, false, true};
  space.fold->bins = count;
  ElementGraph& before = space.fold->before;
  before.add({.kind = Kind::Store,
              .dtype = dtype,
              .operands = {first(before)},
              .id = Folding::binBuffer,
              .index = IndexMap::axis(space.rank() - 1)});
}

void tallyIfCrowded(Space& space) {
  constexpr int fewBins = 1024, binBytes = 32 << 10, elementsPerBin = 16;
  std::vector<int> stores = space.graph.find(Kind::Store);
  Node store = space.graph[stores[0]];
  const BufferInfo& target = space.buffers.at(store.id);
  if (stores.size() > 1 || !store.combines() || !isInteger(store.dtype) || store.op == ScalarOp::Multiply ||
      target.strides != Layout::dense(target.shape.size(), false).symbolicStrides(target.shape, 0))
    return;
  Size bins = product(target.shape);
  int capacity = space.reaches(bins, fewBins + 1) ? binBytes / std::max(bytesOf(store.dtype), 4) : fewBins;
  if (space.reaches(bins, capacity + 1) || !space.reaches(product(space.extents()), capacity * elementsPerBin / 2))
    return;

  space.normalise();
  space.flatten();
  space.fold = Folding{Folding::Kind::Tally};
  space.cutIntoParts(capacity * elementsPerBin, 0);
  space.graph = space.graph.edited(
      [](Node& node, ElementGraph&) { node.id = node.kind == Kind::Store ? Folding::binBuffer : node.id; });
  addBins(space, store.dtype, capacity, bins,
          [&](ElementGraph& graph) { return graph.constant(*identityOf(store.op, store.dtype)); });
  ElementGraph& after = space.fold->after;
  store.index = IndexMap::axis(1);
  store.provided = {};
  store.operands = {
      after.add({.kind = Kind::Load, .dtype = store.dtype, .id = Folding::binBuffer, .index = store.index})};
  after.add(store);
}

} // namespace weft::codegen

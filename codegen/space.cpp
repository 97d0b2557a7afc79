#include "codegen/space.h"

#include "ir/fail.h"
#include "ir/layout.h"

#include <algorithm>
#include <numeric>

namespace weft::codegen {
namespace {

using AtomRef = Size::AtomRef;

Size axis(int k) { return IndexMap::axis(k); }

Size replaceAtom(const Size& size, const Size& target, const Size& replacement) {
  return size.mapAtoms([&](const AtomRef& atom) {
    if (Size(atom) == target)
      return replacement;
    if (atom->kind == Size::Kind::Symbol)
      return Size(atom);
    return Size::apply(atom->kind, replaceAtom(atom->left, target, replacement),
                       replaceAtom(atom->right, target, replacement));
  });
}

bool isUnit(const std::optional<Size>& slope) { return slope == Size(1) || slope == Size(-1); }

} // namespace

const Size& usualOperand(const Size::Atom& atom, const Facts& facts) {
  constexpr int halo = 256;
  Size lead = atom.kind == Size::Kind::Max ? atom.left - atom.right : atom.right - atom.left;
  bool left = facts.nonNegative(lead + halo), right = facts.nonNegative(halo - lead);
  if (left != right)
    return left ? atom.left : atom.right;
  auto rises = [&](const Size& size) {
    return std::ranges::any_of(
        size.terms(), [&](const Size::Term& term) { return term.coefficient > 0 && facts.varies(Size(term)); });
  };
  return rises(atom.left) || !facts.varies(atom.right) ? atom.left : atom.right;
}

Space::Space(Shape extents, Guards& guards, std::set<std::string> runTimeScalars)
    : guards_(&guards), facts_(guards.facts()), runTimeScalars_(std::move(runTimeScalars)) {
  facts_.addVariable(toString(Node::probe()), std::nullopt);
  addAxes(std::move(extents));
}

void Space::addAxes(Shape extents) {
  extents_ = std::move(extents);
  for (int k = 0; k < rank(); ++k)
    addVariable(axis(k), extents_[k]);
}

void Space::addVariable(const Size& symbol, const std::optional<Size>& extent) {
  facts_.addVariable(toString(symbol), extent ? std::optional(Facts::Range{0, *extent - 1}) : std::nullopt);
}

Size Space::positions() const {
  if (products && fold)
    return product(std::span(extents_).first(rank() - 2)) * extents_.end()[-2] + extents_.back();
  if (!fold || !fold->segments)
    return product(extents_);
  if (is(Folding::Kind::Group))
    return extents_[0] + extents_[1];
  return product(std::span(extents_).first(rank() - 1)) * fold->segments->partItems;
}

void Space::reindex(Shape extents, const Size::Substitution& substitution) {
  addAxes(std::move(extents));
  graph = graph.rewritten([&](const Size& size) { return size.substitute(substitution); }, facts_);
}

Size Space::bind(int node) {
  if (graph[node].kind == Node::Kind::Index)
    return graph[node].index;
  if (graph[node].dtype == DType::U64)
    node = graph.apply(ScalarOp::Minimum, {node, graph.constant(std::uint64_t{INT64_MAX})}, DType::U64);
  std::vector operands{graph.apply(ScalarOp::Cast, {node}, DType::I64)};
  std::vector<int> known =
      graph.find([&](const Node& other) { return other.kind == Node::Kind::Bind && other.operands == operands; });
  int id = known.empty() ? bounds_++ : graph[known[0]].id;
  graph.add({.kind = Node::Kind::Bind, .operands = operands, .id = id});
  facts_.addVariable(ElementGraph::boundSymbol(id), std::nullopt);
  return Size::symbol(ElementGraph::boundSymbol(id));
}

Size Space::parameter(const std::string& name, const Size& value) {
  derived_["(" + name + ")"] = value;
  return Size::symbol("(" + name + ")");
}

std::vector<int> Space::transplant(const ElementGraph& from, const std::vector<int>& roots, Size::Substitution position,
                                   const std::vector<int>& members) {
  std::vector<bool> needed = from.needs(roots, false);
  std::vector<int> numbers(needed.size()), results;
  for (std::size_t i = 0; i < needed.size(); ++i) {
    if (!needed[i])
      continue;
    Node node = from.nodes()[i];
    for (int& operand : node.operands)
      operand = numbers[operand];
    node.index = node.index.substitute(position);
    node.provided = substitute(node.provided, position);
    if (node.kind == Node::Kind::Bind)
      position[ElementGraph::boundSymbol(node.id)] = bind(node.operands[0]);
    else
      numbers[i] = node.kind == Node::Kind::Member ? members.at(node.id) : graph.add(std::move(node));
  }
  std::ranges::transform(roots, std::back_inserter(results), [&](int root) { return numbers[root]; });
  return results;
}

bool Space::usesRunTimeScalar(const Size& size) const {
  return size.anySymbol([&](const std::string& name) { return runTimeScalars_.contains(name); });
}

bool Space::holds(const Condition& condition, bool otherwise) {
  if (facts_.proves(condition))
    return true;
  return usesRunTimeScalar(condition.value) ? otherwise
                                            : guards_->holds({inProgramSymbols(condition.value), condition.test});
}

Size Space::straighten(const Size& size) const {
  return size.mapAtoms([&](const AtomRef& atom) {
    if (atom->kind == Size::Kind::Symbol || atom->kind == Size::Kind::FloorDiv || !facts_.varies(Size(atom)))
      return Size(atom);
    return straighten(atom->kind == Size::Kind::Mod ? atom->left : usualOperand(*atom, facts_));
  });
}

std::optional<Size> Space::slope(const Size& size, int k) const {
  Size step = straighten(size).split(axis(k)).first;
  return facts_.varies(step) ? std::nullopt : std::optional(step);
}

std::vector<int> Space::axesByStride(const std::vector<int>& except) const {
  std::vector<int> stores = graph.find(Node::Kind::Store);
  Size address = stores.empty() ? 0 : graph[stores[0]].index;
  // A stride is a multiple of those inside it, so its degree gives the order without a look at any size.
  auto depth = [&](int k) {
    Size step = slope(address, k).value_or(0);
    return isUnit(step) ? 0 : 1 + (step.isConstant() ? 0 : step.terms()[0].factors.size());
  };
  std::vector<int> order;
  for (int k = 0; k < rank(); ++k)
    if (extents_[k] != 1 && !std::ranges::contains(except, k))
      order.push_back(k);
  std::ranges::stable_sort(order, std::greater(), depth);
  return order;
}

void Space::reorder(const std::vector<int>& order) {
  Shape extents, position(rank());
  for (int k : order) {
    if (k >= 0)
      position[k] = axis(static_cast<int>(extents.size()));
    extents.push_back(k >= 0 ? extents_[k] : 1);
  }
  reindex(extents, IndexMap::at(position));
}

void Space::normalise() {
  std::vector<int> order = axesByStride({});
  reorder(order.empty() ? std::vector{-1} : order);
  for (int outer = rank() - 2; outer >= 0; --outer)
    tryMerge(outer);
}

void Space::normaliseFold(const std::vector<int>& folded) {
  std::vector<int> order = axesByStride(folded);
  order.resize(std::max<std::size_t>(order.size(), 1), -1);
  int kept = static_cast<int>(order.size());
  order.append_range(folded);
  reorder(order);
  Shape extents(extents_.begin(), extents_.begin() + kept), inner(extents_.begin() + kept, extents_.end());
  Shape position = IndexMap::axes(kept), joined = delinearise(axis(kept), inner);
  position.append_range(joined);
  extents.push_back(product(inner));
  reindex(extents, IndexMap::at(position));
  for (int outer = kept - 2; outer >= 0; --outer)
    tryMerge(outer);
}

bool Space::tryMerge(int outer) {
  Shape joined = IndexMap::axes(rank());
  joined[outer] = 0;
  joined[outer + 1] = axis(outer) * extents_[outer + 1] + axis(outer + 1);
  bool even = true;
  graph.forEachSize([&, values = IndexMap::at(joined)](const Size& size) {
    even = even && (size == size.substitute(values) || size == facts_.simplify(size.substitute(values)));
  });
  if (!even)
    return false;
  Shape extents = extents_, position = IndexMap::axes(rank() - 1);
  extents[outer + 1] = extents[outer] * extents[outer + 1];
  extents.erase(extents.begin() + outer);
  position.insert(position.begin() + outer, 0);
  reindex(extents, IndexMap::at(position));
  return true;
}

void Space::merge(int outer) {
  Shape extents = extents_, position = IndexMap::axes(rank() - 1);
  Shape both = delinearise(axis(outer), {extents[outer], extents[outer + 1]});
  extents[outer + 1] = extents[outer] * extents[outer + 1];
  extents.erase(extents.begin() + outer);
  position[outer] = both[1];
  position.insert(position.begin() + outer, both[0]);
  reindex(extents, IndexMap::at(position));
}

void Space::splitGroups(int k) {
  std::optional<Size> group;
  graph.forEachSize([&](const Size& size) {
    size.forEachAtom([&](const AtomRef& atom) {
      if (atom->kind == Size::Kind::FloorDiv && atom->left == axis(k) && !facts_.varies(atom->right))
        group = atom->right;
    });
  });
  if (!group || !holds(atLeast(*group, 1), false) || !holds(same(mod(extents_[k], *group), 0), false))
    return;
  Shape extents = extents_, position = IndexMap::axes(rank() + 1);
  Size quotient = floorDiv(axis(k), *group), mark = Size::symbol("(group)");
  graph = graph.rewritten([&](const Size& size) { return replaceAtom(size, quotient, mark); }, Facts());
  extents[k] = floorDiv(extents[k], *group);
  extents.insert(extents.begin() + k + 1, *group);
  position.erase(position.begin() + k);
  position[k] = axis(k) * *group + axis(k + 1);
  Size::Substitution values = IndexMap::at(position);
  values[toString(mark)] = axis(k);
  reindex(extents, values);
}

void Space::flatten() { reindex({product(extents_)}, IndexMap::at(delinearise(axis(0), extents_))); }

void Space::cutIntoParts(std::int64_t length, int position) {
  Size whole = extents_.back();
  Shape extents = extents_, old = IndexMap::axes(rank() + 1);
  extents.back() = length;
  extents.insert(extents.begin() + position, ceilDiv(whole, length));
  old.erase(old.begin() + position);
  old.back() = old.back() + axis(position) * length;
  reindex(extents, IndexMap::at(old));
  fold->remaining = whole - axis(position) * length;
}

/// The factors of a term that the host knows, those that are minor dimensions of buffers first.
Shape Space::hostAtoms(const Size::Term& term) const {
  Shape atoms;
  for (const AtomRef& atom : term.factors)
    if (!facts_.varies(Size(atom)) && !usesRunTimeScalar(Size(atom)))
      atoms.emplace_back(atom);
  std::ranges::stable_sort(atoms, {}, [&](const Size& atom) {
    std::ptrdiff_t distance = maxRank;
    for (const auto& [id, buffer] : buffers)
      if (auto found = std::find(buffer.shape.rbegin(), buffer.shape.rend(), atom); found != buffer.shape.rend())
        distance = std::min(distance, found - buffer.shape.rbegin());
    return atom.asSymbol() && distance == maxRank ? -1 : distance;
  });
  return atoms;
}

/// If `atom + offset` is a multiple of `factor`, writes the atom in terms of a new symbol for the quotient.
bool Space::learnMultiple(const Size& atom, std::int64_t offset, std::int64_t factor) {
  if (derived_.contains(toString(atom)) || usesCount(atom) || !holds(same(mod(atom + offset, factor), 0), false))
    return false;
  std::string name = fmt::format("({}) / {}", atom + offset, factor);
  derived_[name] = floorDiv(inProgramSymbols(atom) + offset, factor);
  if (facts_.nonNegative(atom))
    facts_.setMinimum(name, floorDivide(offset + (facts_.nonNegative(atom - 1) ? 1 : 0) + factor - 1, factor));
  auto rewrite = [&](const Size& size) { return replaceAtom(size, atom, Size::symbol(name) * factor - offset); };
  std::ranges::transform(extents_, extents_.begin(), rewrite);
  if (fold && fold->remaining)
    fold->remaining = rewrite(*fold->remaining);
  graph = graph.rewritten(rewrite, Facts());
  for (int product : graph.find(Node::Kind::Product))
    addVariable(axis(2 * maxRank), graph[product].index);
  reindex(extents_, {});
  return true;
}

bool Space::learnMultiple(int k, std::int64_t factor) {
  Size extent = extents_[k];
  if (mod(extent, factor) == 0)
    return true;
  if (extent.terms().size() != 1)
    return false;
  bool bare = extent.withoutConstant().asAtom() != nullptr;
  if (!bare && extent.constant() % factor != 0)
    return false;
  std::int64_t missing = factor / std::gcd(factor, extent.commonFactor());
  return std::ranges::any_of(hostAtoms(extent.terms()[0]), [&](const Size& atom) {
    return learnMultiple(atom, bare ? extent.constant() : 0, missing);
  });
}

void Space::learnAlignment(std::int64_t factor) {
  auto learnFrom = [&](const Node& node) {
    if (!node.touchesMemory() || !buffers.at(node.id).aligned)
      return false;
    Size address = node.index;
    return std::ranges::any_of(address.terms(), [&](const Size::Term& term) {
      std::int64_t missing = factor / std::gcd(factor, term.coefficient);
      return missing > 1 &&
             std::ranges::any_of(hostAtoms(term), [&](const Size& atom) { return learnMultiple(atom, 0, missing); });
    });
  };
  // Each success rewrites the graph, so the search starts over on a copy.
  while (std::ranges::any_of(std::vector(graph.nodes()), learnFrom)) {
  }
}

bool Space::runsAcross(const Node& node, int k) const {
  std::optional<Size> inner = node.touchesMemory() ? slope(node.index, rank() - 1) : Size(0);
  return inner != Size(0) && !isUnit(inner) && isUnit(slope(node.index, k));
}

std::optional<int> Space::transposedAxis() const {
  for (const Node& node : graph.nodes())
    for (int k = rank() - 2; k >= 0; --k)
      if (runsAcross(node, k))
        return k;
  return std::nullopt;
}

std::optional<int> Space::reuseAxis() const {
  std::set<Size, Size::Order> loads;
  for (const Node& node : graph.nodes())
    if (node.kind == Node::Kind::Load)
      loads.insert(straighten(node.index) + Size::symbol("buffer") * node.id);
  for (int k = rank() - 2; k >= 0; --k) {
    auto sharedWithNext = [&](const Size& load) {
      Size step = load.split(axis(k)).first;
      return step != 0 && loads.contains(load + step);
    };
    if (4 * std::ranges::count_if(loads, sharedWithNext) >= std::max<std::ptrdiff_t>(std::ssize(loads), 1))
      return k;
  }
  return std::nullopt;
}

int Space::widestElement() const {
  int bytes = 1;
  for (const Node& node : graph.nodes())
    if ((node.kind == Node::Kind::Store &&
         (!ElementGraph::usesBound(node.index) || node.index.uses(toString(axis(rank() - 1))))) ||
        (node.kind == Node::Kind::Load && node.index.uses(toString(axis(rank() - 1)))))
      bytes = std::max(bytes, bytesOf(node.dtype));
  return bytes;
}

// Sums and products are right modulo 2^32 whatever they pass through. So only final offsets, which lie within their
// buffers, and the sizes that are compared, divided or used as values have to fit.
bool Space::needsWideIndices(const Size& extra) {
  constexpr std::int64_t margin = 1 << 20;
  std::set<Size, Size::Order> bounds;
  auto addBound = [&](const Size& bound) {
    if (!facts_.nonNegative(margin / 2 - bound))
      bounds.insert(inProgramSymbols(most(std::abs(bound.constant()) < margin / 2 ? bound.withoutConstant() : bound)));
  };
  auto addRange = [&](const Size& size) {
    if (std::optional<Facts::Range> range = facts_.range(size)) {
      addBound(range->high);
      addBound(-range->low);
    }
  };
  addBound(extra);
  addBound(positions());
  for (const auto& [id, buffer] : buffers) {
    Size span = 0;
    for (std::size_t k = 0; k < buffer.shape.size(); ++k)
      span = span + (buffer.shape[k] - 1) * guards_->facts().simplify(max(buffer.strides[k], -buffer.strides[k]));
    if (span.anySymbol(
            [&](const std::string& name) { return Layout::isStrideSymbol(name) && runTimeScalars_.contains(name); }))
      return true;
    addBound(span);
  }
  for (const Node& node : graph.nodes()) {
    std::ranges::for_each(node.provided, addRange);
    if (node.kind == Node::Kind::Index)
      addRange(node.index);
  }
  std::set<Size, Size::Order> operands;
  graph.forEachSize([&](const Size& size) {
    size.forEachAtom([&](const AtomRef& atom) {
      if (atom->kind != Size::Kind::Symbol && facts_.varies(Size(atom)))
        operands.insert({atom->left, atom->right});
    });
  });
  std::ranges::for_each(operands, addRange);
  Size largest = 0;
  for (const Size& bound : bounds)
    largest = largest == 0 ? bound : max(largest, bound);
  return !guards_->holds(atLeast(INT32_MAX - margin, largest));
}

} // namespace weft::codegen

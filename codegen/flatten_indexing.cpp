// Index maps, boundary rules and searches become addresses and conditions.

#include "codegen/flattener.h"

namespace weft::codegen {

using namespace dialect;
using Kind = Node::Kind;

int Flattener::read(const Indexing& indexing, const Site& site) {
  Shape inside;
  Site source = follow(indexing, site, &inside);
  int fill = graph_.constant(indexing.map.fill.cast(computeType(dtypeOf(indexing.target))));
  if (source.provided == Shape{-1})
    return fill;
  int element = valueAt(indexing.target, source);
  return inside.empty() ? element : graph_.apply(ScalarOp::Where, {holds(inside), element, fill}, graph_[fill].dtype);
}

Flattener::Site Flattener::follow(const Indexing& indexing, const Site& site, Shape* insideOut) {
  if (std::optional<Shape> own = axes_.throughSegment(indexing, site.position))
    return {*own, site.provided};
  const IndexMap& map = indexing.map;
  Shape operands, clamped;
  for (auto [k, index] : llvm::enumerate(indexing.indices)) {
    int node = valueAt(index, {llvm::ArrayRef(site.position).take_front(shapeOf(index).size()), site.provided});
    std::optional<Size> n = checkedExtent(indexing, IndexMap::operand(static_cast<int>(k)));
    if (n && graph_[node].kind != Kind::Index) {
      node = clamp(node, *n, site, indexing.op);
      clamped.push_back(space_.bind(node));
    }
    operands.push_back(space_.bind(node));
  }
  Size::Substitution values = IndexMap::at(site.position, operands);
  Site target{substitute(map.coordinates, values), site.provided};
  llvm::append_range(target.provided, substitute(map.provided, values));
  Shape inside;
  for (auto [c, n] : llvm::zip(target.position, shapeOf(indexing.target))) {
    if (llvm::is_contained(clamped, c))
      continue;
    c = n == 1 && map.boundary == Boundary::Unchecked
            ? 0
            : space_.facts().simplify(applyBoundary(map.boundary, limitOffset(map.boundary, c, n), n));
    if (map.boundary == Boundary::Constant || map.boundary == Boundary::Checked)
      llvm::append_range(inside, Shape{c, n - 1 - c});
    else if (map.boundary != Boundary::Unchecked && space_.usesCount(n))
      inside.push_back(n - 1);
  }
  inside = tidyConditions(inside, space_.facts());
  if (map.boundary == Boundary::Checked && !inside.empty())
    faultUnless(holds(inside), target, indexing.op);
  llvm::append_range(target.provided, inside);
  target.provided = tidyConditions(target.provided, space_.facts());
  if (insideOut)
    *insideOut = inside;
  return target;
}

std::optional<Size> Flattener::checkedExtent(const Indexing& indexing, const Size& index) const {
  const Shape& coordinates = indexing.map.coordinates;
  const auto found = llvm::find(coordinates, index);
  if (!llvm::isa<GatherOp>(indexing.op) || indexing.map.boundary != Boundary::Checked || found == coordinates.end() ||
      llvm::count_if(coordinates, [&](const Size& c) { return c.uses(toString(index)); }) > 1)
    return std::nullopt;
  const Size& n = shapeOf(indexing.target)[found - coordinates.begin()];
  return space_.usesCount(n) || !space_.holds(atLeast(n, 1), true) ? std::nullopt : std::optional(n);
}

int Flattener::clamp(int index, const Size& n, const Site& site, mlir::Operation* op) {
  if (const Node& wide = graph_[index]; wide.kind == Kind::Apply && wide.op == ScalarOp::Cast &&
                                        wide.dtype == DType::I64 && graph_[wide.operands[0]].dtype == DType::I32)
    index = wide.operands[0];
  DType dtype = graph_[index].dtype, word = bytesOf(dtype) == 8 ? DType::U64 : DType::U32;
  std::int64_t highest = isSigned(dtype) ? INT32_MAX : std::int64_t{UINT32_MAX};
  int bits = cast(index, word), last = cast(graph_.index(word == DType::U64 ? n - 1 : min(n - 1, highest)), word);
  faultUnless(graph_.apply(ScalarOp::LessEqual, {bits, last}, DType::Bool), site, op);
  return cast(graph_.apply(ScalarOp::Minimum, {bits, last}, word), DType::I64);
}

Size Flattener::limitOffset(Boundary boundary, const Size& c, const Size& n) {
  constexpr std::int64_t slack = 1024;
  Size offset = 0;
  for (const Size::Term& term : c.terms())
    if (!space_.facts().varies(Size(term)) && space_.usesRunTimeScalar(Size(term)))
      offset = offset + Size(term);
  if (offset == 0 || boundary == Boundary::Unchecked)
    return c;
  Size rest = c - offset;
  if (boundary == Boundary::Repeat || boundary == Boundary::Mirror)
    return rest + mod(offset, boundary == Boundary::Repeat ? n : n * 2 - 2);
  // Leaving a small constant out of the range lets all taps of a stencil share one limited offset.
  auto range = space_.facts().range(std::abs(rest.constant()) < slack ? rest.withoutConstant() : rest);
  return range ? rest + min(max(offset, -range->high - slack), n - range->low + slack) : c;
}

Size Flattener::applyBoundary(Boundary boundary, const Size& c, const Size& n) {
  if (boundary == Boundary::Edge)
    return min(max(c, 0), n - 1);
  if (boundary == Boundary::Repeat)
    return mod(c, n);
  if (boundary != Boundary::Mirror)
    return c;
  Size period = n * 2 - 2;
  std::optional<Facts::Range> range = space_.facts().range(c);
  bool near =
      range && space_.holds(atLeast(range->low, -period), false) && space_.holds(atLeast(period, range->high), false);
  // One element has a period of 0, and rewriting takes a divisor not to be that.
  Size folded = near ? max(c, -c) : mod(c, space_.facts().simplify(max(period, 1)));
  return min(folded, period - folded);
}

Node Flattener::search(mlir::Value sorted, bool right, int key, const std::vector<int>& range, const Site& site) {
  const Shape& shape = shapeOf(sorted);
  Site row{llvm::ArrayRef(site.position).take_front(shape.size() - 1), site.provided};
  row.position.push_back(Node::probe());
  Node node = access(Kind::Search, sorted, row);
  node.op = right ? ScalarOp::LessEqual : ScalarOp::Less;
  node.dtype = DType::I64;
  int first = graph_.constant(std::int64_t{0}), end = graph_.index(shape.back());
  node.operands = {key, first, end};
  for (auto [operand, given] : llvm::zip(llvm::drop_begin(node.operands), range)) {
    DType dtype = graph_[given].dtype;
    operand =
        graph_.apply(ScalarOp::Minimum,
                     {graph_.apply(ScalarOp::Maximum, {given, cast(first, dtype)}, dtype), cast(end, dtype)}, dtype);
  }
  return node;
}

std::vector<int> Flattener::expand(ExpandOp op, const Site& site) {
  int segment = axes_.isOwnEntry(op, site.position) ? graph_.index(axes_.segment()) : segmentOf(op, site);
  int start = cast(valueAt(op.getOffsets(), {{space_.bind(segment)}, site.provided}), DType::I64);
  return {segment, graph_.apply(ScalarOp::Subtract, {graph_.index(site.position[0]), start}, DType::I64)};
}

int Flattener::segmentOf(ExpandOp op, const Site& site) {
  using enum ScalarOp;
  const Size &entry = site.position[0], &count = shapeOf(op.getOffsets())[0];
  DType narrow = space_.reaches(count, INT32_MAX) ? DType::I64 : DType::I32;
  std::vector<int> range;
  for (int step = 0; step < 2 && op.getNear(); ++step)
    range.push_back(cast(valueAt(op.getNear(), {{floorDiv(entry, op.hintStride()) + step}, site.provided}), narrow));
  int key = cast(graph_.index(entry), dtypeOf(op.getOffsets()) == DType::I32 ? DType::I32 : DType::I64);
  Node found = search(op.getOffsets(), true, key, range, site);
  found.isExpand = true;
  int after = graph_.apply(Minimum, {cast(graph_.add(found), narrow), cast(graph_.index(count - 1), narrow)}, narrow);
  int one = graph_.constant(Scalar(1).cast(narrow));
  return cast(graph_.apply(Subtract, {graph_.apply(Maximum, {after, one}, narrow), one}, narrow), DType::I64);
}

} // namespace weft::codegen

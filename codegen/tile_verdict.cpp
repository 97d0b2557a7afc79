#include "codegen/tile_verdict.h"

namespace weft::codegen {
namespace {

/// The least and the most of each line along an axis, one after another.
Vals rangesOfLines(const ProductGraph& products, llvm::ArrayRef<TileRanges::Line> lines, const Indices& outer,
                   TileMemory& memory, const Shape& corner, int count, const Judges& judges) {
  constexpr int batch = 16;
  Kernel& k = outer.kernel();
  const Size& axis = lines[0].axis;
  Size start = ProductGraph::along(corner, axis), last = products.extentOf(axis) - 1;
  auto look = [&](Val offset, int points, Vals ends) {
    Indices indices = outer;
    Size first = start + indices.bind("(line)", offset, Facts::Range{0, (count - 1) / batch}) * batch;
    Tile tile{{}, {last - axis}};
    for (int point = 0; point < points; ++point)
      tile.positions.push_back(products.with(corner, axis, first + point));
    TileValues values(products.space.graph, tile, indices, memory);
    for (const TileRanges::Line& line : lines)
      values.compute({line.node});
    for (auto [number, line] : llvm::enumerate(lines))
      for (int point = 0; point < points; ++point)
        for (auto [end, op] : llvm::enumerate(std::array{ScalarOp::Minimum, ScalarOp::Maximum})) {
          Val &known = ends[2 * number + end], own = values.at(line.node, point).re;
          known = known ? select(indices.holds(values.maskAlong(axis, point)), emitReal(op, known, own), known) : own;
        }
    return ends;
  };
  Val zero = Indices(outer)(0);
  Vals ends = k.accumulate(judges.own ? judges.own.to(zero.dtype()) : zero, zero + (count + batch - 1) / batch,
                           judges.count, look(zero, 1, Vals(2 * lines.size())),
                           [&](Val number, const Vals& now) { return look(number, batch, now); });
  for (int distance = 1; distance < judges.count; distance *= 2)
    for (auto [number, end, other] : llvm::enumerate(ends, judges.partner(ends, distance)))
      end = emitReal(number % 2 ? ScalarOp::Maximum : ScalarOp::Minimum, end, other);
  return ends;
}

} // namespace

Verdict judgeTile(const ProductGraph& products, const TileRanges& ranges, const Indices& indices, TileMemory& memory,
                  const Shape& corner, int rows, int columns, const Judges& judges) {
  TileValues tile(products.space.graph, {{corner}}, indices, memory);
  for (auto [axis, count] : {std::pair(products.row, rows), {products.column, columns}}) {
    auto lines = llvm::filter_to_vector<0>(ranges.lines, [&](const auto& line) { return line.axis == axis; });
    if (lines.empty())
      continue;
    Vals ends = rangesOfLines(products, lines, indices, memory, corner, count, judges);
    for (auto [number, line] : llvm::enumerate(lines)) {
      tile.set(line.low, {{ends[2 * number]}});
      tile.set(line.high, {{ends[2 * number + 1]}});
    }
  }
  auto valueOf = [&](std::optional<int> node, bool otherwise) {
    if (!node)
      return indices.kernel().constant(otherwise);
    tile.compute({*node});
    return tile.at(*node, 0).re;
  };
  Size end = ProductGraph::along(corner, products.column) + columns;
  return {valueOf(ranges.hidden, false), valueOf(ranges.open, true) & Indices(indices).holds({products.columns - end})};
}

} // namespace weft::codegen

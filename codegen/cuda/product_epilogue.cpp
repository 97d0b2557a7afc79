#include "codegen/cuda/product_epilogue.h"

namespace weft::codegen::cuda {
namespace {

using Kind = Node::Kind;
using Item = Pipeline::Item;

constexpr int pieceColumns = ProductSchedule::pieceColumns;

} // namespace

ProductEpilogue::ProductEpilogue(Pipeline& pipeline, const WarpSums& sums, const TileFolds& folds, mlir::Value scratch)
    : p_(pipeline), k_(p_.k), s_(p_.schedule), products_(p_.products), sums_(sums), folds_(folds), scratch_(scratch),
      axis_(products_.space.fold ? products_.value : products_.column),
      width_(products_.space.fold ? s_.values : s_.columns),
      neighbours_(width_ == 1 || s_.hasLanesAlongRows ? 1 : pieceColumns / 4),
      rows_(s_.hasLanesAlongRows ? ProductSchedule::warpRows : 2) {
  if (!products_.space.fold && s_.engine == ProductSchedule::Engine::Groups)
    chooseEarlyLoads();
}

void ProductEpilogue::chooseEarlyLoads() {
  const ElementGraph& graph = products_.space.graph;
  std::vector<bool> needed = graph.needs(products_.epilogue, false, productMarks(graph));
  int spareRegisters = 20;
  for (int load : graph.find(Kind::Load)) {
    const Node& node = graph[load];
    if (!needed[load] || !isFloat(node.dtype) || ElementGraph::usesBound(node.index) || !node.provided.empty() ||
        node.index.split(axis_).first != 1)
      continue;
    int rows = node.index.uses(toString(products_.row)) ? rows_ : 1;
    if (int cost = rows * std::max(neighbours_ * bytesOf(node.dtype) / 4, 1); cost <= spareRegisters) {
      spareRegisters -= cost;
      early_.push_back({load, rows});
    }
  }
}

Tile ProductEpilogue::tileOf(Indices& scope, const Shape& corner, Val piece) const {
  Size own = s_.hasLanesAlongRows ? scope.bind("column", p_.lane.to(scope.dtype()), Facts::Range{0, pieceColumns - 1})
                                  : sums_.quarterOf(scope) * neighbours_;
  Size first =
      ProductGraph::along(corner, axis_) + own +
      scope.bind("piece", piece.to(scope.dtype()), Facts::Range{0, (width_ - 1) / pieceColumns}) * pieceColumns;
  Tile tile{{}, {products_.rows - 1 - products_.row, products_.extentOf(axis_) - 1 - axis_}};
  for (const Size& row : s_.hasLanesAlongRows ? sums_.rowsOfWarp(scope, corner) : sums_.rowsOf(scope, corner, false))
    for (int next = 0; next < neighbours_; ++next)
      tile.positions.push_back(products_.with(products_.with(corner, products_.row, row), axis_, first + next));
  return tile;
}

Vals ProductEpilogue::loadEarly(Item& item, Val piece) {
  if (early_.empty())
    return {};
  Indices scope = item.indices;
  Tile tile = tileOf(scope, item.corner, piece);
  TileValues values(products_.space.graph, tile, scope, p_.memory);
  Vals loaded;
  for (auto [node, rows] : early_) {
    values.compute({node});
    for (int row = 0; row < rows; ++row)
      loaded.push_back(k_.pack(llvm::map_to_vector(llvm::seq(row * neighbours_, (row + 1) * neighbours_),
                                                   [&](int at) { return values.at(node, at).re; })));
  }
  return loaded;
}

void ProductEpilogue::supplyEarly(TileValues& values, llvm::ArrayRef<Val> loaded) const {
  for (auto [node, rows] : early_) {
    std::vector<Element> elements;
    for (int at = 0; at < rows_ * neighbours_; ++at)
      elements.push_back(at < rows * neighbours_ ? Element{loaded[at / neighbours_][at % neighbours_]}
                                                 : elements[at % neighbours_]);
    values.set(node, elements);
    loaded = loaded.drop_front(rows);
  }
}

/// Where one word of a piece's element lies in the warp's memory. The swizzle keeps both ways of access from
/// conflict.
mlir::Value ProductEpilogue::inPiece(std::size_t plane, Val row, Val column) {
  Val chunk = column / 4 ^ (row % 4 * 2 | row % 2);
  return k_.advance(scratch_, DType::U32,
                    (row + plane * ProductSchedule::warpRows) * pieceColumns + chunk * 4 + column % 4);
}

/// Gives each thread eight neighbours in each of its rows, or else its column, for one piece of each matrix of sums.
std::vector<Vals> ProductEpilogue::exchange(const Vals& sums, std::size_t matrices, Val piece) {
  constexpr int each = pieceColumns / 2;
  std::size_t count = sums.size() / sums_.parts() / matrices, words = wordCount(sums) / (count * matrices);
  Vals all = toWords(sums);
  k_.warpBarrier();
  for (std::size_t first = 0; first < count; first += each)
    k_.when(equal(piece, first / each), [&] {
      for (std::size_t plane = 0; plane < matrices * words; ++plane)
        for (std::size_t sum = first; sum < std::min(first + each, count); sum += 2) {
          const Val* own = &all[(plane / words * count + sum) * words + plane % words];
          k_.store(k_.pack({own[0], own[words]}),
                   inPiece(plane, p_.lane / 4 + 8 * rowOfSum(sum), p_.lane % 4 * 2 + columnOfSum(sum - first)));
        }
    });
  k_.warpBarrier();
  std::vector<Vals> pieces;
  for (std::size_t matrix = 0; matrix < matrices; ++matrix) {
    Vals read(each * words);
    for (std::size_t word = 0, plane = matrix * words; word < words; ++word, ++plane)
      for (int first = 0; first < each;) {
        if (s_.hasLanesAlongRows) {
          read[first * words + word] = k_.load(DType::U32, inPiece(plane, k_.word(first), p_.lane));
          ++first;
          continue;
        }
        Val four = k_.load(DType::U32, inPiece(plane, p_.lane / 4 + first / 8 * 8, p_.lane % 4 * 8 + first % 8), 4);
        for (int i = 0; i < 4; ++i)
          read[first++ * words + word] = four[i];
      }
    pieces.push_back(fromWords(read, Vals(1L * each * sums_.parts(), sums[0])));
  }
  return pieces;
}

void ProductEpilogue::finish(Item& item, const Vals& sums, const Vals& states, const Vals& loaded) {
  const ElementGraph& graph = products_.space.graph;
  std::vector<int> nodes = products_.products;
  if (products_.space.fold)
    nodes = graph.find([&](const Node& node) {
      return node.kind == Kind::Member && products_.second && node.operands[0] == products_.second->fold;
    });
  int last = (width_ - 1) / pieceColumns;
  k_.accumulate(k_.word(0), k_.word(last + 1), 1, loaded, [&](Val piece, const Vals& now) {
    Vals next = loadEarly(item, minimum(piece + 1, last));
    Indices scope = item.indices;
    Tile tile = tileOf(scope, item.corner, piece);
    TileValues values(graph, tile, scope, p_.memory);
    supplyEarly(values, now);
    folds_.supply(values, states, products_.sweepCount,
                  [&](std::size_t position) { return static_cast<int>(position) / neighbours_; });
    for (auto [node, part] :
         llvm::zip(nodes, nodes.empty() ? std::vector<Vals>() : exchange(sums, nodes.size(), piece))) {
      std::vector<Element> elements = sums_.elementsOf(part);
      values.set(node, width_ == 1 ? std::vector{elements[0], elements[pieceColumns / 4]} : elements);
    }
    values.compute(products_.epilogue);
    return next;
  });
}

} // namespace weft::codegen::cuda

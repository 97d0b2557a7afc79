#pragma once

// How every target takes a tile of products into its folds.

#include "codegen/tile.h"
#include "codegen/tile_ranges.h"

namespace weft::codegen {

/// The folds of some rows, other than a second product. Their states are real scalars, one after another.
class TileFolds {
public:
  /// The lanes that share a row, as in `Across`.
  struct Lanes {
    int count;
    std::function<Vals(const Vals&, int distance)> partner;
    std::function<Val(Val)> spread;
  };
  /// `rowOf` gives the row of each position of a tile.
  TileFolds(const ProductGraph& products, const TileRanges& ranges, Indices indices, int rows, Lanes lanes,
            std::function<int(std::size_t)> rowOf);

  Vals identity() const;

  struct Step {
    Vals states;
    /// For each row, what to multiply the second product's sums so far by. Empty if they stay.
    Vals factors = {};
    /// The second product's left operand, at each position.
    Vals weights = {};
  };
  /// Tells a tile that no mask hides any of it.
  void open(TileValues& tile) const;
  /// Issues the loads that a sweep needs, so that they are on their way while the products are made.
  void load(TileValues& tile, int sweep, bool isOpen, llvm::ArrayRef<int> except) const;
  /// Takes a tile that has its products. `inside` says which positions lie within the columns, unless all do.
  Step take(TileValues& tile, int sweep, const Vals& states, const std::function<Val(std::size_t)>& inside) const;
  /// Ends a sweep, and leaves its results in every lane.
  Step close(int sweep, const Vals& states) const;
  /// Gives a tile the results of all folds before a sweep.
  void supply(TileValues& tile, const Vals& states, int sweep, const std::function<int(std::size_t)>& rowOf) const;

private:
  using State = llvm::SmallVector<Element>;
  using States = std::map<int, std::vector<State>>;

  const Combiner& combinerOf(int fold) const { return products_.space.fold->combiners[graph_[fold].id]; }
  State identityOf(int fold) const;
  ElementGraph combinerInOrder(int fold) const;
  State combine(int fold, const State& a, const State& b, bool inOrder = false) const;
  State acrossLanes(int fold, State state) const;
  States unpack(llvm::ArrayRef<Val> values) const;
  Vals pack(const States& states) const;
  void give(TileValues& tile, int fold, const std::vector<State>& rows,
            const std::function<int(std::size_t)>& rowOf) const;
  /// The maximum in the same sweep that a fold follows, and whether any follows this one.
  std::optional<int> leaderOf(int fold) const;
  bool leads(int fold) const;
  bool vanishesOutside(int node, int sweep) const;
  Val factorBetween(int leader, Val from, Val to) const;

  const ProductGraph& products_;
  const TileRanges& ranges_;
  const ElementGraph& graph_;
  Indices indices_;
  int rows_;
  Lanes lanes_;
  std::function<int(std::size_t)> rowOf_;
  std::vector<int> folds_;
  /// Their combiners for states of which the first is of earlier columns.
  std::map<int, ElementGraph> inOrder_;
};

} // namespace weft::codegen

#pragma once

#include <weft/scalar.h>
#include <weft/scalar_op.h>

#include "ir/external.h"
#include "ir/facts.h"

namespace weft::codegen {

struct Node {
  enum class Kind : std::uint8_t {
    Constant,
    HostScalar, ///< Line `id` of the variant's host scalars.
    Index,      ///< The value of `index`.
    Holds,      ///< Whether all of `provided` are non-negative.
    Apply,      ///< `op` of the operands. `id` may be a `Hint`.
    Call,       ///< Result `id` of `callee` on the operands.
    Bind,       ///< Lets later sizes use the operand, an i64, as `boundSymbol(id)`.
    Load,       ///< Element `index` of buffer `id` where `provided` holds; anything elsewhere.
    Store,    ///< Writes the operand there where `provided` holds. With an `op`, combines it into the element instead.
    Search,   ///< Where the first operand goes among the elements `index` whose `probe()` is between the other two.
              ///< `op` is the test that puts an element before it.
    Segment,  ///< The folds take only the positions between the two operands, which are those of segment `index`.
              ///< A third is where a group lists its keys.
    Nested,   ///< Folds the operand with combiner `id` along `Space::nestedAxis`, which has `index` elements.
    Product,  ///< The sum of the operands' products along `ProductGraph::depth()`, which has `index` elements.
    Fault,    ///< Reports fault `id` where the operand is true. `index` may name an axis to do so all along.
    Fold,     ///< Folds the operands along the innermost axis with combiner `id`. Has no value itself.
    Member,   ///< Member `id` of the state that the operand, a fold, gives. The schedule supplies it.
    Argument, ///< In a combiner: member `id / 2` of the earlier state, or for an odd id of the later one.
    Output,   ///< In a combiner: the operand is member `id` of the combined state.
  };
  enum Hint : std::uint8_t {
    Unfused = 1, ///< A product that is not to be fused into a sum.
    MayFlush,    ///< A power of two that may give 0 for a subnormal.
    Rough,       ///< A tanh that need be right to only 11 bits.
  };
  /// Stands for the position that a search looks at.
  static Size probe() { return Size::symbol("?"); }
  Kind kind;
  DType dtype = DType::Bool;
  ScalarOp op = ScalarOp::Cast;
  std::vector<int> operands = {};
  int id = 0;
  Size index = {};
  Shape provided = {};
  Scalar constant = {};
  /// For a search: the elements are offsets, and its range only spares it steps.
  bool isExpand = false;
  std::shared_ptr<const External> callee = {};
  /// The location of the op that it came from, for line tables. Nodes that differ only in this are equal.
  struct Origin {
    const void* location;
    friend bool operator==(Origin /*a*/, Origin /*b*/) { return true; }
  } origin = {};

  bool touchesMemory() const { return kind == Kind::Load || kind == Kind::Store; }
  bool combines() const { return kind == Kind::Store && op != ScalarOp::Cast; }
  bool hasEffect() const {
    return kind == Kind::Store || kind == Kind::Segment || kind == Kind::Fault || kind == Kind::Output;
  }
  friend bool operator==(const Node&, const Node&) = default;
};

/// What a fused kernel does at one position, with every view folded into an address. It is plain data: schedules
/// study it to choose a tiling, and the element emitter turns it into code for any tile.
class ElementGraph {
public:
  /// Returns the node's number, or that of an equal node. Operands come before their users.
  int add(Node node);
  int apply(ScalarOp op, std::vector<int> operands, DType dtype);
  int constant(const Scalar& value);
  int index(const Size& value) { return add({.kind = Node::Kind::Index, .dtype = DType::I64, .index = value}); }

  /// What nodes that are added without one get.
  Node::Origin origin = {};

  const std::vector<Node>& nodes() const { return nodes_; }
  const Node& operator[](int number) const { return nodes_[number]; }

  /// The same graph with each node changed by `edit`, which may first add others to the new graph.
  ElementGraph edited(const std::function<void(Node&, ElementGraph&)>& edit) const;
  /// The same graph with only the nodes that its effects need.
  ElementGraph pruned() const;
  /// Marks the roots and all that they need. Folds hide their operands from their members unless `throughFolds`, and
  /// nodes that are `done` hide theirs.
  std::vector<bool> needs(std::span<const int> roots, bool throughFolds, const std::vector<bool>& done = {}) const;
  /// Marks the nodes whose value differs along an axis. Those of the kind `endedBy` have folded it away.
  std::vector<bool> moving(const Size& axis, std::optional<Node::Kind> endedBy = {}) const;
  /// Adds a combiner's nodes, on these arguments, and returns its outputs.
  std::vector<int> call(const ElementGraph& combiner, const std::vector<int>& arguments);
  std::vector<int> find(const std::function<bool(const Node&)>& test) const;
  std::vector<int> find(Node::Kind kind) const;
  /// The same graph with each address, index and condition replaced.
  ElementGraph rewritten(const std::function<Size(const Size&)>& rewrite, const Facts& facts) const;
  /// The same graph with products folded into the sums that alone use them, and with no dead node.
  ///
  /// Fusing here, and never in the back end, gives an element the same bits whichever path computes it.
  ElementGraph finished() const;

  void forEachSize(const std::function<void(const Size&)>& visit) const;
  /// Roughly the instructions for one position.
  int cost() const;

  static std::string boundSymbol(int id) { return "@" + std::to_string(id); }
  static bool usesBound(const Size& size);

private:
  std::vector<Node> nodes_;
  std::multimap<std::size_t, int> byHash_;
};

struct Combiner {
  ElementGraph graph;
  std::vector<Scalar> identity;
  bool commutative = false;
  /// For a sum whose terms depend on a maximum only through `exp(x - maximum)`: that maximum's combiner. The sum may
  /// then be taken against a running maximum, and rescaled whenever that moves.
  std::optional<int> follows = {};
  /// For such a maximum: the terms have `exp2(x - maximum)` instead.
  bool isBase2 = false;
  /// For a sum that is a matrix product: the dtype to which the two factors of its term may be rounded.
  struct Factors {
    DType dtype;
    bool tf32;
  };
  std::optional<Factors> factors = {};

  static Combiner plain(ScalarOp op, const Scalar& identity);
  /// The op that this is, if it is one op of its two operands.
  std::optional<ScalarOp> plainOp() const;
};

/// Tidies conditions (`size >= 0` each): drops those that always hold or that another implies, and divides out common
/// factors, so that neighbouring elements of an aligned vector end up with equal lists. Never-true gives `{-1}`.
Shape tidyConditions(const Shape& conditions, const Facts& facts);

} // namespace weft::codegen

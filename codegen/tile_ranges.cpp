// Interval arithmetic, written as nodes. A bool's range is whether it is always true, and whether it ever is.

#include "codegen/tile_ranges.h"

#include <algorithm>
#include <cmath>

namespace weft::codegen {
namespace {

using Kind = Node::Kind;
using enum ScalarOp;

struct Range {
  int low, high;
};

class Ranger {
public:
  Ranger(Space& space, int rows, int columns)
      : space_(space), graph_(space.graph), products_(space), local_(space.hostFacts()),
        alongRows_(graph_.moving(products_.row)), alongColumns_(graph_.moving(products_.column)),
        yes_(graph_.constant(true)), no_(graph_.constant(false)), sound_(yes_) {
    for (const auto& [axis, count] : {std::pair(products_.row, rows), {products_.column, columns}}) {
      local_.addVariable("(in " + toString(axis) + ")", Facts::Range{0, count - 1});
      inTile_[toString(axis)] = axis + Size::symbol("(in " + toString(axis) + ")");
    }
    for (const Node& node : graph_.nodes())
      isLate_.push_back(node.kind == Kind::Product || node.kind == Kind::Member ||
                        std::ranges::any_of(node.operands, [&](int x) -> bool { return isLate_[x]; }));
    for (int bind : graph_.find(Kind::Bind))
      hasLateIndex_ |= isLate_[bind];
  }

  TileRanges run() {
    if (hasLateIndex_)
      return {};
    int hidden = yes_, open = yes_;
    std::vector<int> roots;
    for (int fold : graph_.find(Kind::Fold)) {
      std::optional<ScalarOp> op = space_.fold->combiners[graph_[fold].id].plainOp();
      bool isSecond = products_.second && products_.second->fold == fold;
      int term = isSecond ? products_.second->weights : graph_[fold].operands[0];
      hidden = both(hidden, !isFloat(graph_[term].dtype) ? no_
                            : op == Maximum              ? isAll(term, -HUGE_VAL)
                            : op == Add                  ? isAll(term, 0)
                                                         : no_);
      std::vector<int> inputs = isSecond ? std::vector{term} : graph_[fold].operands;
      roots.append_range(inputs);
    }
    std::vector<bool> needed = graph_.needs(roots, false, productMarks(graph_));
    for (int number = 0; number < std::ssize(isLate_); ++number)
      if (std::optional<bool> shows = needed[number] ? visibleSide(graph_[number]) : std::nullopt) {
        int condition = graph_[number].operands[0],
            sure = *shows ? truthOf(condition).low : invert(truthOf(condition).high);
        if (sure == no_ || !alongColumns_[condition])
          continue;
        open = both(open, sure);
        found_.settled.emplace_back(condition, *shows);
      }
    if (hidden != no_)
      found_.hidden = both(hidden, sound_);
    if (!found_.settled.empty())
      found_.open = both(open, sound_);
    return found_;
  }

private:
  /// For a choice between a constant and something else, or two constants: which side is not the mask.
  std::optional<bool> visibleSide(const Node& node) const {
    if (node.kind != Kind::Apply || node.op != Where || !isFloat(node.dtype))
      return std::nullopt;
    const Node &a = graph_[node.operands[1]], &b = graph_[node.operands[2]];
    if (a.kind == Kind::Constant && b.kind == Kind::Constant)
      return a.constant.real() > b.constant.real();
    return a.kind == Kind::Constant || b.kind == Kind::Constant ? std::optional(b.kind == Kind::Constant)
                                                                : std::nullopt;
  }

  int test(ScalarOp op, int a, int b) { return graph_.apply(op, {a, b}, DType::Bool); }
  int both(int a, int b) { return a == no_ || b == yes_ ? a : b == no_ || a == yes_ ? b : test(And, a, b); }
  int either(int a, int b) { return a == yes_ || b == no_ ? a : b == yes_ || a == no_ ? b : test(Or, a, b); }
  int invert(int a) { return a == yes_ ? no_ : a == no_ ? yes_ : graph_.apply(Invert, {a}, DType::Bool); }
  bool isUniform(int node) const { return !alongRows_[node] && !alongColumns_[node] && !isLate_[node]; }

  /// Whether a float is -inf, or 0, all over the tile, unless something in it is not finite.
  int isAll(int number, double wanted) {
    auto [entry, added] = constants_.try_emplace({number, wanted}, no_);
    if (!added)
      return entry->second;
    Node node = graph_[number];
    auto side = [&](int k) { return isAll(node.operands[k], wanted); };
    auto scales = [&](int k) {
      int factor = node.operands[1 - k];
      if (wanted == 0 || side(k) == no_)
        return side(k);
      return isUniform(factor) ? both(side(k), test(Greater, factor, graph_.constant(Scalar::fromBits(node.dtype, 0))))
                               : no_;
    };
    int result = no_;
    if (node.kind == Kind::Constant)
      result = node.constant.real() == wanted ? yes_ : no_;
    else if (node.kind != Kind::Apply)
      result = no_;
    else if (node.op == Where && either(side(1), side(2)) != no_)
      result =
          both(either(invert(truthOf(node.operands[0]).high), side(1)), either(truthOf(node.operands[0]).low, side(2)));
    else if (node.op == Multiply || node.op == Divide)
      result = either(scales(0), node.op == Multiply ? scales(1) : no_);
    else if (node.op == Cast && bytesOf(node.dtype) > 1 && isFloat(graph_[node.operands[0]].dtype))
      result = side(0);
    else if (wanted == 0 && (node.op == Exp || node.op == Exp2))
      result = isAll(node.operands[0], -HUGE_VAL);
    else if (wanted != 0 && (node.op == Add || node.op == Subtract || node.op == Fma))
      result = node.op == Fma ? side(2) : either(side(0), node.op == Add ? side(1) : no_);
    return constants_[{number, wanted}] = result;
  }

  Range truthOf(int node) { return rangeOf(node).value_or(Range{no_, yes_}); }

  std::optional<Range> rangeOf(int number) {
    if (auto known = ranges_.find(number); known != ranges_.end())
      return known->second;
    Node node = graph_[number];
    bool isWhole = node.dtype == DType::Bool || isInteger(node.dtype);
    std::optional<Range> range = isUniform(number) ? Range{number, number} : isWhole ? derive(node) : std::nullopt;
    if (!range && isWhole && !isLate_[number] && alongRows_[number] != alongColumns_[number]) {
      auto given = [&](int end) {
        return graph_.add(
            {.kind = Kind::Argument, .dtype = node.dtype, .id = 2 * static_cast<int>(found_.lines.size()) + end});
      };
      range = {given(0), given(1)};
      found_.lines.push_back({number, alongRows_[number] ? products_.row : products_.column, range->low, range->high});
    }
    return ranges_[number] = range;
  }

  std::optional<Facts::Range> boundsOf(const Size& size) {
    return ElementGraph::usesBound(size) ? std::nullopt : local_.range(size.substitute(inTile_));
  }

  /// The ends of a sum are its range only if nothing between them wraps.
  Range checked(int low, int high) {
    DType dtype = graph_[low].dtype;
    int width = graph_.apply(Subtract, {high, low}, dtype);
    sound_ = both(sound_, both(test(LessEqual, low, high),
                               test(GreaterEqual, width, graph_.constant(Scalar::fromBits(dtype, 0)))));
    return {low, high};
  }

  std::optional<Range> derive(const Node& node) {
    if (std::optional<Facts::Range> bounds = node.kind == Kind::Index ? boundsOf(node.index) : std::nullopt)
      return Range{graph_.index(bounds->low), graph_.index(bounds->high)};
    if (node.kind == Kind::Holds) {
      Shape lows, highs;
      for (const Size& condition : node.provided) {
        std::optional<Facts::Range> bounds = boundsOf(condition);
        if (!bounds)
          return std::nullopt;
        lows.push_back(bounds->low);
        highs.push_back(bounds->high);
      }
      return Range{graph_.add({.kind = Kind::Holds, .provided = lows}),
                   graph_.add({.kind = Kind::Holds, .provided = highs})};
    }
    if (node.kind != Kind::Apply)
      return std::nullopt;
    DType dtype = graph_[node.operands.back()].dtype;
    if (dtype == DType::Bool && node.dtype == DType::Bool)
      return deriveLogic(node);
    if (!isSigned(dtype) || (node.dtype != DType::Bool && !isSigned(node.dtype)))
      return std::nullopt;
    static constexpr std::array known{Add,  Subtract, Negative, Abs,       Minimum, Maximum,      FloorDivide,
                                      Cast, Less,     Greater,  LessEqual, Equal,   GreaterEqual, NotEqual};
    if (!std::ranges::contains(known, node.op) || (node.op == FloorDivide && !isUniform(node.operands[1])))
      return std::nullopt;
    std::optional<Range> a = rangeOf(node.operands[0]), b = a ? rangeOf(node.operands.back()) : std::nullopt;
    return b ? deriveArithmetic(node, *a, *b) : std::nullopt;
  }

  std::optional<Range> deriveLogic(const Node& node) {
    auto side = [&](int k) { return truthOf(node.operands[k]); };
    switch (node.op) {
    case Invert: return Range{invert(side(0).high), invert(side(0).low)};
    case And:
    case Multiply:
    case Minimum: return Range{both(side(0).low, side(1).low), both(side(0).high, side(1).high)};
    case Or:
    case Add:
    case Maximum: return Range{either(side(0).low, side(1).low), either(side(0).high, side(1).high)};
    default: return std::nullopt;
    }
  }

  std::optional<Range> deriveArithmetic(const Node& node, Range a, Range b) {
    auto apply = [&](ScalarOp op, const std::vector<int>& operands) { return graph_.apply(op, operands, node.dtype); };
    auto zero = [&] { return graph_.constant(Scalar::fromBits(node.dtype, 0)); };
    if (node.op == Add || node.op == Subtract || node.op == Negative || node.op == Abs)
      checked(a.low, a.high), checked(b.low, b.high);
    switch (node.op) {
    case Add: return checked(apply(Add, {a.low, b.low}), apply(Add, {a.high, b.high}));
    case Subtract: return checked(apply(Subtract, {a.low, b.high}), apply(Subtract, {a.high, b.low}));
    case Negative:
    case Abs: {
      Range minus = checked(apply(Negative, {a.high}), apply(Negative, {a.low}));
      if (node.op == Negative)
        return minus;
      sound_ = both(sound_, test(GreaterEqual, apply(Abs, {a.low}), zero()));
      return Range{apply(Maximum, {apply(Maximum, {a.low, minus.low}), zero()}), apply(Maximum, {a.high, minus.high})};
    }
    case FloorDivide: sound_ = both(sound_, test(Greater, b.low, zero())); [[fallthrough]];
    case Minimum:
    case Maximum: return Range{apply(node.op, {a.low, b.low}), apply(node.op, {a.high, b.high})};
    case Cast:
      if (node.dtype == DType::Bool)
        return std::nullopt;
      for (int end : {a.low, a.high})
        sound_ = both(sound_, test(Equal, graph_.apply(Cast, {apply(Cast, {end})}, graph_[end].dtype), end));
      return Range{apply(Cast, {a.low}), apply(Cast, {a.high})};
    case Less:
    case LessEqual: return Range{test(node.op, a.high, b.low), test(node.op, a.low, b.high)};
    case Greater:
    case GreaterEqual: return Range{test(node.op, a.low, b.high), test(node.op, a.high, b.low)};
    default:
      Range equal{both(test(Equal, a.low, b.high), test(Equal, a.high, b.low)),
                  both(test(LessEqual, a.low, b.high), test(LessEqual, b.low, a.high))};
      return node.op == Equal ? equal : Range{invert(equal.high), invert(equal.low)};
    }
  }

  Space& space_;
  ElementGraph& graph_;
  ProductGraph products_;
  Facts local_;
  Size::Substitution inTile_;
  /// For the nodes that were there at first. A late one needs a product or a fold.
  std::vector<bool> alongRows_, alongColumns_, isLate_;
  bool hasLateIndex_ = false;
  /// The ranges hold only where `sound_` does.
  int yes_, no_, sound_;
  std::map<int, std::optional<Range>> ranges_;
  std::map<std::pair<int, double>, int> constants_;
  TileRanges found_;
};

} // namespace

TileRanges findTileRanges(Space& space, int rows, int columns) {
  return space.fold ? Ranger(space, rows, columns).run() : TileRanges();
}

} // namespace weft::codegen

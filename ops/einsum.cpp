// An einsum is views around one matmul. The last axis that is only the result's and one operand's becomes the rows or
// the columns, and any others broadcast, so that the result needs no reshape.

#include <weft/elementwise.h>
#include <weft/products.h>
#include <weft/reductions.h>
#include <weft/views.h>

#include "ops/folds.h"

#include <llvm/ADT/StringExtras.h>

namespace weft {
namespace {

using namespace ops;

/// A letter for each axis. Those that `...` stands for are digits, counted from the last.
using Labels = std::string;

Labels labelsOf(Trace& trace, llvm::StringRef text, std::optional<int> rank, int dotted = 0) {
  auto [before, after] = text.split("...");
  Labels letters = before.str() + after.str();
  if (!llvm::all_of(letters, llvm::isAlpha))
    trace.refuse("'{}' has more than letters and one '...'", text.str());
  dotted = !text.contains("...") ? 0 : rank ? *rank - static_cast<int>(letters.size()) : dotted;
  if (rank && (dotted < 0 || std::ssize(letters) + dotted != *rank))
    trace.refuse("'{}' does not name the {} axes of its operand", text.str(), *rank);
  for (int digit = 0; digit < dotted; ++digit)
    letters.insert(before.size(), 1, static_cast<char>('0' + digit));
  return letters;
}

Labels those(const Labels& labels, llvm::function_ref<bool(char)> test) {
  Labels found;
  for (char label : labels)
    if (test(label) && !llvm::is_contained(found, label))
      found += label;
  return found;
}

struct Labelled {
  Tensor tensor;
  Labels labels;

  bool has(char label) const { return llvm::is_contained(labels, label); }
  Size extent(char label) const { return has(label) ? tensor.shape()[labels.find(label)] : 1; }
  /// With these axes, of one element where it has none. A label that it repeats takes the diagonal.
  Labelled arranged(Trace& trace, const Labels& order) const {
    Shape shape, coordinates;
    for (char label : order)
      shape.push_back(extent(label));
    for (auto [label, size] : llvm::zip(labels, tensor.shape())) {
      if (!trace.decide(same(size, extent(label))))
        trace.refuse("the axes '{}' of {} differ", label, trace.describe(tensor));
      coordinates.push_back(llvm::is_contained(order, label) ? IndexMap::axis(static_cast<int>(order.find(label))) : 0);
    }
    return {alias(trace, tensor, shape, coordinates), order};
  }
};

/// Sums over the axes that nothing else has.
Labelled reduced(Trace& trace, const Labelled& x, const Labels& needed) {
  Labels kept = those(x.labels, [&](char label) { return llvm::is_contained(needed, label); }),
         summed = those(x.labels, [&](char label) { return !llvm::is_contained(needed, label); });
  if (summed.empty())
    return x.arranged(trace, kept);
  Tensor total = sum(x.arranged(trace, summed + kept).tensor, allAxes(static_cast<int>(summed.size())));
  return {converted(total, x.tensor.dtype()), kept};
}

} // namespace

Tensor einsum(std::string_view subscripts, const Operand& a, const Tensor& b, const ProductOptions& options) {
  Scope trace("einsum", a);
  std::string text(subscripts);
  std::erase(text, ' ');
  auto [inputs, output] = llvm::StringRef(text).split("->");
  if (inputs.count(',') != 1)
    trace->refuse("needs subscripts for two operands, not '{}'", subscripts);
  DType dtype = result_type({a, b});
  Labelled left{converted(a, dtype), labelsOf(*trace, inputs.split(',').first, a.rank())},
      right{converted(b, dtype), labelsOf(*trace, inputs.split(',').second, b.rank())};
  Labels all = left.labels + right.labels, dotted = those(all, llvm::isDigit);
  Labels result = labelsOf(*trace, inputs == text ? "..." : output, std::nullopt, static_cast<int>(dotted.size()));
  if (inputs == text) {
    Labels single = those(all, [&](char label) { return llvm::isAlpha(label) && llvm::count(all, label) == 1; });
    std::ranges::sort(single);
    result += single;
  }
  auto isKept = [&](char label) { return llvm::is_contained(result, label); };
  if (those(result, [&](char label) { return llvm::is_contained(all, label); }) != result ||
      !llvm::all_of(dotted, isKept))
    trace->refuse("the result of '{}' must name axes of the operands, each once, and keep any '...'", subscripts);
  // An axis of one element broadcasts, and so is as good as none.
  for (char label : those(left.labels, [&](char own) { return right.has(own); }))
    if (!trace->decide(same(left.extent(label), right.extent(label)))) {
      Labelled& thin = trace->decide(same(left.extent(label), 1)) ? left : right;
      if (!trace->decide(same(thin.extent(label), 1)))
        trace->refuse("the axes '{}' of {} and {} differ", llvm::isDigit(label) ? "..." : Labels(1, label),
                      trace->describe(a), trace->describe(b));
      thin = thin.arranged(*trace, those(thin.labels, [&](char other) { return other != label; }));
    }
  // A sum that only one operand has a part in must be as wide as the result too.
  auto sumsAlone = [&](const Labelled& x, const Labelled& other) {
    return llvm::any_of(x.labels, [&](char label) { return !other.has(label) && !isKept(label); });
  };
  if (options.dtype && dialect::ContractOp::canGive(dtype, *options.dtype) &&
      bytesOf(*options.dtype) > bytesOf(dtype) && (sumsAlone(left, right) || sumsAlone(right, left)))
    for (Labelled* x : {&left, &right})
      x->tensor = converted(x->tensor, *options.dtype);
  left = reduced(*trace, left, right.labels + result);
  right = reduced(*trace, right, left.labels + result);

  auto lastOnlyIn = [&](const Labelled& other, char otherwise) {
    return (otherwise + those(result, [&](char label) { return !other.has(label); })).back();
  };
  char row = lastOnlyIn(right, '|'), column = lastOnlyIn(left, '-');
  Labels batch = those(result, [&](char label) { return label != row && label != column; }),
         depth = those(left.labels, [&](char label) { return !isKept(label); });
  auto matrices = [&](const Labelled& x, char own) {
    Tensor spread = x.arranged(*trace, batch + own + depth).tensor;
    Shape shape = spread.shape();
    Size length = product(std::span(shape).last(depth.size()));
    shape.resize(batch.size() + 1);
    shape.push_back(length);
    return depth.size() == 1 ? spread : reshape(spread, shape);
  };
  if (batch.size() + 1 + std::max<std::size_t>(depth.size(), 1) > maxRank)
    trace->refuse("'{}' needs more than {} axes at once", subscripts, maxRank);
  Labelled products{matmul(matrices(left, row), matrix_transpose(matrices(right, column)), options),
                    batch + row + column};
  return detach(*trace, products.arranged(*trace, result).tensor);
}

} // namespace weft

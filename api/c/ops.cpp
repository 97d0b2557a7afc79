// Declares each C++ op to the C API.

#include "api/c/ops.h"

#include "dialects/module.h"

namespace weft::c {
namespace {

using In = const Tensor&;
using Maybe = const std::optional<Tensor>&;
using Tensors = std::vector<Tensor>;
using AxisList = const std::optional<std::vector<int>>&;
using Indices = const std::vector<Index>&;

Axes axesOf(AxisList list, Maybe offsets) {
  if (offsets && list && list->size() != 1)
    fail("offsets go with one axis, not {}", list->size());
  return offsets ? Axes(list ? list->front() : 0, *offsets) : list ? Axes(*list) : Axes();
}

void addElementwise(OpTable& ops) {
  for (const ScalarOpInfo& row : scalarOpTable) {
    std::string name(row.name);
    ScalarOp op = row.op;
    if (row.operands == Operands::Stored)
      continue;
    if (row.arity == 1)
      ops.add(name + "(x)", [op](In x) { return elementwise(op, {x}); });
    else if (row.arity == 3)
      ops.add(name + "(x, y, z)", [op](In x, In y, In z) { return elementwise(op, {x, y, z}); });
    else
      ops.add(name + "(x, y)", [op](In x, In y) {
        std::optional<Size> size = apply_to_sizes(op, x, y);
        return size ? Tensor(*size) : elementwise(op, {x, y});
      });
  }
#define WEFT_UNARY(name) ops.add(#name "(x)", &weft::name);
#define WEFT_BINARY(name) ops.add(#name "(x, y)", &weft::name);
  WEFT_UNARY_FUNCTIONS(WEFT_UNARY)
  WEFT_BINARY_FUNCTIONS(WEFT_BINARY)
  ops.add("where(condition, x, y)", &where);
  ops.add("astype(x, dtype)", &astype);
  ops.add("bitcast(x, dtype)", &bitcast);
  ops.add("check(x, condition, message)", &check);
  ops.add("clamp(x, min=none, max=none)", &clamp);
  ops.add(R"(gelu(x, approximate="none"))", &gelu);
  ops.add("leaky_relu(x, negative_slope=0.01)", &leaky_relu);
  ops.add("cuda_function(name, source, dtype=none)",
          [](std::string_view name, std::string_view source, const std::vector<DType>& results) {
            return Value{CudaFunction{std::string(name), std::string(source), results}};
          });
  ops.add("call(function, operands)",
          [](const CudaFunction& function, const Tensors& operands) { return stateValue(function.apply(operands)); });
}

void addShapes(OpTable& ops) {
  ops.add("size(expression)", [](std::string_view text) {
    return Tensor(dialect::parseParameter(fmt::format("i64[{}]", text)).shape.at(0));
  });
  ops.add("shape(x)", [](In x) { return x.shape(); });
  ops.add("axis(k)", [](int k) { return Tensor(IndexMap::axis(k)); });
  ops.add("full(shape, value, dtype=none)", &full);
  ops.add("empty(shape, dtype=f32)", &empty);
  ops.add("iota(shape, axis=0, dtype=i64)", &iota);
  ops.add("arange(start, stop, step=1, dtype=i64)", &arange);
  ops.add("linspace(start, stop, num, endpoint=true, dtype=f32)", &linspace);
  ops.add("eye(rows, columns, k=0, dtype=f32)", &eye);
  ops.add("tril(x, k=0)", &tril);
  ops.add("triu(x, k=0)", &triu);
  ops.add("view(x, shape, coordinates, boundary=checked, value=0)", &view);
  ops.add("window(x, offsets, sizes, boundary=constant, value=0, strides=none, permutation=none)",
          [](In x, const Tensors& offsets, const Shape& sizes, Boundary boundary, In value, const Shape& strides,
             const std::vector<int>& permutation) {
            return window(x, {offsets, sizes, boundary, value, strides, permutation});
          });
  ops.add("broadcast_to(x, shape)", &broadcast_to);
  ops.add("reshape(x, shape)", &reshape);
  ops.add("permute_dims(x, axes)", &permute_dims);
  ops.add("swapaxes(x, first, second)", &swapaxes);
  ops.add("matrix_transpose(x)", &matrix_transpose);
  ops.add("moveaxis(x, source, destination)", &moveaxis);
  ops.add("expand_dims(x, axis=0)", &expand_dims);
  ops.add("squeeze(x, axis=none)", &squeeze);
  ops.add("flip(x, axis=none)", &flip);
  ops.add("diagonal(x, offset=0)", &diagonal);
  ops.add("split(x, parts, axis=0)", &split);
  ops.add("roll(x, shift, axis=none)", &roll);
  ops.add("pad(x, widths, boundary=constant, value=0)", &pad);
  ops.add("tile(x, repetitions)", &tile);
  ops.add("repeat(x, repeats, axis=none)", &repeat);
  ops.add("concat(tensors, axis=0)", &concat);
  ops.add("stack(tensors, axis=0)", &stack);
}

void addIndexing(OpTable& ops) {
  ops.add("slice(start=none, stop=none, step=1)", [](const std::optional<Size>& start, const std::optional<Size>& stop,
                                                     std::int64_t step) { return Value{Slice{start, stop, step}}; });
  ops.add("index(x, indices)", [](In x, Indices indices) { return index(x, indices); });
  ops.add("update(x, indices, value)", &update);
  ops.add("assign(target, value, indices=none)", [](In target, In value, Indices indices) {
    assign(target, indices, value);
    return target;
  });
  ops.add("gather(x, indices, axis=0, boundary=checked, fill=0, mask=none)",
          [](In x, In indices, int axis, Boundary boundary, In fill, Maybe mask) {
            return gather(x, indices, axis, {boundary, fill, mask});
          });
  ops.add("take(x, indices, axis=none)", &take);
  ops.add("take_along_axis(x, indices, axis=-1)", &take_along_axis);
  ops.add("scatter(x, indices, values, combine=none, axis=0, boundary=checked, mask=none, unique=false)",
          [](In x, In indices, In values, const Binary& combine, int axis, Boundary boundary, Maybe mask,
             bool distinct) { return scatter(x, indices, values, combine, axis, {boundary, mask, distinct}); });
  ops.add("histogram(x, bins, range=none, weights=none)",
          [](In x, In bins, const std::optional<std::pair<Tensor, Tensor>>& range, Maybe weights) {
            auto [counts, edges] =
                bins.asSize() ? histogram(x, *bins.asSize(), range, weights) : histogram(x, bins, weights);
            return Tensors{counts, edges};
          });
}

void addFolds(OpTable& ops) {
  using Initial = const std::optional<State>&;
  auto reduction = [&](const std::string& name, auto function) {
    ops.add(name + "(x, axis=none, keepdims=false, offsets=none)",
            [=](In x, AxisList axes, bool keepdims, Maybe offsets) {
              return function(x, axesOf(axes, offsets), keepdims);
            });
  };
  for (auto [name, function] : std::initializer_list<std::pair<const char*, decltype(&sum)>>{{"sum", sum},
                                                                                             {"prod", prod},
                                                                                             {"argmin", argmin},
                                                                                             {"argmax", argmax},
                                                                                             {"any", any},
                                                                                             {"all", all},
                                                                                             {"mean", mean},
                                                                                             {"logsumexp", logsumexp}})
    reduction(name, function);
  reduction("min", [](In x, const Axes& axes, bool keepdims) { return min(x, axes, keepdims); });
  reduction("max", [](In x, const Axes& axes, bool keepdims) { return max(x, axes, keepdims); });
  for (auto [name, function] : {std::pair("var", &var), {"std", &stddev}})
    ops.add(std::string(name) + "(x, axis=none, keepdims=false, offsets=none, correction=0)",
            [f = function](In x, AxisList axes, bool keepdims, Maybe offsets, In correction) {
              return f(x, axesOf(axes, offsets), keepdims, correction);
            });
  for (auto [name, function] : {std::pair("softmax", &softmax), {"log_softmax", &log_softmax}})
    ops.add(std::string(name) + "(x, axis=-1, offsets=none)",
            [f = function](In x, AxisList axes, Maybe offsets) { return f(x, axesOf(axes, offsets)); });
  ops.add("layer_norm(x, weight=none, bias=none, eps=1e-5, axis=-1)",
          [](In x, Maybe weight, Maybe bias, In eps, AxisList axes) {
            return layer_norm(x, weight, bias, eps, axesOf(axes, {}));
          });
  ops.add("rms_norm(x, weight=none, eps=1e-5, axis=-1)",
          [](In x, Maybe weight, In eps, AxisList axes) { return rms_norm(x, weight, eps, axesOf(axes, {})); });
  ops.add("cross_entropy(logits, labels, axis=-1, ignore_index=-100)", &cross_entropy);
  ops.add("reduce(xs, combine, init=none, axis=none, keepdims=false, offsets=none)",
          [](const State& xs, const Combiner& combine, Initial initial, AxisList axes, bool keepdims, Maybe offsets) {
            return stateValue(reduce(xs, combine, initial, axesOf(axes, offsets), keepdims));
          });
  ops.add("scan(xs, combine, axis=-1, reverse=false, initial=none, offsets=none)",
          [](const State& xs, const Combiner& combine, int axis, bool reverse, Initial initial, Maybe offsets) {
            return stateValue(scan(xs, combine, axis, reverse, initial, offsets));
          });
  ops.add("scan_by_heads(values, heads, combine=add, initial=none)",
          [](const State& values, In heads, const Combiner& combine, Initial initial) {
            return stateValue(scan_by_heads(values, heads, combine, initial));
          });
  ops.add("scan_by_key(keys, values, combine=add, equal=equal, initial=none)",
          [](In keys, const State& values, const Combiner& combine, const Binary& same, Initial initial) {
            return stateValue(scan_by_key(keys, values, combine, same, initial));
          });
  for (auto [name, function] : {std::pair("cumsum", &cumsum),
                                {"cumprod", &cumprod},
                                {"cummax", &cummax},
                                {"cummin", &cummin},
                                {"logcumsumexp", &logcumsumexp}})
    ops.add(std::string(name) + "(x, axis=none, reverse=false, offsets=none)", function);
}

void addGrouping(OpTable& ops) {
  auto pair = [](const auto& both) {
    auto [first, second] = both;
    return Tensors{first, second};
  };
  ops.add("sort(x, axis=-1, descending=false)", &sort);
  ops.add("argsort(x, axis=-1, descending=false)", &argsort);
  ops.add("sort_by_key(keys, values, axis=-1, descending=false, below=none)", &sort_by_key);
  ops.add("search(sorted, keys, right=false, low=none, high=none)", &search);
  ops.add("select(x, mask)", [](In x, In mask) { return weft::select(x, mask); });
  ops.add("nonzero(x)", &nonzero);
  ops.add("reduce_by_key(keys, values, combine=add, equal=equal)", &reduce_by_key);
  ops.add("run_length_encode(x)", [=](In x) { return pair(run_length_encode(x)); });
  ops.add("unique(x)", [](In x) {
    auto [values, indices, inverse, counts] = unique(x);
    return Tensors{values, indices, inverse, counts};
  });
  ops.add("offsets_of(counts)", &offsets_of);
  ops.add("expand(offsets, size)", [=](In offsets, const Size& size) { return pair(expand(offsets, size)); });
  ops.add("expand_counts(counts, limit)",
          [=](In counts, const Size& limit) { return pair(expand_counts(counts, limit)); });
  ops.add("group(keys, values, combine, offsets, below, longest=none)",
          [](In keys, const State& values, const Combiner& combine, In offsets, const Size& below,
             const std::optional<Size>& longest) {
            Grouped grouped = group(keys, values, combine, offsets, {below, longest});
            return Value::List{{grouped.offsets}, {grouped.keys}, stateValue(grouped.values)};
          });
}

void addProducts(OpTable& ops) {
  using Wider = std::optional<DType>;
  for (auto [name, function] : {std::pair("matmul", &matmul), {"contract", &contract}})
    ops.add(std::string(name) + "(a, b, dtype=none, tf32=false)",
            [f = function](In a, In b, Wider dtype, bool tf32) { return f(a, b, {dtype, tf32}); });
  ops.add("einsum(subscripts, a, b, dtype=none, tf32=false)",
          [](std::string_view subscripts, In a, In b, Wider dtype, bool tf32) {
            return einsum(subscripts, a, b, {dtype, tf32});
          });
  ops.add("segment_matmul(rows, matrices, offsets, dtype=none, tf32=false)",
          [](In rows, In matrices, In offsets, Wider dtype, bool tf32) {
            return segment_matmul(rows, matrices, offsets, {dtype, tf32});
          });
  ops.add("attention(q, k, v, hide=none, bias=none, scale=none, softcap=none, causal=false, key_lengths=none, "
          "return_lse=false, gate=none)",
          [](In q, In k, In v, Maybe hide, Maybe bias, Maybe scale, Maybe softcap, bool causal, Maybe lengths,
             bool withLse, Maybe gate) {
            auto [output, lse] = attention(q, k, v, {hide, bias, scale, softcap, causal, lengths, gate});
            return stateValue(withLse ? State{output, lse} : State{output});
          });
}

void addSparse(OpTable& ops) {
  using Matrix = const sparse::Csr&;
  ops.add("sparse.rows(pattern)", [](const sparse::Pattern& pattern) { return pattern.rows(); });
  ops.add("sparse.from_coo(rows, columns, values, height, width, sum_duplicates=true)", &sparse::from_coo);
  ops.add("sparse.from_dense(dense)", &sparse::from_dense);
  ops.add("sparse.to_dense(a)", [](Matrix a) { return sparse::to_dense(a); });
  ops.add("sparse.transpose(a)", &sparse::transpose);
  ops.add("sparse.matmul(a, x)", &sparse::matmul);
  ops.add("sparse.sampled_matmul(pattern, left, right)", &sparse::sampled_matmul);
  ops.add("sparse.row_softmax(a)", &sparse::row_softmax);
  ops.add("sparse.gather(pattern, dense)", &sparse::gather);
  ops.add("sparse.scatter_add(a, dense)", &sparse::scatter_add);
  ops.add("sparse.add(a, b, alpha=1, beta=1)", [](Matrix a, Matrix b, In alpha, In beta) {
    return sparse::add(sparse::add_prepare(a.pattern, b.pattern), a.values, b.values, alpha, beta);
  });
  ops.add("sparse.product(a, b, terms, row_terms=none)",
          [](Matrix a, Matrix b, const Size& terms, const std::optional<Size>& rowTerms) {
            return sparse::product(a, b, {terms, rowTerms});
          });
  ops.add("sparse.sampled_sparse_matmul(pattern, a, b, limit)", &sparse::sampled_sparse_matmul);
}

const OpTable& table() {
  static const OpTable* const instance = [] {
    auto* ops = new OpTable;
    for (auto* add : {addElementwise, addShapes, addIndexing, addFolds, addGrouping, addProducts, addSparse})
      add(*ops);
    return ops;
  }();
  return *instance;
}

} // namespace

Value applyOp(std::string_view name, const Value::List& operands) { return table().apply(name, operands); }

const std::string& describeOps() {
  static const auto* const text = new std::string(table().describe());
  return *text;
}

} // namespace weft::c

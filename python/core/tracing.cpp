// The C++ ops, bound as they are. `weft/_tensor.py` and its neighbours give them NumPy's manners.

#include <weft/weft.h>

#include "ir/fail.h"
#include "python/core/arrays.h"
#include "python/core/bindings.h"

#include <nanobind/stl/complex.h>
#include <nanobind/stl/function.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

namespace weft::python {
namespace {

/// A builder that ends when the `with` block does, not when Python collects it.
class Session {
public:
  Session(const std::string& name, std::function<std::pair<std::string, unsigned>()> locator)
      : builder_(std::in_place, name) {
    builder_->setLocator(std::move(locator));
  }

  /// Adds an argument if the object is an array or a number.
  std::optional<Tensor> input(const std::string& name, nb::handle object) {
    nb::object keep;
    std::optional<Stream> stream;
    if (Framework* framework = Framework::of(object))
      return builder_.value().input(name, framework->borrow(object, stream, keep));
    std::optional<Scalar> number = numberOf(object);
    return number ? std::optional(builder_.value().input(name, *number)) : std::nullopt;
  }

  Program finish(const std::vector<Tensor>& results) { return builder_.value().finish(results); }
  void setLocator(std::function<std::pair<std::string, unsigned>()> locator) {
    builder_.value().setLocator(std::move(locator));
  }
  void close() { builder_.reset(); }

private:
  std::optional<Builder> builder_;
};

void bindValues(nb::module_& module) {
  nb::enum_<DType> dtypes(module, "DType");
  for (const DTypeInfo& row : dtypeTable)
    dtypes.value(std::string(row.numpyName).c_str(), row.dtype);
  module.def("promote", &promote);
  module.def("parse_dtype", &parseDType);
  module.def("describe_dtype",
             [](DType dtype) { return std::pair("biufc"[static_cast<int>(info(dtype).category)], bytesOf(dtype)); });
  nb::enum_<Boundary> boundaries(module, "Boundary");
  for (std::size_t i = 0; i < boundaryNames.size(); ++i)
    boundaries.value(std::string(boundaryNames[i]).c_str(), static_cast<Boundary>(i));

  nb::class_<Size>(module, "Size")
      .def(nb::init<std::int64_t>())
      .def_static("axis", &IndexMap::axis)
      .def("constant",
           [](const Size& size) { return size.isConstant() ? std::optional(size.constant()) : std::nullopt; })
      .def("add", [](const Size& a, const Size& b) { return a + b; })
      .def("subtract", [](const Size& a, const Size& b) { return a - b; })
      .def("multiply", [](const Size& a, const Size& b) { return a * b; })
      .def("floor_divide", &floorDiv)
      .def("remainder", &mod)
      .def("maximum", nb::overload_cast<const Size&, const Size&>(&max))
      .def("is_at_least", [](const Size& a, const Size& b) { return decide(atLeast(a, b)); })
      .def("is_equal", [](const Size& a, const Size& b) { return decide(same(a, b)); })
      .def("specialise", &specialise)
      .def("describe", [](const Size& size) { return describe(size); });

  nb::class_<Tensor>(module, "Tensor")
      .def(nb::init<const Size&>())
      .def_static("literal",
                  [](std::variant<bool, std::int64_t, std::uint64_t, double, std::complex<double>> value) {
                    return std::visit([](auto number) { return Tensor(number); }, value);
                  })
      .def("dtype", &Tensor::dtype)
      .def("shape", &Tensor::shape)
      .def("is_scalar", &Tensor::isScalar)
      .def("as_size", &Tensor::asSize)
      .def("as_argument", &Tensor::asArgument);

  nb::class_<Slice>(module, "Slice")
      .def(nb::init<std::optional<Size>, std::optional<Size>, std::int64_t>(), nb::arg("start").none(),
           nb::arg("stop").none(), nb::arg("step"));
  nb::class_<NewAxis>(module, "NewAxis").def(nb::init<>());
  nb::class_<Ellipsis>(module, "Rest").def(nb::init<>());

  nb::class_<Session>(module, "Builder")
      .def(nb::init<const std::string&, std::function<std::pair<std::string, unsigned>()>>())
      .def("input", &Session::input, nb::arg("name"), nb::arg("example").none())
      .def("finish", &Session::finish)
      .def("set_locator", &Session::setLocator)
      .def("close", &Session::close);
  module.def("is_array", [](nb::handle object) { return Framework::of(object) != nullptr; }, nb::arg("object").none());
}

/// nanobind's variant conversion needs a default-constructible first alternative.
using Indices = std::vector<std::variant<Slice, NewAxis, Ellipsis, Tensor>>;
std::vector<Index> toIndices(const Indices& given) {
  std::vector<Index> indices;
  indices.reserve(given.size());
  for (const auto& entry : given)
    indices.push_back(std::visit([](const auto& held) { return Index(held); }, entry));
  return indices;
}

void bindOps(nb::module_& module) {
  // Ops of fixed arity go by name, so that one row of a table is all that Python needs too.
  using Variadic = std::function<Tensor(const std::vector<Operand>&)>;
  static std::map<std::string, std::pair<int, Variadic>, std::less<>> table;
  for (const ScalarOpInfo& row : scalarOpTable)
    if (row.operands != Operands::Stored)
      table[std::string(row.name)] = {row.arity, [op = row.op](const auto& x) { return elementwise(op, x); }};
#define WEFT_UNARY(name) table[#name] = {1, [](const auto& x) { return weft::name(x.at(0)); }};
#define WEFT_BINARY(name) table[#name] = {2, [](const auto& x) { return weft::name(x.at(0), x.at(1)); }};
  WEFT_UNARY_FUNCTIONS(WEFT_UNARY)
  WEFT_BINARY_FUNCTIONS(WEFT_BINARY)
  module.def("elementwise_ops", [] {
    std::vector<std::pair<std::string, int>> ops;
    for (const auto& [name, entry] : table)
      ops.emplace_back(name, entry.first);
    return ops;
  });
  module.def("elementwise", [](const std::string& name, const std::vector<Tensor>& operands) {
    return table.at(name).second({operands.begin(), operands.end()});
  });

  module.def("call_cuda",
             [](const std::string& name, const std::string& source, const std::vector<DType>& results,
                const std::vector<Tensor>& operands) { return CudaFunction{name, source, results}.apply(operands); });

#define WEFT_BIND(name) module.def(#name, unlocated(&weft::name))
  WEFT_BIND(where), WEFT_BIND(astype), WEFT_BIND(bitcast), WEFT_BIND(result_type), WEFT_BIND(clamp), WEFT_BIND(gelu),
      WEFT_BIND(leaky_relu);
  WEFT_BIND(full), WEFT_BIND(iota), WEFT_BIND(arange), WEFT_BIND(linspace), WEFT_BIND(eye), WEFT_BIND(tril),
      WEFT_BIND(triu);
  WEFT_BIND(broadcast_to), WEFT_BIND(broadcast_arrays), WEFT_BIND(reshape), WEFT_BIND(permute_dims),
      WEFT_BIND(swapaxes), WEFT_BIND(moveaxis);
  WEFT_BIND(expand_dims), WEFT_BIND(squeeze), WEFT_BIND(flip), WEFT_BIND(diagonal), WEFT_BIND(split), WEFT_BIND(roll),
      WEFT_BIND(pad);
  WEFT_BIND(tile), WEFT_BIND(repeat), WEFT_BIND(concat), WEFT_BIND(stack), WEFT_BIND(take), WEFT_BIND(take_along_axis);

  module.def("view", [](const Tensor& x, const Shape& shape, const Shape& coordinates, Boundary boundary,
                        const Tensor& fill) { return view(x, shape, coordinates, boundary, fill); });
  module.def("window", [](const Tensor& x, const std::vector<Tensor>& offsets, const Shape& sizes, Boundary boundary,
                          const Tensor& value, const Shape& strides, const std::vector<int>& permutation) {
    return window(x, {offsets, sizes, boundary, value, strides, permutation});
  });
  module.def("gather",
             [](const Tensor& x, const Tensor& indices, int axis, Boundary boundary, const Tensor& fill,
                const std::optional<Tensor>& mask) { return gather(x, indices, axis, {boundary, fill, mask}); });
  module.def("index", [](const Tensor& x, const Indices& indices) { return index(x, toIndices(indices)); });
  module.def("assign", [](const Tensor& x, const Indices& indices, const Tensor& value) {
    assign(x, toIndices(indices), value);
  });
  module.def("update", [](const Tensor& x, const Indices& indices, const Tensor& value) {
    return update(x, toIndices(indices), value);
  });
}

void bindFolds(nb::module_& module) {
  nb::class_<Axes>(module, "Axes")
      .def(nb::init<>())
      .def(nb::init<std::vector<int>>())
      .def(nb::init<int, const Tensor&>());
  module.def("min", [](const Tensor& x, const Axes& axes, bool keepdims) { return min(x, axes, keepdims); });
  module.def("max", [](const Tensor& x, const Axes& axes, bool keepdims) { return max(x, axes, keepdims); });
  WEFT_BIND(reduce), WEFT_BIND(sum), WEFT_BIND(prod), WEFT_BIND(argmin), WEFT_BIND(argmax), WEFT_BIND(any),
      WEFT_BIND(all);
  WEFT_BIND(mean), WEFT_BIND(logsumexp), WEFT_BIND(var), WEFT_BIND(stddev), WEFT_BIND(softmax), WEFT_BIND(log_softmax);
  WEFT_BIND(layer_norm), WEFT_BIND(rms_norm), WEFT_BIND(cross_entropy);
  WEFT_BIND(scan), WEFT_BIND(scan_by_heads), WEFT_BIND(scan_by_key), WEFT_BIND(cumsum), WEFT_BIND(cumprod),
      WEFT_BIND(cummax);
  WEFT_BIND(cummin), WEFT_BIND(logcumsumexp);
}

void bindGrouping(nb::module_& module) {
  using Tensors = std::vector<Tensor>;
  using Range = std::optional<std::pair<Tensor, Tensor>>;
  WEFT_BIND(sort_by_key), WEFT_BIND(sort), WEFT_BIND(argsort), WEFT_BIND(search), WEFT_BIND(nonzero);
  WEFT_BIND(reduce_by_key), WEFT_BIND(offsets_of), WEFT_BIND(check);
  module.def("unspecified", &empty);
  module.def("select", [](const Tensor& x, const Tensor& mask) { return weft::select(x, mask); });
  auto pair = [](const auto& both) {
    auto [first, second] = both;
    return Tensors{first, second};
  };
  module.def("expand", [=](const Tensor& offsets, const Size& size) { return pair(expand(offsets, size)); });
  module.def("expand_counts",
             [=](const Tensor& counts, const Size& limit) { return pair(expand_counts(counts, limit)); });
  module.def("group", [](const Tensor& keys, const State& values, const Combiner& combine, const Tensor& offsets,
                         const Size& below, const std::optional<Size>& longest) {
    Grouped grouped = group(keys, values, combine, offsets, {below, longest});
    grouped.values.insert(grouped.values.begin(), {grouped.offsets, grouped.keys});
    return grouped.values;
  });
  module.def("run_length_encode", [=](const Tensor& x) { return pair(run_length_encode(x)); });
  module.def("histogram",
             [=](const Tensor& x, const Size& bins, const Range& range, const std::optional<Tensor>& weights) {
               return pair(histogram(x, bins, range, weights));
             });
  module.def("histogram", [=](const Tensor& x, const Tensor& edges, const std::optional<Tensor>& weights) {
    return pair(histogram(x, edges, weights));
  });
  module.def("unique", [](const Tensor& x) {
    Unique all = unique(x);
    return Tensors{all.values, all.indices, all.inverse, all.counts};
  });
  module.def("scatter",
             [](const Tensor& x, const Tensor& indices, const Tensor& values, const std::optional<Binary>& combine,
                int axis, Boundary boundary, const std::optional<Tensor>& mask, bool distinct) {
               return scatter(x, indices, values, combine.value_or(nullptr), axis, {boundary, mask, distinct});
             });
}

void bindProducts(nb::module_& module) {
  using Optional = std::optional<Tensor>;
  nb::class_<ProductOptions>(module, "ProductOptions").def(nb::init<std::optional<DType>, bool>());
  WEFT_BIND(matmul), WEFT_BIND(contract), WEFT_BIND(einsum), WEFT_BIND(segment_matmul);
  module.def("attention", [](const Tensor& q, const Tensor& k, const Tensor& v, const Optional& hide,
                             const Optional& bias, const Optional& scale, const Optional& softcap, bool causal,
                             const Optional& keyLengths, const Optional& gate) {
    auto [output, lse] = attention(q, k, v, {hide, bias, scale, softcap, causal, keyLengths, gate});
    return std::pair(output, lse);
  });
}

} // namespace

void bindTracing(nb::module_& module) {
  bindValues(module);
  bindOps(module);
  bindFolds(module);
  bindGrouping(module);
  bindProducts(module);
}

} // namespace weft::python

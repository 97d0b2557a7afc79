// The sparse ops, bound as they are. `weft/sparse/` gives them their classes.

#include <weft/weft.h>

#include "python/core/bindings.h"

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/tuple.h>

namespace weft::python {

void bindSparse(nanobind::module_& module) {
  namespace nb = nanobind;
  using namespace sparse;
  nb::class_<Pattern>(module, "Pattern")
      .def(nb::init<Tensor, Tensor, Size>())
      .def_ro("offsets", &Pattern::offsets)
      .def_ro("columns", &Pattern::columns)
      .def_ro("width", &Pattern::width)
      .def("rows", &Pattern::rows);
  nb::class_<Csr>(module, "Csr")
      .def(nb::init<Pattern, Tensor>())
      .def_ro("pattern", &Csr::pattern)
      .def_ro("values", &Csr::values);
  nb::enum_<Duplicates>(module, "Duplicates").value("add", Duplicates::Add).value("last", Duplicates::Last);

#define WEFT_BIND(name) module.def("sparse_" #name, unlocated(&sparse::name))
  WEFT_BIND(validated), WEFT_BIND(with_values), WEFT_BIND(from_coo), WEFT_BIND(from_dense), WEFT_BIND(matmul);
  WEFT_BIND(sampled_matmul), WEFT_BIND(row_softmax), WEFT_BIND(gather), WEFT_BIND(scatter_add), WEFT_BIND(to_dense);
  WEFT_BIND(to_dense_backward), WEFT_BIND(product_terms), WEFT_BIND(product_pattern), WEFT_BIND(product);
  WEFT_BIND(sampled_terms), WEFT_BIND(sampled_sparse_matmul);
  module.def("sparse_transpose", [](const Pattern& pattern) {
    Transposition turned = transpose_with_permutation(pattern);
    return std::tuple(turned.pattern, turned.permutation);
  });
  using Plan = std::tuple<Pattern, Tensor, Tensor, Tensor, Tensor>;
  module.def("sparse_add_prepare", [](const Pattern& left, const Pattern& right) {
    AddPlan plan = add_prepare(left, right);
    return Plan(plan.pattern, plan.left, plan.right, plan.order, plan.starts);
  });
  module.def("sparse_add", [](const Pattern& pattern, const Tensor& leftPlaces, const Tensor& rightPlaces,
                              const Tensor& order, const Tensor& starts, const Tensor& left, const Tensor& right,
                              const Tensor& alpha, const Tensor& beta) {
    return sparse::add({pattern, leftPlaces, rightPlaces, order, starts}, left, right, alpha, beta).values;
  });
  module.def(
      "read_matrix_market",
      [](const std::filesystem::path& path, std::optional<DType> dtype) {
        SparseArrays matrix = readMatrixMarket(path, {.values = dtype});
        return std::tuple(matrix.offsets, matrix.columns, matrix.values, matrix.height, matrix.width);
      },
      nb::call_guard<nb::gil_scoped_release>());
}

} // namespace weft::python

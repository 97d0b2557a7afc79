// The sparse ops, bound as they are. `weft/sparse/` gives them their classes.

#include <weft/weft.h>

#include "python/core/bindings.h"

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

namespace weft::python {

void bindSparse(nanobind::module_& module) {
  namespace nb = nanobind;
  using namespace sparse;
  nb::class_<Pattern>(module, "Pattern")
      .def(nb::init<Tensor, Tensor, Size, bool>())
      .def_ro("offsets", &Pattern::offsets)
      .def_ro("columns", &Pattern::columns)
      .def_ro("width", &Pattern::width)
      .def_ro("tidy", &Pattern::tidy)
      .def("rows", &Pattern::rows);
  nb::class_<Csr>(module, "Csr")
      .def(nb::init<Pattern, Tensor>())
      .def_ro("pattern", &Csr::pattern)
      .def_ro("values", &Csr::values);
  nb::class_<GroupSizes>(module, "GroupSizes").def(nb::init<Tensor, Size, Size>());
  nb::class_<ProductBounds>(module, "ProductBounds")
      .def(nb::init<Size, std::optional<Size>, std::optional<GroupSizes>>());
  module.attr("groups_on_chip") = groupsOnChip;
  nb::enum_<Duplicates>(module, "Duplicates").value("add", Duplicates::Add).value("last", Duplicates::Last);

#define WEFT_BIND(name) module.def("sparse_" #name, unlocated(&sparse::name))
  WEFT_BIND(validated), WEFT_BIND(with_values), WEFT_BIND(from_coo), WEFT_BIND(from_dense), WEFT_BIND(matmul);
  WEFT_BIND(sampled_matmul), WEFT_BIND(row_softmax), WEFT_BIND(gather), WEFT_BIND(scatter_add), WEFT_BIND(to_dense);
  WEFT_BIND(to_dense_backward), WEFT_BIND(product_terms), WEFT_BIND(product_pattern), WEFT_BIND(product);
  WEFT_BIND(product_offsets), WEFT_BIND(is_tidy), WEFT_BIND(sampled_terms), WEFT_BIND(sampled_sparse_matmul);
  WEFT_BIND(transpose);
  module.def("sparse_transpose_with_permutation", [](const Pattern& pattern) {
    Transposition turned = transpose_with_permutation(pattern);
    return std::tuple(turned.pattern, turned.permutation);
  });
  nb::class_<AddPlan>(module, "AddPlan")
      .def(nb::init<Pattern, Tensor, Tensor, std::vector<Tensor>>())
      .def_ro("pattern", &AddPlan::pattern)
      .def_ro("left", &AddPlan::left)
      .def_ro("right", &AddPlan::right)
      .def_ro("sharing", &AddPlan::sharing);
  WEFT_BIND(add_prepare), WEFT_BIND(add);
  module.def(
      "read_matrix_market",
      [](const std::filesystem::path& path, std::optional<DType> dtype) {
        SparseArrays matrix = readMatrixMarket(path, {.values = dtype});
        return std::tuple(matrix.offsets, matrix.columns, matrix.values, matrix.height, matrix.width);
      },
      nb::call_guard<nb::gil_scoped_release>());
}

} // namespace weft::python

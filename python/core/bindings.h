#pragma once

#include <weft/tensor.h>

#include <nanobind/nanobind.h>

namespace weft::python {

void bindTracing(nanobind::module_& module);
void bindDispatcher(nanobind::module_& module);

void bindSparse(nanobind::module_& module);

/// Python has no `Operand`: its source lines come from the builder's locator.
template <class T> using Bound = std::conditional_t<std::is_same_v<T, const Operand&>, const Tensor&, T>;

template <class Result, class... Parameters> auto unlocated(Result (*function)(Parameters...)) {
  return [function](Bound<Parameters>... arguments) { return function(arguments...); };
}

} // namespace weft::python

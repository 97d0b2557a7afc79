#pragma once

#include <nanobind/nanobind.h>

namespace weft::python {

void bindTracing(nanobind::module_& module);
void bindDispatcher(nanobind::module_& module);

} // namespace weft::python

#include <weft/weft.h>

#include "python/core/arrays.h"
#include "python/core/bindings.h"

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

namespace weft::python {
namespace {

void bindReports(nb::module_& module) {
  using Kernel = Report::Kernel;
  nb::class_<Kernel>(module, "Kernel")
      .def_ro("name", &Kernel::name)
      .def_ro("schedule", &Kernel::schedule)
      .def_ro("ops", &Kernel::ops)
      .def_ro("locations", &Kernel::locations)
      .def_ro("blocks", &Kernel::blocks)
      .def_ro("bytes", &Kernel::bytes)
      .def_ro("index_bits", &Kernel::indexBits)
      .def_ro("registers", &Kernel::registers)
      .def_ro("spilled_bytes", &Kernel::spilledBytes)
      .def("__repr__", [](const Kernel& kernel) { return "<kernel " + kernel.name + ": " + kernel.schedule + ">"; });
  nb::class_<Report::Refusal>(module, "Refusal")
      .def_ro("op", &Report::Refusal::op)
      .def_ro("location", &Report::Refusal::location)
      .def_ro("reason", &Report::Refusal::reason)
      .def("__repr__",
           [](const Report::Refusal& refusal) { return "<not fused: " + refusal.op + ": " + refusal.reason + ">"; });
  nb::class_<Report>(module, "Report")
      .def_ro("kernels", &Report::kernels)
      .def_ro("refusals", &Report::refusals)
      .def_ro("guards", &Report::guards)
      .def_ro("scratch_bytes", &Report::scratchBytes)
      .def("to_dot", &toDot)
      .def("__repr__", [](const Report& report) { return toString(report); });
  nb::class_<Stats>(module, "Stats")
      .def_ro("compiles", &Stats::compiles)
      .def_ro("disk_hits", &Stats::diskHits)
      .def_ro("launches", &Stats::launches)
      .def_ro("replays", &Stats::replays)
      .def("__repr__", [](const Stats& s) {
        return nb::str("Stats(compiles={}, disk_hits={}, launches={}, replays={})")
            .format(s.compiles, s.diskHits, s.launches, s.replays);
      });
}

void bindPrograms(nb::module_& module) {
  using Ranges = std::map<std::string, std::pair<std::int64_t, std::int64_t>>;
  nb::class_<Prepared>(module, "Prepared")
      .def_static("load", &Prepared::load)
      .def("save", &Prepared::save)
      .def_prop_ro("name", [](const Prepared& plan) { return plan.signature().name; })
      .def_prop_ro("result_count", [](const Prepared& plan) { return plan.signature().results.size(); })
      .def_prop_ro("target", [](const Prepared& plan) { return toString(plan.target()); })
      .def_prop_ro("largest_workspace", &Prepared::largestWorkspace)
      .def_prop_ro("sizes", [](const Prepared& plan) {
        Ranges ranges;
        for (const auto& [name, range] : plan.ranges())
          ranges[name] = {range.low, range.high};
        return ranges;
      });
  nb::class_<Program>(module, "Program")
      .def_static("parse", [](std::string_view text) { return Program::parse(text); })
      .def_static("load", &Program::load)
      .def_prop_ro("text", &Program::text)
      .def_prop_ro("name", [](const Program& program) { return program.signature().name; })
      .def_prop_ro("result_count", [](const Program& program) { return program.signature().results.size(); })
      .def(
          "prepare",
          [](const Program& program, const Ranges& sizes, const std::string& target) {
            SizeRanges ranges;
            for (const auto& [name, range] : sizes)
              ranges[name] = {range.first, range.second};
            return Function(program).prepare(ranges, target.empty() ? targetOf(defaultDevice()) : parseTarget(target));
          },
          nb::call_guard<nb::gil_scoped_release>());
}

} // namespace
} // namespace weft::python

NB_MODULE(_core, module) { // NOLINT(performance-unnecessary-value-param)
  namespace nb = nanobind;
  // Module-level functions keep their traces until the interpreter is gone, which is no leak.
  nb::set_leak_warnings(false);
  nb::exception<weft::Error>(module, "Error"); // NOLINT(bugprone-throw-keyword-missing, bugprone-unused-raii)
  weft::python::bindArrays(module);
  weft::python::bindTracing(module);
  weft::python::bindSparse(module);
  weft::python::bindReports(module);
  weft::python::bindPrograms(module);
  weft::python::bindDispatcher(module);
  module.def("stats", &weft::stats);
  module.def("version", &weft::version);
  module.def("cuda_device_count", &weft::cudaDeviceCount);
  module.def("synchronize", [] { weft::synchronize(); }, nb::call_guard<nb::gil_scoped_release>());
}

// The C API's calls that need the compiler, but no builder.

#include <weft/c.h>
#include <weft/function.h>

#include "runtime/c_api.h"

using namespace weft;
using namespace weft::c;

namespace {

const Function& functionOf(const weft_function* handle) {
  const auto* function = std::any_cast<Function>(&needed(handle, "function")->whole);
  if (!function)
    fail("{} is a plan, which holds code but no program", handle->callable.signature().name);
  return *function;
}

} // namespace

// NOLINTBEGIN(readability-identifier-naming)

weft_status weft_parse(const char* text, size_t size, const char* file_name, weft_function** function) {
  return guarded([&] {
    needed(function, "function");
    *function =
        new weft_function(Function(Program::parse({needed(text, "text"), size}, file_name ? file_name : "<text>")));
  });
}

weft_status weft_load(const char* path, weft_function** function) {
  return guarded([&] {
    needed(function, "function");
    *function = new weft_function(Function(Program::load(needed(path, "path"))));
  });
}

weft_status weft_program_text(const weft_function* function, const char** text) {
  return guarded([&] { *needed(text, "text") = functionOf(function).program().text().c_str(); });
}

weft_status weft_explain(const weft_function* function, const weft_call* call, const char* target, const char** text) {
  return guarded([&] {
    static thread_local std::string report;
    Arguments arguments = argumentsOf(functionOf(function).signature(), call);
    report = toString(
        functionOf(function).explain({arguments.data(), arguments.size()}, parseTarget(needed(target, "target"))));
    *needed(text, "text") = report.c_str();
  });
}

weft_status weft_prepare(const weft_function* function, const weft_range* ranges, size_t count, const char* target,
                         weft_function** plan) {
  return guarded([&] {
    needed(plan, "plan");
    SizeRanges named;
    for (const weft_range& range : listed(ranges, count, "ranges"))
      named[needed(range.name, "name")] = {range.low, range.high};
    *plan = new weft_function(functionOf(function).prepare(named, parseTarget(needed(target, "target"))));
  });
}

void weft_keep_programs(size_t count) {
  guarded([&] { keepPrograms(count); });
}

// NOLINTEND(readability-identifier-naming)

// Finds the kernel behind a wrong result. The interpreter runs the fused program, and after each kernel the device
// catches up. The interpreter then goes on from the device's values, so no kernel is blamed for an earlier one's error.

#include "api/jit_state.h"
#include "dialects/externals.h"
#include "dialects/interpreter.h"
#include "dialects/module.h"
#include "ir/fail.h"
#include "runtime/bound_call.h"

namespace weft {
namespace {

/// A copy of a tensor that a kernel has stored, with the dtype and the shape of `like`.
Array fetch(const runtime::BoundCall& bound, const codegen::FusedKernel::Stored& place, const Buffer& like) {
  const runtime::Call& call = bound.call();
  Buffer buffer = place.buffer < call.layouts().size()
                      ? *call.buffer(place.buffer)
                      : Buffer::dense(bound.scratch(place.buffer), like.dtype, place.room, call.device());
  buffer.sizes = like.sizes;
  return copyTo(buffer, Device::cpu());
}

} // namespace

std::optional<Function::Difference> Function::firstDifference(std::span<const Argument> arguments,
                                                              std::span<const Buffer> results,
                                                              const std::function<Tolerance(DType)>& tolerance) const {
  RunOptions options{.device = results.empty() ? Device() : results[0].device};
  runtime::BoundCall bound(state(), arguments, results, options);
  codegen::Request request = api::jitOf(state()).requestFor(bound.call(), targetOf(bound.call().device()));
  request.dumps = {Stage::Fused};
  codegen::Compiled compiled = codegen::compile(request);
  if (compiled.variant.launches.size() != bound.launches().size())
    bug("{} compiles to {} kernels, but the code in the cache has {}", signature().name,
        compiled.variant.launches.size(), bound.launches().size());

  std::vector<Array> memory;
  std::vector<Argument> hostArguments(std::from_range, arguments);
  for (Argument& argument : hostArguments)
    if (const auto* buffer = std::get_if<Buffer>(&argument))
      argument = memory.emplace_back(copyTo(*buffer, Device::cpu()));
  std::vector<Buffer> hostResults;
  for (const Buffer& result : results)
    hostResults.push_back(memory.emplace_back(Array::zeros(result.dtype, result.shape())));

  std::optional<Difference> found;
  auto next = compiled.kernels.begin();
  auto catchUp = [&](std::span<Array> expected) {
    const codegen::FusedKernel& kernel = *next++;
    bound.launch({kernel.first, kernel.end});
    for (auto [index, place, wanted] : llvm::enumerate(kernel.results, expected)) {
      Array actual = fetch(bound, place, wanted);
      // With no launch it stands for memory whose contents are unspecified.
      Comparison comparison =
          kernel.first < kernel.end ? compare(actual, wanted, tolerance(wanted.dtype)) : Comparison();
      if (!comparison && !found)
        found = {*std::ranges::max_element(std::span(compiled.report.kernels).first(kernel.end).subspan(kernel.first),
                                           {}, &Report::Kernel::bytes),
                 fmt::format("in its result {}, {}[{}], {}", index, wanted.dtype, fmt::join(wanted.shape(), ", "),
                             comparison.message)};
      if (comparison)
        wanted = actual;
    }
  };
  dialect::Context context;
  dialect::OwnedProgram fused = dialect::parseProgram(context.get(), compiled.dumps[Stage::Fused], "");
  dialect::refuseExternals(*fused, "in the interpreter");
  dialect::interpret(*fused, request.example, hostArguments, hostResults, [&](std::span<Array> expected) {
    if (!found)
      catchUp(expected);
  });
  return found;
}

} // namespace weft

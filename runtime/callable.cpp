#include "runtime/bound_call.h"
#include "runtime/profiler.h"

#include <algorithm>

namespace weft {

Callable::State::State(const Signature& signature, std::shared_ptr<runtime::Variants> variants)
    : binder(signature), variants(std::move(variants)) {
  std::ranges::transform(signature.faults, std::back_inserter(faultCodes), runtime::faultCodeFor);
}

const Signature& Callable::signature() const { return state_->binder.signature(); }

bool Callable::accepts(std::span<const Argument> arguments, std::vector<Buffer>& results, Device otherwise) const {
  Slots slots;
  if (!state_->binder.bind(arguments, slots))
    return false;
  auto first = std::ranges::find_if(arguments,
                                    [](const Argument& argument) { return std::holds_alternative<Buffer>(argument); });
  results.clear();
  for (std::size_t i = 0; i < state_->binder.signature().results.size(); ++i)
    results.push_back(
        state_->binder.result(i, slots, first == arguments.end() ? otherwise : std::get<Buffer>(*first).device));
  return true;
}

std::vector<Buffer> Callable::describeResults(std::span<const Argument> arguments, Device otherwise) const {
  std::vector<Buffer> results;
  if (!accepts(arguments, results, otherwise))
    state_->binder.bindOrFail(arguments);
  return results;
}

std::vector<Array> Callable::operator()(std::span<const Argument> arguments, const RunOptions& options) const {
  std::vector<Buffer> results = describeResults(arguments, options.device);
  std::vector<Array> arrays;
  arrays.reserve(results.size());
  for (Buffer& result : results)
    result.data = arrays.emplace_back(result, runtime::obtain(result.bytes(), result.device, options)).owner.get();
  run(arguments, results, options);
  trim(arguments, results, options.queue());
  for (std::size_t i = 0; i < arrays.size(); ++i)
    static_cast<Buffer&>(arrays[i]) = results[i];
  return arrays;
}

void Callable::trim(std::span<const Argument> arguments, std::span<Buffer> results, Queue queue) const {
  const Signature& signature = state_->binder.signature();
  if (signature.counts.empty())
    return;
  Slots slots = state_->binder.bindOrFail(arguments);
  state_->binder.checkResults(results, slots);
  SymbolValues values = state_->binder.values(slots);
  for (const auto& [name, position] : signature.counts)
    runtime::engineFor(results[position].device)
        .copy(&values[name], results[position].data, sizeof(std::int64_t), queue);
  for (std::size_t i = 0; i < results.size(); ++i)
    for (int axis = 0; signature.results[i].counted && axis < results[i].rank; ++axis)
      results[i].sizes[axis] =
          std::clamp<std::int64_t>(evaluate((*signature.results[i].counted)[axis], values), 0, results[i].sizes[axis]);
}

void Callable::run(std::span<const Argument> arguments, std::span<const Buffer> results,
                   const RunOptions& options) const {
  runtime::ProfilerRange range(signature().name);
  runtime::BoundCall(*state_, arguments, results, options).run();
}

std::vector<Callable::KernelTime> Callable::timeKernels(std::span<const Argument> arguments,
                                                        std::span<const Buffer> results,
                                                        const RunOptions& options) const {
  runtime::BoundCall bound(*state_, arguments, results, options);
  auto launch = [&](std::size_t index) { bound.launch({index, index + 1}); };
  std::vector<KernelTime> times;
  for (double seconds :
       runtime::engineFor(bound.call().device()).time(bound.launches().size(), launch, options.queue()))
    times.emplace_back(bound.launches()[times.size()].kernel, seconds);
  return times;
}

std::int64_t Callable::workspaceBytes(std::span<const Argument> arguments, std::span<const Buffer> results,
                                      Queue queue) const {
  Slots slots;
  runtime::Call call(state_->binder, arguments, results, {});
  return runtime::executableFor(*state_, call, slots, queue).workspaceBytes(slots);
}

} // namespace weft

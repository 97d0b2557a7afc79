#include "runtime/bound_call.h"

#include "ir/fail.h"

#include <bit>

namespace weft::runtime {
namespace {

/// Runs an action, in which any failure but bad input may be ours.
template <class Action> auto onOurAccount(const Callable::State& state, const Call& call, Action action) {
  try {
    return action();
  } catch (const Error& error) {
    if (error.kind() == Error::Kind::BadInput)
      throw;
    throw state.withReproducer(error, call);
  }
}

} // namespace

std::shared_ptr<void> obtain(std::int64_t needed, Device device, const RunOptions& options) {
  std::size_t bytes = std::max<std::int64_t>(needed, 1);
  if (!options.allocator)
    return engineFor(device).allocate(bytes, options.queue());
  std::shared_ptr<void> memory = options.allocator(bytes, device, options.stream);
  if (!memory)
    failDevice("{}: the allocator has no memory for {} bytes", device, bytes);
  return memory;
}

const Executable& executableFor(const Callable::State& state, const Call& call, Slots& slots, Queue queue) {
  return *onOurAccount(state, call, [&] { return &state.variants->find(state, call, slots, queue); });
}

BoundCall::BoundCall(const Callable::State& state, std::span<const Argument> arguments, std::span<const Buffer> results,
                     const RunOptions& options)
    : state_(state), call_(state.binder, arguments, results, options.device), queue_(options.queue()),
      executable_(&executableFor(state, call_, slots_, queue_)), workspace_(options.workspace) {
  std::int64_t needed = executable_->workspaceBytes(slots_);
  if (workspace_ && options.workspaceBytes < needed)
    fail("{}: the workspace has {} bytes but this call needs {}", state.binder.signature().name, options.workspaceBytes,
         needed);
  if (needed && !workspace_) {
    own_ = obtain(needed, call_.device(), options);
    workspace_ = own_.get();
  }
}

void* BoundCall::scratch(std::size_t buffer) const {
  return std::bit_cast<void*>(executable_->scratchIn(workspace_, slots_)[buffer - call_.layouts().size()]);
}

void BoundCall::run() const {
  int launched = onOurAccount(state_, call_,
                              [&] { return executable_->run(call_, slots_, state_.faultCodes, workspace_, queue_); });
  counters().launches.fetch_add(launched, std::memory_order_relaxed);
}

void BoundCall::launch(Executable::Range range) const {
  counters().launches += executable_->launch(call_, slots_, state_.faultCodes, workspace_, queue_, range);
}

} // namespace weft::runtime

#pragma once

#include "runtime/variants.h"

namespace weft::runtime {

/// From the caller's allocator, or else from the device's own pool.
std::shared_ptr<void> obtain(std::int64_t needed, Device device, const RunOptions& options);

/// Compiles and loads it if need be, and leaves its sizes in `slots`.
const Executable& executableFor(const Callable::State& state, const Call& call, Slots& slots, Queue queue);

/// A call with the variant that serves it and a workspace, ready to run. Its arguments must outlive it.
class BoundCall {
public:
  BoundCall(const Callable::State& state, std::span<const Argument> arguments, std::span<const Buffer> results,
            const RunOptions& options);

  const Call& call() const { return call_; }
  const std::vector<Launch>& launches() const { return executable_->launches(); }
  /// Where a scratch buffer starts. They are numbered on from the arguments and the results.
  void* scratch(std::size_t buffer) const;

  void run() const;
  void launch(Executable::Range range) const;

private:
  const Callable::State& state_;
  Call call_;
  Queue queue_;
  Slots slots_;
  const Executable* executable_;
  std::shared_ptr<void> own_;
  void* workspace_;
};

} // namespace weft::runtime

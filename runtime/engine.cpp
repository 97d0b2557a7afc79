#include "runtime/engine.h"

#include "ir/fail.h"
#include "ir/fork_safe_mutex.h"
#include "runtime/overlap.h"

namespace weft {
namespace runtime {
namespace {

struct FaultMessages {
  ForkSafeMutex mutex;
  std::map<std::string, std::uint32_t> codes;
};

FaultMessages& faultMessages() {
  static auto* instance = new FaultMessages;
  return *instance;
}

bool isSet(std::uint32_t& flag) { return std::atomic_ref(flag).load(std::memory_order_relaxed) != 0; }

void raise(std::uint32_t& flag) {
  std::uint32_t raised = std::atomic_ref(flag).exchange(0);
  auto& [mutex, codes] = faultMessages();
  std::scoped_lock lock(mutex);
  for (const auto& [message, code] : codes)
    if (code == raised)
      fail("{}", message);
}

} // namespace

std::uint32_t faultCodeFor(const std::string& message) {
  auto& [mutex, codes] = faultMessages();
  std::scoped_lock lock(mutex);
  return codes.emplace(message, codes.size() + 1).first->second;
}

void Engine::raiseFault(Queue queue) {
  std::uint32_t* flag = faultFlag();
  if (!flag || !isSet(*flag) || isCapturing(queue))
    return;
  // The kernel that left the code may still be running, and would leave it again.
  waitForContext(queue.context);
  raise(*flag);
}

Counters& counters() {
  static Counters instance;
  return instance;
}

Engine& engineFor(Device device) { return device.isCuda() ? cudaEngine(device.ordinal) : cpuEngine(); }

} // namespace runtime

std::string describe(Device device) { return runtime::engineFor(device).describe(); }

Array allocate(DType dtype, std::span<const std::int64_t> shape, Device device, Queue queue) {
  Array array{Buffer::dense(nullptr, dtype, shape, device), {}};
  array.owner = runtime::engineFor(device).allocate(std::max<std::int64_t>(array.bytes(), 1), queue);
  array.data = array.owner.get();
  return array;
}

Array copyTo(const Buffer& source, Device device, Queue queue) {
  runtime::Extent extent = runtime::extentOf(source);
  Array array{source, runtime::engineFor(device).allocate(std::max<std::int64_t>(extent.bytes, 1), queue)};
  array.device = device;
  array.readOnly = false;
  array.data = static_cast<char*>(array.owner.get()) + (static_cast<const char*>(source.data) - extent.begin);
  if (extent.bytes > 0)
    runtime::engineFor(source.device.isCuda() ? source.device : device)
        .copy(array.owner.get(), extent.begin, extent.bytes, queue);
  return array;
}

void synchronize(Device device, Queue queue) {
  runtime::Engine& engine = runtime::engineFor(device);
  engine.waitForStream(queue);
  engine.raiseFault(queue);
}

void synchronize(Device device) {
  runtime::Engine& engine = runtime::engineFor(device);
  engine.waitForContext(nullptr);
  engine.raiseFault({});
  for (std::uint32_t& flag : engine.faultFlags())
    if (runtime::isSet(flag))
      runtime::raise(flag);
}

Stats stats() {
  const runtime::Counters& counts = runtime::counters();
  return {counts.compiles, counts.diskHits, counts.launches, counts.replays};
}

std::string_view version() { return WEFT_VERSION; }

} // namespace weft

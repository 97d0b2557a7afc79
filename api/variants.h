#pragma once

#include <weft/function.h>

#include "codegen/pipeline.h"
#include "runtime/executable.h"

#include <atomic>
#include <mutex>

namespace weft::api {

/// The loaded variants of one program, on all devices. Finding one takes no lock.
class Variants {
public:
  /// The instance that equal programs share. The most recently used stay loaded even when no function holds them.
  static std::shared_ptr<Variants> of(const Program& program);
  explicit Variants(std::string fingerprint) : fingerprint_(std::move(fingerprint)) {}

  /// The variant for a call: from memory, else from disk, else compiled now. Leaves its sizes in `slots`.
  const runtime::Executable& find(const Program& program, const Binder& binder, const runtime::Call& call,
                                  Slots& slots);

private:
  struct Node {
    runtime::Executable executable;
    std::unique_ptr<Node> next = {};
  };
  const runtime::Executable* findLoaded(const runtime::Call& call, Slots& slots) const;

  std::string fingerprint_;
  std::atomic<const Node*> first_ = nullptr;
  std::unique_ptr<Node> owner_;
  std::mutex compiling_;
};

codegen::Request requestFor(const Program& program, const Binder& binder, const runtime::Call& call,
                            const Target& target);

/// Runs the compiler only to look at its work: the dumps that were asked for, and registers where `ptxas` is installed.
codegen::Compiled inspect(const codegen::Request& request);

struct Counters {
  std::atomic<std::int64_t> compiles, diskHits, launches;
};
Counters& counters();

} // namespace weft::api

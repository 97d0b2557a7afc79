#pragma once

#include <weft/callable.h>

#include "ir/fork_safe_mutex.h"
#include "runtime/executable.h"

namespace weft {
namespace runtime {

/// The loaded variants of one program, on all devices. Finding one takes no lock.
class Variants {
public:
  /// Leaves the variant's sizes in `slots`. If none serves the call, `owner` is asked for one, by one thread at a time.
  const Executable& find(const Callable::State& owner, const Call& call, Slots& slots, Queue queue);

private:
  struct Node {
    Executable executable;
    const Node* next;
  };
  const Executable* findLoaded(const Call& call, Slots& slots) const;

  std::atomic<const Node*> first_ = nullptr;
  ForkSafeMutex loading_;
  std::vector<std::unique_ptr<Node>> nodes_;
};

/// The one of these that serves a call, or null.
const Variant* choose(std::span<const Variant> variants, const Binder& binder, const Call& call);

} // namespace runtime

struct Callable::State {
  State(const Signature& signature, std::shared_ptr<runtime::Variants> variants);
  State(const State&) = delete;
  State& operator=(const State&) = delete;
  virtual ~State() = default;

  /// The variant for a call that no loaded one serves. Throws if there can be none.
  virtual Variant supply(const runtime::Call& call) const = 0;
  /// Saves what it takes to repeat a call that has failed, if there is anything to save, and adds its place to the
  /// error.
  virtual Error withReproducer(const Error& error, const runtime::Call& /*call*/) const { return error; }

  Binder binder;
  std::shared_ptr<runtime::Variants> variants;
  std::vector<std::uint32_t> faultCodes;
};

} // namespace weft

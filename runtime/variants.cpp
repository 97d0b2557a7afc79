#include "runtime/variants.h"

#include "ir/fail.h"

#include <algorithm>

namespace weft::runtime {

const Executable* Variants::findLoaded(const Call& call, Slots& slots) const {
  for (const Node* node = first_; node; node = node->next)
    if (node->executable.match(call, slots))
      return &node->executable;
  return nullptr;
}

const Executable& Variants::find(const Callable::State& owner, const Call& call, Slots& slots, Queue queue) {
  if (const Executable* loaded = findLoaded(call, slots))
    return *loaded;
  std::scoped_lock lock(loading_);
  if (const Executable* loaded = findLoaded(call, slots))
    return *loaded;
  auto node = std::make_unique<Node>(Executable(owner.supply(call), owner.binder, call.device(), queue), first_.load());
  if (!node->executable.match(call, slots))
    bug("a variant of {} refuses the call that it was made for", owner.binder.signature().name);
  first_ = nodes_.emplace_back(std::move(node)).get();
  return nodes_.back()->executable;
}

const Variant* choose(std::span<const Variant> variants, const Binder& binder, const Call& call) {
  SymbolValues values = call.example(binder);
  auto found = std::ranges::find_if(
      variants, [&](const Variant& variant) { return call.suits(variant) && allHold(variant.guards, values); });
  return found == variants.end() ? nullptr : &*found;
}

} // namespace weft::runtime

#include "api/jit_state.h"

#include "api/reproducer.h"
#include "runtime/cache.h"
#include "runtime/ptx_compiler.h"

namespace weft::api {

JitState::JitState(const Program& program)
    : JitState(program, sharedBy(cacheKey(program, api::requestFor(program, {})))) {}

JitState::JitState(const Program& program, const std::shared_ptr<Shared>& shared)
    : State(program.signature(), {shared, &shared->loaded}), program(program), shared(*shared) {}

codegen::Request JitState::requestFor(const runtime::Call& call, const Target& target) const {
  codegen::Request request = api::requestFor(program, target);
  request.example = call.example(binder);
  request.layouts.assign_range(call.layouts());
  return request;
}

codegen::Request JitState::pretend(std::span<const Argument> arguments, std::span<const Buffer> results,
                                   const Target& target) const {
  Device device = target.isCuda() ? Device::cuda() : Device::cpu();
  std::vector<Argument> movedArguments(std::from_range, arguments);
  std::vector<Buffer> movedResults(std::from_range, results);
  for (Argument& argument : movedArguments)
    if (auto* buffer = std::get_if<Buffer>(&argument))
      buffer->device = device;
  for (Buffer& result : movedResults)
    result.device = device;
  auto given = results.empty() ? std::nullopt : std::optional<std::span<const Buffer>>(movedResults);
  return requestFor(runtime::Call(binder, movedArguments, given, device), target);
}

Variant JitState::supply(const runtime::Call& call) const {
  codegen::Request request = requestFor(call, targetOf(call.device()));
  std::string key = cacheKey(program, request);
  dumpIfAsked(request, program.signature(), key);
  std::vector<Variant>& known = shared.compiled[key];
  if (const Variant* variant = runtime::choose(known, binder, call))
    return *variant;
  Plan stored = runtime::loadCached(key);
  if (const Variant* variant = runtime::choose(stored.variants, binder, call)) {
    ++runtime::counters().diskHits;
    return known.emplace_back(*variant);
  }
  Variant variant = codegen::compile(request).variant;
  if (request.target.isCuda() && !variant.launches.empty())
    variant.image = runtime::assembleApart(variant, request.target).value_or(variant.image);
  ++runtime::counters().compiles;
  runtime::addToCache(key, variant);
  return known.emplace_back(std::move(variant));
}

Error JitState::withReproducer(const Error& error, const runtime::Call& call) const {
  return api::withReproducer(error, program.signature(), requestFor(call, targetOf(call.device())));
}

} // namespace weft::api

#pragma once

#include "api/compiler.h"
#include "api/recent.h"

namespace weft::api {

/// What is behind a `Function`.
struct JitState final : Callable::State {
  explicit JitState(const Program& program);

  codegen::Request requestFor(const runtime::Call& call, const Target& target) const;
  /// A request for buffers that are taken to be on the target, wherever they really are. With no results, they are
  /// dense and aligned.
  codegen::Request pretend(std::span<const Argument> arguments, std::span<const Buffer> results,
                           const Target& target) const;

  /// From memory, else from disk, else compiled now.
  Variant supply(const runtime::Call& call) const override;
  Error withReproducer(const Error& error, const runtime::Call& call) const override;

  Program program;
  Shared& shared;

private:
  JitState(const Program& program, const std::shared_ptr<Shared>& shared);
};

inline const JitState& jitOf(const Callable::State& state) { return static_cast<const JitState&>(state); }

} // namespace weft::api

#include <weft/jit.h>

#include "ir/fail.h"

#include <deque>
#include <mutex>

namespace weft {

struct Jit::State {
  std::string name;
  Body body;
  std::recursive_mutex mutex;
  std::deque<Function> traces;
  std::vector<Buffer> results;
};

Jit::Jit(std::string name, Body body) : state_(std::make_shared<State>(std::move(name), std::move(body))) {}

Function Jit::specialise(std::span<const Argument> arguments) const {
  constexpr std::size_t maxTraces = 256;
  // A function converts scalars to its parameters' dtypes, but a trace for a float is not the one for an integer.
  auto sameScalarType = [](const Argument& argument, const Parameter& parameter) {
    const auto* scalar = std::get_if<Scalar>(&argument);
    return !scalar || scalar->dtype() == parameter.dtype;
  };
  std::scoped_lock lock(state_->mutex);
  for (const Function& function : state_->traces)
    if (std::ranges::equal(arguments, function.program().signature().arguments, sameScalarType) &&
        function.accepts(arguments, state_->results))
      return function;

  Builder builder(state_->name);
  std::vector<Tensor> inputs;
  for (const Argument& argument : arguments)
    inputs.push_back(builder.input(fmt::format("x{}", inputs.size()), argument));
  Function function(builder.finish(state_->body(inputs)));
  if (state_->traces.size() == maxTraces)
    state_->traces.pop_back();
  return state_->traces.emplace_front(function);
}

} // namespace weft

#pragma once

#include <weft/function.h>
#include <weft/tensor.h>

#pragma GCC visibility push(default)
namespace weft {

/// A C++ function over `Tensor`s, traced for each kind of call that it meets and then run as a `Function`.
/// Cheap to copy; any number of threads may call it at once.
class Jit {
public:
  using Body = std::function<std::vector<Tensor>(const std::vector<Tensor>&)>;
  Jit(std::string name, Body body);

  /// The function that takes these arguments, traced now if no earlier trace does.
  Function specialise(std::span<const Argument> arguments) const;

  /// Each argument is a `Buffer`, an `Array` or a number.
  template <class... Arguments> std::vector<Array> operator()(const Arguments&... values) const {
    std::array<Argument, sizeof...(values)> arguments{Argument(values)...};
    return specialise(arguments)(arguments);
  }

private:
  struct State;
  std::shared_ptr<State> state_;
};

/// Wraps a function that takes `Tensor`s and returns a `Tensor`, a vector of them, or nothing.
template <class Callable> Jit jit(Callable callable, std::string name = "function") {
  auto adapt = [&]<class Result, class... Parameters>(const std::function<Result(Parameters...)>& typed) -> Jit::Body {
    return [typed, name](const std::vector<Tensor>& inputs) -> std::vector<Tensor> {
      if (inputs.size() != sizeof...(Parameters))
        throw Error(Error::Kind::BadInput, name + ": takes " + std::to_string(sizeof...(Parameters)) + " arguments");
      auto call = [&]<std::size_t... I>(std::index_sequence<I...>) { return typed(inputs[I]...); };
      if constexpr (std::is_void_v<Result>)
        return call(std::index_sequence_for<Parameters...>()), std::vector<Tensor>();
      else
        return {call(std::index_sequence_for<Parameters...>())};
    };
  };
  return {name, adapt(std::function(std::move(callable)))};
}

} // namespace weft
#pragma GCC visibility pop

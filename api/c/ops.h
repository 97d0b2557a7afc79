#pragma once

// The ops by name.

#include "api/c/values.h"

namespace weft::c {

Value applyOp(std::string_view name, const Value::List& operands);
/// A line for each.
const std::string& describeOps();

/// The ops, each a C++ function whose parameters have been given names and defaults.
class OpTable {
public:
  /// `declaration` is such as "softmax(x, axis=-1)". A default is none, true, false, a number or a word.
  template <class Callable> void add(std::string_view declaration, Callable callable) {
    addTyped(declaration, std::function(callable));
  }

  Value apply(std::string_view name, const Value::List& operands) const;
  std::string describe() const;

private:
  struct Op {
    std::string declaration;
    /// Each has its name, and holds its default unless it is among the first `required`.
    Value::List parameters;
    std::size_t required;
    std::function<Value(const Value::List&)> body;
  };

  template <class T> static T convert(std::string_view op, const Value& value) {
    try {
      return from(value, Tag<T>());
    } catch (const Error& error) {
      fail("{}: {}: {}", op, value.name, error.what());
    }
  }

  template <class Result, class... Parameters>
  void addTyped(std::string_view declaration, std::function<Result(Parameters...)> function) {
    auto body = [function, op = std::string(declaration.substr(0, declaration.find('(')))](const Value::List& values) {
      return [&]<std::size_t... I>(std::index_sequence<I...>) {
        return toValue(function(convert<std::remove_cvref_t<Parameters>>(op, values[I])...));
      }(std::index_sequence_for<Parameters...>());
    };
    addOp(declaration, sizeof...(Parameters), body);
  }
  void addOp(std::string_view declaration, std::size_t arity, std::function<Value(const Value::List&)> body);

  std::map<std::string, Op, std::less<>> ops_;
};

} // namespace weft::c

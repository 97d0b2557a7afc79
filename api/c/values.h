#pragma once

// The C API's dynamically typed values, and their conversions to and from the types that ops take and give.

#include <weft/weft.h>

#include "ir/fail.h"

namespace weft::c {

struct Value {
  using List = std::vector<Value>;
  using Callback = std::function<Value(const Value& earlier, const Value& later)>;

  std::variant<std::monostate, Tensor, std::string, List, Slice, Callback, CudaFunction> held = {};
  /// The parameter that it is for, if that is not told by its position.
  std::string name = {};

  template <class T> const T* as() const { return std::get_if<T>(&held); }
  bool isNone() const { return held.index() == 0; }
  /// A list's items, or else just this.
  std::span<const Value> items() const { return as<List>() ? std::span(*as<List>()) : std::span(this, 1); }
};

template <class T> struct Tag {};

// Each throws what was expected.
Tensor from(const Value& value, Tag<Tensor>);
inline Operand from(const Value& value, Tag<Operand>) { return from(value, Tag<Tensor>()); }
Size from(const Value& value, Tag<Size>);
std::int64_t from(const Value& value, Tag<std::int64_t>);
int from(const Value& value, Tag<int>);
bool from(const Value& value, Tag<bool>);
std::string_view from(const Value& value, Tag<std::string_view>);
DType from(const Value& value, Tag<DType>);
Boundary from(const Value& value, Tag<Boundary>);
Index from(const Value& value, Tag<Index>);
Combiner from(const Value& value, Tag<Combiner>);
Binary from(const Value& value, Tag<Binary>);
CudaFunction from(const Value& value, Tag<CudaFunction>);
sparse::Pattern from(const Value& value, Tag<sparse::Pattern>);
sparse::Csr from(const Value& value, Tag<sparse::Csr>);
/// The items of a list that has this many.
std::span<const Value> itemsOf(const Value& value, std::size_t count, std::string_view what);

template <class T> std::pair<T, T> from(const Value& value, Tag<std::pair<T, T>>) {
  std::span<const Value> both = itemsOf(value, 2, "a pair");
  return {from(both[0], Tag<T>()), from(both[1], Tag<T>())};
}

template <class T> std::vector<T> from(const Value& value, Tag<std::vector<T>>) {
  std::vector<T> list;
  for (const Value& item : value.isNone() ? std::span<const Value>() : value.items())
    list.push_back(from(item, Tag<T>()));
  return list;
}

template <class T> std::optional<T> from(const Value& value, Tag<std::optional<T>>) {
  return value.isNone() ? std::nullopt : std::optional(from(value, Tag<T>()));
}

inline Value toValue(const Value& value) { return value; }
inline Value toValue(const Tensor& tensor) { return {tensor}; }
inline Value toValue(const sparse::Pattern& pattern) {
  return {Value::List{{pattern.offsets}, {pattern.columns}, {Tensor(pattern.width)}, {Tensor(pattern.tidy)}}};
}
inline Value toValue(const sparse::Csr& matrix) { return {Value::List{toValue(matrix.pattern), {matrix.values}}}; }
template <class T> Value toValue(const std::vector<T>& items) {
  Value::List list;
  for (const T& item : items)
    list.push_back(toValue(item));
  return {list};
}
/// A state of one value is that value.
inline Value stateValue(const State& state) { return state.size() == 1 ? toValue(state[0]) : toValue(state); }

} // namespace weft::c

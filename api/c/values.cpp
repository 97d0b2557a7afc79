#include "api/c/values.h"

#include "api/c/ops.h"

#include <utility>

namespace weft::c {
namespace {

[[noreturn]] void expected(std::string_view what) { fail("expected {}", what); }

template <class T> const T& held(const Value& value, std::string_view what) {
  if (!value.as<T>())
    expected(what);
  return *value.as<T>();
}

} // namespace

Tensor from(const Value& value, Tag<Tensor> /*tag*/) { return held<Tensor>(value, "a tensor or a number"); }
std::string_view from(const Value& value, Tag<std::string_view> /*tag*/) { return held<std::string>(value, "a text"); }
CudaFunction from(const Value& value, Tag<CudaFunction> /*tag*/) {
  return held<CudaFunction>(value, "a CUDA function");
}

Size from(const Value& value, Tag<Size> /*tag*/) {
  std::optional<Size> size = held<Tensor>(value, "a size").asSize();
  if (!size)
    expected("a size");
  return *size;
}

std::int64_t from(const Value& value, Tag<std::int64_t> /*tag*/) {
  std::optional<Size> size = held<Tensor>(value, "an integer").asSize();
  if (!size || !size->isConstant())
    expected("an integer");
  return size->constant();
}

int from(const Value& value, Tag<int> /*tag*/) {
  std::int64_t number = from(value, Tag<std::int64_t>());
  if (!std::in_range<int>(number))
    expected("an integer of 32 bits");
  return static_cast<int>(number);
}

bool from(const Value& value, Tag<bool> /*tag*/) {
  std::optional<Scalar> literal = held<Tensor>(value, "a bool").asLiteral();
  if (!literal || literal->dtype() != DType::Bool)
    expected("a bool");
  return literal->bits() != 0;
}

DType from(const Value& value, Tag<DType> /*tag*/) {
  std::optional<DType> dtype = parseDType(held<std::string>(value, "a dtype"));
  if (!dtype)
    expected("a dtype, such as f32");
  return *dtype;
}

Boundary from(const Value& value, Tag<Boundary> /*tag*/) {
  std::optional<Boundary> boundary = parseBoundary(held<std::string>(value, "a boundary rule"));
  if (!boundary)
    expected(fmt::format("one of {}", fmt::join(boundaryNames, ", ")));
  return *boundary;
}

Index from(const Value& value, Tag<Index> /*tag*/) {
  if (const auto* text = value.as<std::string>(); text && *text == "...")
    return Ellipsis();
  if (const auto* slice = value.as<Slice>())
    return *slice;
  return value.isNone() ? Index(NewAxis()) : Index(held<Tensor>(value, "integers, slices, none or the text ..."));
}

Combiner from(const Value& value, Tag<Combiner> /*tag*/) {
  if (const auto* function = value.as<CudaFunction>())
    return *function;
  if (const auto* op = value.as<std::string>())
    return [op](const State& earlier, const State& later) {
      State both;
      for (std::size_t i = 0; i < earlier.size(); ++i)
        both.push_back(from(applyOp(*op, {{earlier[i]}, {later[i]}}), Tag<Tensor>()));
      return both;
    };
  return [callback = held<Value::Callback>(value, "a combiner, a CUDA function or the name of an op")](
             const State& earlier, const State& later) {
    return from(callback(stateValue(earlier), stateValue(later)), Tag<State>());
  };
}

Binary from(const Value& value, Tag<Binary> /*tag*/) {
  if (value.isNone())
    return nullptr;
  return [combine = from(value, Tag<Combiner>())](const Tensor& earlier, const Tensor& later) {
    return from(stateValue(combine({earlier}, {later})), Tag<Tensor>());
  };
}

std::span<const Value> itemsOf(const Value& value, std::size_t count, std::string_view what) {
  if (value.items().size() != count)
    expected(what);
  return value.items();
}

sparse::Pattern from(const Value& value, Tag<sparse::Pattern> /*tag*/) {
  bool promises = value.items().size() == 4;
  std::span<const Value> parts =
      itemsOf(value, promises ? 4 : 3, "a pattern: a list of offsets, columns and the width");
  return sparse::validated({from(parts[0], Tag<Tensor>()), from(parts[1], Tag<Tensor>()), from(parts[2], Tag<Size>()),
                            promises && from(parts[3], Tag<bool>())});
}

sparse::Csr from(const Value& value, Tag<sparse::Csr> /*tag*/) {
  std::span<const Value> parts = itemsOf(value, 2, "a matrix: a list of a pattern and values");
  return sparse::with_values(from(parts[0], Tag<sparse::Pattern>()), from(parts[1], Tag<Tensor>()));
}

} // namespace weft::c

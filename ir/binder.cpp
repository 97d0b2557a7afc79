#include "ir/binder.h"

#include "ir/fail.h"

#include <algorithm>

namespace weft {
namespace {

std::string describe(const Buffer& buffer) {
  return fmt::format("{}[{}]", buffer.dtype, fmt::join(buffer.shape(), ", "));
}

std::string describe(const Argument& argument) {
  const auto* buffer = std::get_if<Buffer>(&argument);
  return buffer ? describe(*buffer) : fmt::format("the scalar {}", std::get<Scalar>(argument));
}

/// A float may be rounded to its parameter's dtype, but an integer must keep its value.
bool fits(const Scalar& value, DType dtype) {
  if (value.dtype() == dtype || isComplex(dtype) || (isFloat(dtype) && !isComplex(value.dtype())))
    return true;
  Scalar converted = value.cast(dtype);
  return converted.cast(value.dtype()) == value && (converted.real() < 0) == (value.real() < 0);
}

bool fits(const Argument& argument, const Parameter& parameter) {
  if (const auto* buffer = std::get_if<Buffer>(&argument))
    return !parameter.isScalar && buffer->dtype == parameter.dtype && buffer->rank == std::ssize(parameter.shape) &&
           std::ranges::all_of(buffer->shape(), [](std::int64_t size) { return size >= 0; });
  return parameter.isScalar && fits(std::get<Scalar>(argument), parameter.dtype);
}

} // namespace

Binder::Binder(Signature signature)
    : signature_(std::move(signature)), symbols_(signature_.symbols()), formulas_(symbols_) {
  auto addShape = [&](const Parameter& parameter) {
    std::vector<int> slots;
    for (const Size& size : parameter.shape)
      slots.push_back(formulas_.add(size));
    return slots;
  };
  std::map<std::string, Source> sources;
  for (const Parameter& argument : signature_.arguments) {
    if (argument.isSymbol())
      sources[argument.name] = {argumentShapes_.size(), -1};
    for (int axis = 0; axis < std::ssize(argument.shape); ++axis)
      if (auto symbol = argument.shape[axis].asSymbol())
        sources.emplace(*symbol, Source{argumentShapes_.size(), axis});
    argumentShapes_.push_back(addShape(argument));
  }
  for (const std::string& symbol : symbols_)
    sources_.push_back(sources.at(symbol));
  for (const Parameter& result : signature_.results)
    resultShapes_.push_back(addShape(result));
  for (const Condition& requirement : signature_.requirements)
    requirements_.push_back(formulas_.add(requirement.value));
}

std::string Binder::withValues(const std::string& text, const Shape& sizes, const Slots& slots) const {
  std::vector<std::string> values;
  for (std::size_t i = 0; i < symbols_.size(); ++i)
    if (std::ranges::any_of(sizes, [&](const Size& size) { return size.uses(symbols_[i]); }))
      values.push_back(
          fmt::format("{} = {} from {}", symbols_[i], slots[i], signature_.arguments[sources_[i].argument].name));
  return values.empty() ? text : fmt::format("{}, with {}", text, fmt::join(values, ", "));
}

bool Binder::bind(std::span<const Argument> arguments, Slots& slots, std::string* why) const {
  const std::vector<Parameter>& parameters = signature_.arguments;
  auto refuse = [&](auto explain) {
    if (why)
      *why = signature_.name + ": " + explain();
    return false;
  };
  auto mismatch = [&](std::size_t i) {
    return fmt::format("argument {} is {} but must be {}", parameters[i].name, describe(arguments[i]), parameters[i]);
  };
  if (arguments.size() != parameters.size())
    return refuse([&] { return fmt::format("takes {} arguments but got {}", parameters.size(), arguments.size()); });
  for (std::size_t i = 0; i < arguments.size(); ++i)
    if (!fits(arguments[i], parameters[i]))
      return refuse([&] { return mismatch(i); });

  slots.resize(formulas_.slotCount(), boost::container::default_init);
  for (std::size_t i = 0; i < sources_.size(); ++i) {
    const Argument& argument = arguments[sources_[i].argument];
    slots[i] = sources_[i].axis < 0 ? std::get<Scalar>(argument).cast(DType::I64).integer()
                                    : std::get<Buffer>(argument).sizes[sources_[i].axis];
  }
  if (!formulas_.evaluate(slots.data()))
    return refuse([] { return std::string("a size does not fit in 64 bits"); });
  for (std::size_t i = 0; i < arguments.size(); ++i)
    for (std::size_t axis = 0; axis < argumentShapes_[i].size(); ++axis)
      if (std::get<Buffer>(arguments[i]).sizes[axis] != slots[argumentShapes_[i][axis]])
        return refuse([&] { return withValues(mismatch(i), {parameters[i].shape[axis]}, slots); });
  for (std::size_t i = 0; i < requirements_.size(); ++i)
    if (const Condition& requirement = signature_.requirements[i]; !requirement.passes(slots[requirements_[i]]))
      return refuse([&] { return withValues(fmt::format("requires {}", requirement), {requirement.value}, slots); });
  for (std::size_t i = 0; i < resultShapes_.size(); ++i)
    if (std::ranges::any_of(resultShapes_[i], [&](int slot) { return slots[slot] < 0; }))
      return refuse([&] {
        const Parameter& result = signature_.results[i];
        return withValues(fmt::format("result {} is {}, which has a negative size", result.name, result), result.shape,
                          slots);
      });
  return true;
}

Slots Binder::bindOrFail(std::span<const Argument> arguments) const {
  Slots slots;
  if (std::string why; !bind(arguments, slots, &why))
    fail("{}", why);
  return slots;
}

Buffer Binder::result(std::size_t index, const Slots& slots, Device device) const {
  std::array<std::int64_t, maxRank> shape{};
  std::ranges::transform(resultShapes_[index], shape.begin(), [&](int slot) { return slots[slot]; });
  return Buffer::dense(nullptr, signature_.results[index].dtype, std::span(shape).first(resultShapes_[index].size()),
                       device);
}

void Binder::checkResults(std::span<const Buffer> results, const Slots& slots) const {
  if (results.size() != resultShapes_.size())
    fail("{}: gives {} results but got {} buffers for them", signature_.name, resultShapes_.size(), results.size());
  for (std::size_t i = 0; i < results.size(); ++i)
    if (results[i].dtype != signature_.results[i].dtype ||
        !std::ranges::equal(results[i].shape(), resultShapes_[i], {}, {}, [&](int slot) { return slots[slot]; }))
      fail("{}: result {} is {} but its buffer is {}", signature_.name, signature_.results[i].name,
           describe(result(i, slots, {})), describe(results[i]));
}

SymbolValues Binder::values(const Slots& slots) const {
  SymbolValues values;
  for (std::size_t i = 0; i < symbols_.size(); ++i)
    values[symbols_[i]] = slots[i];
  return values;
}

} // namespace weft

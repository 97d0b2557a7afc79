#include "tools/inputs.h"

#include "ir/fail.h"
#include "tools/settings.h"

#include <algorithm>
#include <cstring>
#include <random>

namespace weft::cli {
namespace {

/// Floats are normal; integers are uniform, in `[0, below)` if that is given.
Scalar draw(std::mt19937_64& random, DType dtype, std::optional<std::int64_t> below) {
  std::normal_distribution<double> normal;
  if (isFloat(dtype) || isComplex(dtype))
    return Scalar::fromComplex(dtype, {normal(random), normal(random)});
  if (dtype == DType::Bool)
    return random() % 2 == 1;
  std::int64_t low = below || isUnsigned(dtype) ? 0 : -100;
  std::int64_t high = std::min(below.value_or(100) - 1, Scalar::fromReal(dtype, 1e18).integer());
  return Scalar(std::uniform_int_distribution(low, std::max(low, high))(random)).cast(dtype);
}

void fillRandomly(const Buffer& buffer, std::mt19937_64& random, std::optional<std::int64_t> below) {
  // Drawing is slow, so a large tensor repeats after a prime number of elements.
  constexpr std::int64_t period = 1'000'003;
  auto* bytes = static_cast<char*>(buffer.data);
  std::int64_t width = bytesOf(buffer.dtype), count = buffer.count();
  for (std::int64_t i = 0; i < std::min(count, period); ++i)
    draw(random, buffer.dtype, below).store(bytes + i * width);
  for (std::int64_t i = period; i < count; i += period)
    std::memcpy(bytes + i * width, bytes, std::min(period, count - i) * width);
}

bool isMatrixFile(const std::string& file) {
  return std::ranges::equal(std::filesystem::path(file).extension().string(), std::string_view(".mtx"), {},
                            [](unsigned char c) { return std::tolower(c); });
}

/// The arguments that a matrix fills: its offsets, then its columns, then its values if the program takes them.
std::span<const Parameter> matrixAt(std::span<const Parameter> parameters, std::size_t position,
                                    const std::string& file) {
  std::span<const Parameter> rest = parameters.subspan(position);
  if (rest.size() < 2 || !rest[0].isOffsets || !rest[1].below || rest[1].isOffsets)
    fail("{} cannot fill {}: a matrix needs arguments like `%offsets: i32[m + 1] offsets nnz, %columns: i32[nnz] below "
         "n`",
         file, rest[0].name);
  return rest.first(rest.size() > 2 && rest[2].shape == rest[1].shape && !rest[2].below ? 3 : 2);
}

void fillOffsets(const Buffer& buffer, std::mt19937_64& random, std::int64_t last) {
  std::vector<std::int64_t> offsets(buffer.count());
  std::ranges::generate(offsets, [&] { return draw(random, DType::I64, last + 1).integer(); });
  std::ranges::sort(offsets);
  for (std::int64_t i = 0; i < buffer.count(); ++i)
    Scalar(i == 0 ? 0 : i + 1 == buffer.count() ? last : offsets[i]).cast(buffer.dtype).store(buffer.address(i));
}

} // namespace

void Inputs::keep(std::size_t position, const Placed& placed) {
  arguments_[position] = (memory_[position] = placed).tensor;
}

void Inputs::place(std::size_t position, const Placement& placement) {
  auto& old = std::get<Buffer>(arguments_[position]);
  if (!old.data) {
    old = placement.describe(old);
    return;
  }
  Placed placed = placement.allocate(old);
  for (std::int64_t i = 0, count = old.count(); i < count; ++i)
    std::memcpy(placed.tensor.address(i), old.address(i), bytesOf(old.dtype));
  keep(position, placed);
}

Inputs::Inputs(const Callable& function, const Options& options, bool withData)
    : placements_(placementsOf(function.signature(), options)) {
  const Signature& signature = function.signature();
  const std::vector<Parameter>& parameters = signature.arguments;
  std::vector<std::string> tensorNames, scalarNames, symbols = signature.symbols();
  std::vector<std::size_t> tensors;
  for (std::size_t i = 0; i < parameters.size(); ++i) {
    (parameters[i].isScalar ? scalarNames : tensorNames).push_back(parameters[i].name);
    if (!parameters[i].isScalar)
      tensors.push_back(i);
  }
  arguments_.resize(parameters.size(), Scalar());
  auto hasFile = [&](std::size_t i) { return std::holds_alternative<Buffer>(arguments_[i]); };

  // A size comes from the first of: the command line, a file, the program's example, the default.
  Size::Substitution sizes;
  std::map<std::string, std::string> scalars = parseSettings(options.scalars, scalarNames, "--scalar");
  for (const auto& [name, text] : parseSettings(options.sizes, symbols, "--size")) {
    std::optional<std::int64_t> value = parseNumber<std::int64_t>(text);
    if (!value)
      fail("--size {}: '{}' is not an integer", name, text);
    sizes[name] = *value;
  }
  auto filled = [&](std::size_t index, const std::string& file) {
    return isMatrixFile(file) ? matrixAt(parameters, tensors[index], file).size() : 1;
  };
  // Returns whether a size, a symbol plus a constant, can have this value, and settles it so.
  auto settle = [&](const Size& size, std::int64_t value) {
    auto symbol = size.withoutConstant().asSymbol();
    return !symbol || sizes.emplace(*symbol, value - size.constant()).first->second == value - size.constant();
  };
  auto files = matchFiles(options.inputs, tensorNames, "--input", filled);
  files.merge(matchFiles(options.savedInputs, tensorNames, "--input", filled));
  for (const auto& [index, file] : files) {
    std::size_t position = tensors[index];
    if (hasFile(position) && isMatrixFile(file))
      continue;
    std::vector<Array> arrays;
    if (isMatrixFile(file)) {
      std::span<const Parameter> parts = matrixAt(parameters, position, file);
      SparseArrays matrix = readMatrixMarket(
          file, {parts[0].dtype, parts[1].dtype, parts.size() > 2 ? std::optional(parts[2].dtype) : std::nullopt});
      if (!settle(*parts[1].below, matrix.width))
        fail("{} has {} columns, but argument {} is below {}", file, matrix.width, parts[1].name,
             parts[1].below->substitute(sizes));
      arrays = {matrix.offsets, matrix.columns, matrix.values};
      arrays.resize(parts.size());
    } else {
      arrays = {readNpy(file, parameters[position].dtype)};
    }
    for (const Array& array : arrays) {
      const Parameter& parameter = parameters[position];
      if (array.dtype != parameter.dtype || array.rank != std::ssize(parameter.shape))
        fail("{} holds {}[{}] but argument {} is {}", file, array.dtype, fmt::join(array.shape(), ", "), parameter.name,
             parameter);
      for (int axis = 0; axis < array.rank; ++axis)
        if (Size symbol = parameter.shape[axis].withoutConstant(); !settle(parameter.shape[axis], array.sizes[axis]))
          fail("{} holds {}[{}] but argument {} is {} with {} = {}", file, array.dtype, fmt::join(array.shape(), ", "),
               parameter.name, parameter, symbol, symbol.substitute(sizes));
      keep(position++, {array, array});
    }
  }
  for (const Parameter& parameter : parameters)
    if (parameter.isSymbol() && (scalars.contains(parameter.name) || parameter.example))
      sizes.emplace(parameter.name,
                    (scalars.contains(parameter.name) ? parseScalar(parameter.name, scalars[parameter.name], DType::I64)
                                                      : *parameter.example)
                        .cast(DType::I64)
                        .integer());
  sizes.insert(signature.exampleSizes.begin(), signature.exampleSizes.end());
  for (const std::string& symbol : symbols)
    sizes.emplace(symbol, std::ranges::contains(scalarNames, symbol) ? 1 : Signature::defaultSize);

  std::mt19937_64 random(options.seed);
  auto valueOf = [&](const Size& size) { return size.substitute(sizes).constant(); };
  for (std::size_t i = 0; i < parameters.size(); ++i) {
    const Parameter& parameter = parameters[i];
    std::optional<std::int64_t> below = parameter.below ? std::optional(valueOf(*parameter.below)) : std::nullopt;
    if (scalars.contains(parameter.name)) {
      arguments_[i] = parseScalar(parameter.name, scalars[parameter.name], parameter.dtype);
    } else if (parameter.isScalar) {
      arguments_[i] = parameter.isSymbol() ? sizes[parameter.name].constant()
                                           : parameter.example.value_or(draw(random, parameter.dtype, below));
    } else if (!hasFile(i)) {
      std::vector<std::int64_t> shape;
      std::ranges::transform(parameter.shape, std::back_inserter(shape), valueOf);
      Array array =
          withData ? allocate(parameter.dtype, shape) : Array{Buffer::dense(nullptr, parameter.dtype, shape), {}};
      keep(i, {array, array});
      if (withData && parameter.isOffsets)
        fillOffsets(array, random, *below);
      else if (withData)
        fillRandomly(array, random, below);
    } else if (!withData) {
      std::get<Buffer>(arguments_[i]).data = nullptr;
    }
    if (placements_.contains(i))
      place(i, placements_.at(i));
  }
  function.describeResults(arguments_);
}

Inputs Inputs::copiedTo(Device device) const {
  Inputs copy = *this;
  for (const auto& [position, placed] : memory_)
    if (position < arguments_.size())
      copy.keep(position, placed.copiedTo(device));
  return copy;
}

std::vector<Buffer> Inputs::makeResults(const Callable& function, Device device) {
  std::vector<Buffer> results = function.describeResults(arguments_, device);
  for (std::size_t position = arguments_.size(); Buffer& result : results) {
    Placed& placed = memory_[position];
    if (auto found = placements_.find(position++); found != placements_.end())
      placed = found->second.allocate(result);
    else
      placed.tensor = placed.memory = allocate(result.dtype, result.shape(), device);
    result = placed.tensor;
  }
  return results;
}

} // namespace weft::cli

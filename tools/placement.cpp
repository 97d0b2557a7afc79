#include "tools/placement.h"

#include "ir/fail.h"
#include "tools/settings.h"

#include <bit>

namespace weft::cli {

Placed Placed::copiedTo(Device device) const {
  Placed copy{tensor, copyTo(memory, device)};
  copy.tensor.device = device;
  copy.tensor.data =
      static_cast<char*>(copy.memory.data) + (static_cast<char*>(tensor.data) - static_cast<char*>(memory.data));
  return copy;
}

Placement::Placement(const Parameter& parameter, std::string_view text) {
  auto number = [&](std::string_view digits) {
    std::optional<std::int64_t> value = parseNumber<std::int64_t>(digits);
    if (!value)
      fail("--layout {}={}: expected strides and perhaps an offset, as in 1,64+3", parameter.name, text);
    return *value;
  };
  std::size_t plus = text.find('+');
  offset_ = plus == text.npos ? 0 : number(text.substr(plus + 1));
  if (offset_ < 0)
    fail("--layout {}={}: an offset cannot be negative", parameter.name, text);
  std::istringstream list{std::string(text.substr(0, plus))};
  for (std::string stride; std::getline(list, stride, ',');)
    strides_.push_back(number(stride));
  if (strides_.size() != parameter.shape.size())
    fail("--layout {}={} has {} stride(s), but the tensor is {}", parameter.name, text, strides_.size(), parameter);
}

Buffer Placement::describe(Buffer tensor) const {
  std::ranges::copy(strides_, tensor.strides.begin());
  tensor.data = std::bit_cast<void*>(static_cast<std::uintptr_t>(offset_) * bytesOf(tensor.dtype));
  return tensor;
}

Placed Placement::allocate(const Buffer& tensor) const {
  constexpr double mostElements = 0x1p48;
  constexpr std::int64_t alignedElements = 256;
  // The elements that lie below the first one, and above it.
  std::array<double, 2> reach{0, static_cast<double>(offset_)};
  for (int axis = 0; axis < tensor.rank && tensor.count() > 0; ++axis)
    reach[strides_[axis] < 0 ? 0 : 1] +=
        std::abs(static_cast<double>(strides_[axis]) * static_cast<double>(tensor.sizes[axis] - 1));
  if (reach[0] + reach[1] > mostElements)
    fail("--layout: strides of [{}] spread a tensor too far to address", fmt::join(strides_, ", "));
  std::int64_t first = (static_cast<std::int64_t>(reach[0]) + alignedElements - 1) / alignedElements * alignedElements,
               count = first + static_cast<std::int64_t>(reach[1]) + 1;
  Placed placed{describe(tensor), weft::allocate(tensor.dtype, {&count, 1}, tensor.device)};
  placed.tensor.data = placed.memory.address(first + offset_);
  return placed;
}

std::map<std::size_t, Placement> placementsOf(const Signature& signature, const Options& options) {
  std::vector<Parameter> buffers = signature.buffers();
  std::map<std::string, std::size_t> positions;
  for (std::size_t i = 0; i < signature.results.size(); ++i)
    positions[std::to_string(i)] = signature.arguments.size() + i;
  for (std::size_t i = 0; i < buffers.size(); ++i)
    if (!buffers[i].isScalar)
      positions.emplace(buffers[i].name, i);
  std::vector<std::string> names;
  std::ranges::transform(positions, std::back_inserter(names), [](const auto& entry) { return entry.first; });
  std::map<std::size_t, Placement> placements;
  for (const auto& [name, text] : parseSettings(options.layouts, names, "--layout"))
    placements.emplace(positions[name], Placement(buffers[positions[name]], text));
  return placements;
}

} // namespace weft::cli

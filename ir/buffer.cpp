#include <weft/buffer.h>

#include "ir/fail.h"

#include <charconv>
#include <cstdlib>
#include <numeric>

namespace weft {

Device Device::parse(std::string_view text) {
  if (text == "cpu" || text == "cuda")
    return text == "cpu" ? cpu() : cuda();
  int ordinal = -1;
  if (!text.starts_with("cuda:") || std::from_chars(text.begin() + 5, text.end(), ordinal).ptr != text.end() ||
      ordinal < 0)
    fail("unknown device '{}'; use cpu, cuda or cuda:N", text);
  return cuda(ordinal);
}

std::string toString(Device device) { return device.isCuda() ? fmt::format("cuda:{}", device.ordinal) : "cpu"; }

Buffer Buffer::dense(void* data, DType dtype, std::span<const std::int64_t> shape, Device device) {
  if (shape.size() > maxRank)
    fail("an array has {} axes; the limit is {}", shape.size(), maxRank);
  Buffer buffer{.data = data, .dtype = dtype, .device = device, .rank = static_cast<int>(shape.size())};
  std::int64_t stride = 1, bytes = bytesOf(dtype);
  for (int axis = buffer.rank; axis-- > 0;) {
    if (shape[axis] < 0)
      fail("the shape [{}] has a negative size", fmt::join(shape, ", "));
    if (__builtin_mul_overflow(bytes, std::max<std::int64_t>(shape[axis], 1), &bytes))
      fail("an array of shape [{}] is too large to address", fmt::join(shape, ", "));
    buffer.sizes[axis] = shape[axis];
    buffer.strides[axis] = stride;
    stride *= std::max<std::int64_t>(shape[axis], 1);
  }
  return buffer;
}

Array Array::zeros(DType dtype, std::span<const std::int64_t> shape) {
  Array array{dense(nullptr, dtype, shape), {}};
  // These pages cost nothing until they are touched.
  array.data = std::calloc(std::max<std::int64_t>(array.bytes(), 1), 1);
  if (!array.data)
    failDevice("cpu: out of memory for {} bytes", array.bytes());
  array.owner = {array.data, std::free};
  return array;
}

std::int64_t Buffer::count() const {
  return std::accumulate(sizes.begin(), sizes.begin() + rank, std::int64_t{1}, std::multiplies());
}

bool Buffer::isDense() const {
  std::int64_t expected = 1;
  for (int axis = rank; axis-- > 0; expected *= sizes[axis])
    if (sizes[axis] != 1 && strides[axis] != expected)
      return count() == 0;
  return true;
}

void* Buffer::address(std::int64_t index) const {
  std::int64_t offset = 0;
  for (int axis = rank; axis-- > 0; index /= sizes[axis])
    offset += index % sizes[axis] * strides[axis];
  return static_cast<char*>(data) + offset * bytesOf(dtype);
}

} // namespace weft

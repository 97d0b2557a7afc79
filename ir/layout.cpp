#include "ir/layout.h"

#include "ir/fail.h"

namespace weft {

Layout Layout::dense(std::size_t rank, bool aligned) {
  Layout layout{.aligned = aligned};
  for (std::size_t axis = 0; axis < rank; ++axis)
    layout.strides[axis] = static_cast<std::int8_t>(axis + 1 == rank ? One : static_cast<int>(axis) + 1);
  return layout;
}

Layout Layout::general(std::size_t rank) {
  Layout layout;
  std::fill_n(layout.strides.begin(), rank, Free);
  return layout;
}

Layout Layout::of(const Buffer& buffer) {
  bool aligned = buffer.device.isCuda() && reinterpret_cast<std::uintptr_t>(buffer.data) % vectorBytes == 0;
  Layout layout = dense(buffer.rank, aligned);
  if (buffer.isDense())
    return layout;
  std::int64_t rowMajor = 1;
  for (int axis = buffer.rank; axis-- > 0;) {
    // The stride of an axis of one element is never used, so it is taken to be the commonest one.
    std::int64_t stride = buffer.sizes[axis] == 1 ? rowMajor : buffer.strides[axis];
    std::int8_t& code = layout.strides[axis];
    if (stride == 0)
      code = Zero;
    else if (stride != rowMajor && std::abs(stride) == 1)
      code = stride > 0 ? One : MinusOne;
    else if (stride != rowMajor) {
      code = Free;
      for (int other = 0; other < buffer.rank; ++other)
        if (buffer.sizes[other] > 1 && stride == buffer.strides[other] * buffer.sizes[other])
          code = static_cast<std::int8_t>(other);
    }
    rowMajor = stride * buffer.sizes[axis];
  }
  return layout;
}

std::string Layout::strideSymbol(std::size_t buffer, std::size_t axis) {
  return fmt::format("stride{}.{}", buffer, axis);
}

Shape Layout::symbolicStrides(const Shape& shape, std::size_t buffer) const {
  Shape result;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    Size stride = 1;
    std::size_t inner = axis;
    while (strides[inner] >= 0) {
      inner = static_cast<std::uint8_t>(strides[inner]);
      stride = stride * shape[inner];
    }
    switch (strides[inner]) {
    case Free: result.push_back(stride * Size::symbol(strideSymbol(buffer, inner))); break;
    case Zero: result.emplace_back(0); break;
    default: result.push_back(strides[inner] == One ? stride : -stride);
    }
  }
  return result;
}

} // namespace weft

#pragma once

#include <weft/buffer.h>

namespace weft {

/// The pattern of a buffer's strides and alignment, on which kernels are specialised. It holds no sizes.
struct Layout {
  /// An entry `k >= 0` says that the axis steps over the whole of axis k: its stride is `stride[k] * size[k]`.
  enum Stride : std::int8_t { Free = -1, Zero = -2, One = -3, MinusOne = -4 };
  static constexpr int vectorBytes = 16;

  std::array<std::int8_t, maxRank> strides{};
  /// The data starts on a `vectorBytes` boundary. Always false on the CPU, where it makes no difference.
  bool aligned = false;

  static Layout of(const Buffer& buffer);
  static Layout dense(std::size_t rank, bool aligned);
  /// The one that assumes nothing.
  static Layout general(std::size_t rank);

  /// The strides of buffer number `buffer`, in terms of its shape and of `strideSymbol`s.
  Shape symbolicStrides(const Shape& shape, std::size_t buffer) const;
  static std::string strideSymbol(std::size_t buffer, std::size_t axis);
  static bool isStrideSymbol(const std::string& name) { return name.starts_with("stride") && name.contains('.'); }

  friend bool operator==(const Layout&, const Layout&) = default;
};

} // namespace weft

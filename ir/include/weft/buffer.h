#pragma once

#include <weft/scalar.h>
#include <weft/size.h>

#include <array>
#include <span>
#include <variant>

#pragma GCC visibility push(default)
namespace weft {

struct Device {
  enum class Kind : std::uint8_t { Cpu, Cuda };
  Kind kind = Kind::Cpu;
  int ordinal = 0;

  static Device cpu() { return {}; }
  static Device cuda(int ordinal = 0) { return {Kind::Cuda, ordinal}; }
  /// Reads `cpu`, `cuda` or `cuda:N`.
  static Device parse(std::string_view text);
  bool isCuda() const { return kind == Kind::Cuda; }
  friend bool operator==(const Device&, const Device&) = default;
};
std::string toString(Device device);

/// Describes a strided array in memory that someone else owns.
struct Buffer {
  /// The element at position zero. With negative strides, other elements lie below it.
  void* data = nullptr;
  DType dtype = DType::F32;
  Device device;
  bool readOnly = false;
  int rank = 0;
  std::array<std::int64_t, maxRank> sizes{};
  std::array<std::int64_t, maxRank> strides{}; ///< In elements.

  /// A row-major buffer. Throws if the rank is above `maxRank`, a size is negative or the bytes overflow.
  static Buffer dense(void* data, DType dtype, std::span<const std::int64_t> shape, Device device = {});

  std::span<const std::int64_t> shape() const { return {sizes.data(), static_cast<std::size_t>(rank)}; }
  std::int64_t count() const;
  std::int64_t bytes() const { return count() * bytesOf(dtype); }
  bool isDense() const;
  /// The address of the element that comes `index`th in row-major order.
  void* address(std::int64_t index) const;
  /// That element's value. For host memory only.
  Scalar at(std::int64_t index) const { return Scalar::load(dtype, address(index)); }
};

/// A buffer that keeps its memory alive. Copies share the memory.
struct Array : Buffer {
  /// A dense one in host memory.
  static Array zeros(DType dtype, std::span<const std::int64_t> shape);

  std::shared_ptr<void> owner;
};

/// One argument of a call. A scalar is converted to the parameter's dtype.
using Argument = std::variant<Buffer, Scalar>;

} // namespace weft
#pragma GCC visibility pop

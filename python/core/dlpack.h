#pragma once

// The DLPack 1.3 binary interface, and its conversions to and from Weft's buffers.

#include <weft/buffer.h>

#include <nanobind/nanobind.h>

namespace weft::python::dlpack {

inline constexpr std::int32_t cpu = 1, cuda = 2;

struct Tensor {
  void* data;
  std::int32_t deviceType, deviceOrdinal;
  std::int32_t rank;
  std::uint8_t code, bits;
  std::uint16_t lanes;
  std::int64_t *shape, *strides;
  std::uint64_t byteOffset;
};

/// The table through which a framework hands over tensors and its stream with no Python object in between.
struct ExchangeApi {
  std::uint32_t major, minor;
  const ExchangeApi* older;
  void *allocate, *importOwned, *exportOwned;
  int (*borrow)(void* object, Tensor* out);
  int (*currentStream)(std::int32_t deviceType, std::int32_t ordinal, void** stream);
};

/// The table of a type, if it has one that Weft can use.
const ExchangeApi* exchangeApiOf(nanobind::handle type);

Buffer toBuffer(const Tensor& tensor);
/// Reads a capsule without consuming it, so the memory lives as long as the capsule does.
Buffer fromCapsule(nanobind::handle capsule);
nanobind::object toCapsule(const Array& array, bool versioned);

} // namespace weft::python::dlpack

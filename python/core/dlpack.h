#pragma once

// What DLPack 1.3 adds for Python: capsules, and the exchange table.

#include "ir/dlpack.h"

#include <nanobind/nanobind.h>

namespace weft::python::dlpack {

using Tensor = weft_tensor;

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

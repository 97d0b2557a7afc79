#pragma once

#include <weft/buffer.h>

namespace weft::runtime {

/// The bytes from a buffer's lowest element to the end of its highest.
struct Extent {
  const char* begin;
  std::int64_t bytes;
};
Extent extentOf(const Buffer& buffer);

// Both tests may answer yes for an unusual layout whose elements are in fact apart, but never wrongly answer no.
bool mayOverlapItself(const Buffer& buffer);
bool mayOverlap(const Buffer& a, const Buffer& b);

} // namespace weft::runtime

#include "runtime/overlap.h"

#include "ir/formulas.h"

#include <algorithm>

namespace weft::runtime {
namespace {

/// The axis with the longest step, or -1 if there is at most one element.
int outermostAxis(const Buffer& buffer) {
  int outermost = -1;
  for (int axis = 0; axis < buffer.rank; ++axis)
    if (buffer.sizes[axis] > 1 &&
        (outermost < 0 || std::abs(buffer.strides[axis]) > std::abs(buffer.strides[outermost])))
      outermost = axis;
  return outermost;
}

std::int64_t pitchOf(const Buffer& buffer, int axis) {
  return axis < 0 ? 0 : std::abs(buffer.strides[axis]) * bytesOf(buffer.dtype);
}

/// The bytes that one slice across the axis spans.
std::int64_t sliceBytes(Buffer buffer, int axis) {
  if (axis >= 0)
    buffer.sizes[axis] = 1;
  return extentOf(buffer).bytes;
}

} // namespace

Extent extentOf(const Buffer& buffer) {
  const char* data = static_cast<const char*>(buffer.data);
  std::int64_t below = 0, above = 0;
  for (int axis = 0; axis < buffer.rank; ++axis) {
    if (buffer.sizes[axis] == 0)
      return {data, 0};
    (buffer.strides[axis] < 0 ? below : above) += (buffer.sizes[axis] - 1) * std::abs(buffer.strides[axis]);
  }
  return {data - below * bytesOf(buffer.dtype), (below + above + 1) * bytesOf(buffer.dtype)};
}

bool mayOverlapItself(const Buffer& buffer) {
  if (buffer.isDense())
    return false;
  Buffer slice = buffer;
  for (int axis = outermostAxis(slice); axis >= 0; axis = outermostAxis(slice)) {
    slice.sizes[axis] = 1;
    if (extentOf(slice).bytes > pitchOf(slice, axis))
      return true;
  }
  return false;
}

bool mayOverlap(const Buffer& a, const Buffer& b) {
  Extent x = extentOf(a), y = extentOf(b);
  if (x.bytes == 0 || y.bytes == 0 || x.begin >= y.begin + y.bytes || y.begin >= x.begin + x.bytes)
    return false;
  // Different columns of one matrix interleave: each keeps to its own part of a common pitch.
  int axisA = outermostAxis(a), axisB = outermostAxis(b);
  std::int64_t pitch = pitchOf(a, axisA);
  if (pitch == 0 || pitch != pitchOf(b, axisB))
    return true;
  std::int64_t shift = floorRemainder(y.begin - x.begin, pitch);
  return shift < sliceBytes(a, axisA) || shift + sliceBytes(b, axisB) > pitch;
}

} // namespace weft::runtime

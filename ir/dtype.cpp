#include <weft/dtype.h>

#include <algorithm>

namespace weft {

std::optional<DType> promote(DType a, DType b) {
  if (a == b)
    return a;
  auto isFloat8 = [](DType dtype) { return isFloat(dtype) && bytesOf(dtype) == 1; };
  if (isFloat8(a) || isFloat8(b))
    return std::nullopt;
  if (b < a)
    std::swap(a, b);
  if (isSigned(a) && isUnsigned(b))
    return findDType(Category::Signed, std::max(bytesOf(a), 2 * bytesOf(b)));
  if (a == DType::F16 && b == DType::BF16)
    return DType::F32;
  if (a == DType::F64 && b == DType::C64)
    return DType::C128;
  return b;
}

} // namespace weft

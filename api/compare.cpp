#include <weft/compare.h>

#include "ir/fail.h"

#include <algorithm>
#include <cmath>

namespace weft {
namespace {

/// The distance between two values; infinite if no tolerance can make them agree.
double distance(const Scalar& actual, const Scalar& expected) {
  if (actual == expected)
    return 0;
  // Doubles cannot tell neighbouring 64-bit integers apart.
  if (isInteger(actual.dtype()) && isInteger(expected.dtype()))
    return std::max(std::abs(actual.real() - expected.real()), actual.integer() == expected.integer() ? 0.0 : 1.0);
  auto along = [&](double a, double b) {
    bool wrongZero =
        a == 0 && b == 0 && std::signbit(a) != std::signbit(b) && isFloat(actual.dtype()) && isFloat(expected.dtype());
    if (std::isnan(a) != std::isnan(b) || wrongZero)
      return HUGE_VAL;
    return std::isnan(a) || a == b ? 0 : std::abs(a - b);
  };
  return std::hypot(along(actual.complex().real(), expected.complex().real()),
                    along(actual.complex().imag(), expected.complex().imag()));
}

} // namespace

Tolerance Tolerance::of(DType dtype) {
  switch (realType(dtype)) {
  case DType::F8E5M2: return {0.25, 2e-5};
  case DType::F8E4M3: return {0.125, 2e-3};
  case DType::BF16: return {1.6e-2, 1.6e-2};
  case DType::F16: return {2e-3, 2e-3};
  case DType::F32: return {1e-5, 1e-5};
  case DType::F64: return {1e-12, 1e-12};
  default: return {};
  }
}

Comparison compare(const Buffer& actual, const Buffer& expected, Tolerance tolerance) {
  if (actual.device.isCuda() || expected.device.isCuda())
    fail("compare needs host buffers; copy them to the CPU first");
  Comparison result;
  if (!std::ranges::equal(actual.shape(), expected.shape())) {
    result.message = fmt::format("the shape is [{}] but [{}] is expected", fmt::join(actual.shape(), ", "),
                                 fmt::join(expected.shape(), ", "));
    return result;
  }
  std::int64_t first = -1, count = actual.count();
  for (std::int64_t i = 0; i < count; ++i) {
    Scalar wanted = expected.at(i);
    double error = distance(actual.at(i), wanted);
    result.largestError = std::max(result.largestError, error);
    bool agrees = error == 0 || (std::isfinite(error) &&
                                 !(error > tolerance.absolute + tolerance.relative * std::abs(wanted.complex())));
    if (!agrees && result.mismatches++ == 0)
      first = i;
  }
  if (first >= 0) {
    std::vector<std::int64_t> position(actual.rank);
    for (std::int64_t rest = first, axis = actual.rank; axis-- > 0; rest /= actual.sizes[axis])
      position[axis] = rest % actual.sizes[axis];
    result.message =
        fmt::format("{} of {} elements differ; at [{}] the value is {} but {} is expected", result.mismatches, count,
                    fmt::join(position, ", "), actual.at(first), expected.at(first));
  }
  return result;
}

} // namespace weft

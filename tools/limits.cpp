#include "tools/limits.h"

namespace weft::cli {
namespace {

Function functionOfSquare(const std::string& name, DType dtype, const std::function<Tensor(const Tensor&)>& work) {
  Builder builder(name);
  Size side = Size::symbol("n");
  return Function(builder.finish({work(builder.input("x", dtype, {side, side}))}));
}

} // namespace

double Limits::rate(const std::string& name, DType dtype, const Work& work, std::int64_t longest, int power) {
  constexpr double slowCall = 0.02;
  Function function = functionOfSquare(name, dtype, work);
  for (std::int64_t side = 128;; side *= 2) {
    std::array shape{side, side};
    // Pages that were never written would all be read from one.
    Array source = copyTo(Array::zeros(dtype, shape), device_), result = allocate(dtype, shape, device_);
    Repeatable call{function, {source}, {result}, device_};
    call.seconds(1);
    if (side >= longest || call.seconds(1) > slowCall)
      return std::pow(static_cast<double>(side), power) / measure(call, slowCall, progress_).seconds.front();
  }
}

double Limits::bytesPerSecond() {
  // 256 MiB each way, which no cache holds.
  if (!bytes_)
    bytes_ = 2 * 4 * rate("a plain copy", DType::F32, [](const Tensor& x) { return -x; }, 8192, 2);
  return *bytes_;
}

double Limits::operationsPerSecond(DType dtype) {
  if (!operations_.contains(dtype))
    operations_[dtype] =
        2 * rate("a plain product", dtype, [&](const Tensor& x) { return astype(matmul(x, x), dtype); }, 4096, 3);
  return operations_[dtype];
}

} // namespace weft::cli

// y += alpha * x, in place, on the GPU if there is one.

#include <weft/weft.h>

#include <iostream>

int main() try {
  weft::Device device = weft::defaultDevice();
  std::array<float, 4> numbers{1, 2, 3, 4};
  weft::Buffer host = weft::Buffer::dense(numbers.data(), weft::DType::F32, std::array<std::int64_t, 1>{4});
  weft::Array x = weft::copyTo(host, device), y = weft::copyTo(host, device);

  auto saxpy = weft::jit(
      [](const weft::Tensor& alpha, const weft::Tensor& a, const weft::Tensor& b) { weft::assign(b, b + alpha * a); });
  saxpy(10.0, x, y);

  weft::Array result = weft::copyTo(y, weft::Device::cpu());
  for (std::int64_t i = 0; i < result.count(); ++i)
    std::cout << result.at(i).real() << ' ';
  std::cout << '\n';
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}

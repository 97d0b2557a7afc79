#include "tests/cpp/support.h"

#include <cstring>
#include <random>

namespace weft::test {

Device device() {
  const char* name = std::getenv("WEFT_TEST_DEVICE");
  return Device::parse(name ? name : "cpu");
}

Array random(DType dtype, const std::vector<std::int64_t>& shape, unsigned seed) {
  std::mt19937 generator(seed);
  std::normal_distribution<double> normal(0, isInteger(dtype) ? 20 : 1);
  Array array = allocate(dtype, shape);
  for (std::int64_t i = 0; i < array.count(); ++i)
    Scalar::fromComplex(dtype, {dtype == DType::Bool ? generator() % 2 : normal(generator), 0}).store(array.address(i));
  for (std::int64_t i = 0; i < array.count() && isComplex(dtype); ++i)
    Scalar::fromComplex(dtype, {normal(generator), normal(generator)}).store(array.address(i));
  return array;
}

Array place(const Buffer& host, int lead) {
  if (lead == 0 || !host.isDense())
    return copyTo(host, device());
  std::int64_t skipped = lead * bytesOf(host.dtype), total = skipped + host.bytes();
  Array bytes = allocate(DType::U8, {&total, 1});
  std::memcpy(static_cast<char*>(bytes.data) + skipped, host.data, host.bytes());
  Array moved = copyTo(bytes, device());
  return {Buffer::dense(static_cast<char*>(moved.data) + skipped, host.dtype, host.shape(), device()), moved.owner};
}

std::vector<double> values(const Buffer& buffer) {
  Array host = copyTo(buffer, Device::cpu());
  std::vector<double> list(host.count());
  for (std::int64_t i = 0; i < host.count(); ++i)
    list[i] = host.at(i).real();
  return list;
}

std::shared_ptr<void> makeStream() {
  if (!device().isCuda() || std::getenv("WEFT_CUDA_DRIVER"))
    return nullptr;
  void* stream = nullptr;
  constexpr unsigned nonBlocking = 1;
  callDriver("cuStreamCreate", &stream, nonBlocking);
  return {stream, [](void* own) { callDriver("cuStreamDestroy_v2", own); }};
}

double novelty() { return 1 + std::ldexp(std::random_device()(), -40); }

std::vector<Array> check(const Jit& jitted, const std::vector<Argument>& arguments, int lead) {
  Function function = jitted.specialise(arguments);
  std::vector<Array> actual, expected;
  std::vector<Argument> there = arguments, here = arguments;
  std::vector<Buffer> results, references;
  for (const Buffer& result : function.describeResults(arguments)) {
    Array poisoned = allocate(result.dtype, result.shape());
    std::memset(poisoned.data, 0xcb, poisoned.bytes());
    references.push_back(expected.emplace_back(poisoned));
    results.push_back(actual.emplace_back(place(poisoned, lead)));
  }
  for (std::size_t i = 0; i < arguments.size(); ++i)
    if (const auto* buffer = std::get_if<Buffer>(&arguments[i])) {
      here[i] = expected.emplace_back(copyTo(*buffer, Device::cpu()));
      there[i] = actual.emplace_back(place(*buffer, lead));
    }
  function.program().interpret(here, references);
  function.run(there, results);
  synchronize(device());
  function.trim(here, references);
  function.trim(there, results);
  for (std::size_t i = 0; i < results.size(); ++i)
    std::tie(actual[i].sizes, expected[i].sizes) = std::pair(results[i].sizes, references[i].sizes);
  for (std::size_t i = 0; i < actual.size(); ++i) {
    INFO("tensor " << i << " of\n" << function.program().text());
    CHECK(compare(copyTo(actual[i], Device::cpu()), expected[i], Tolerance::of(expected[i].dtype)).message.empty());
  }
  actual.resize(results.size());
  return actual;
}

} // namespace weft::test

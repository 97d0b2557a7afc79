#include "benchmarks/native_ways.h"

#include "ir/dlpack.h"

#include <algorithm>
#include <chrono>
#include <print>
#include <ranges>

namespace weft::benchmarks {
namespace {

void check(weft_status status) {
  if (status != WEFT_OK)
    throw std::runtime_error(weft_last_error());
}

double secondsPerCall(const Way& way, int calls) {
  auto start = std::chrono::steady_clock::now();
  for (int i = 0; i < calls; ++i)
    way.call();
  synchronize();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count() / calls;
}

} // namespace

// The driver's number for each thread's own stream.
Stream NativeCall::stream() { return std::bit_cast<Stream>(std::uintptr_t{2}); }

NativeCall::NativeCall(const Function& function, std::vector<Array> arrays)
    : function_(function), arrays_(std::move(arrays)), arguments_(arrays_.begin(), arrays_.end()) {
  results_ = function_(arguments_);
  synchronize();
  buffers_.assign(results_.begin(), results_.end());
  for (std::vector<Array>* each : {&arrays_, &results_})
    for (Array& array : *each)
      tensors_.push_back(toDlpack(array));
  const std::string& text = function.program().text();
  weft_function* handle = nullptr;
  check(weft_parse(text.data(), text.size(), nullptr, &handle));
  handle_.reset(handle, weft_function_free);
}

std::vector<Way> NativeCall::ways() {
  weft_call call{tensors_.data(), arrays_.size(), tensors_.data() + arrays_.size(), results_.size()};
  weft_options options{};
  options.size = sizeof options;
  options.stream = stream();
  return {{"C++", [this] { function_.run(arguments_, buffers_, {.stream = stream()}); }},
          {"C", [=, this] { check(weft_run(handle_.get(), &call, &options)); }}};
}

void printMedians(const std::vector<Way>& ways) {
  constexpr int rounds = 21;
  constexpr double roundSeconds = 0.005;
  for (const Way& way : ways)
    way.call();
  int calls = 1;
  while (secondsPerCall(ways[0], calls) * calls < roundSeconds)
    calls *= 2;
  std::vector<std::vector<double>> times(ways.size());
  for (int round = 0; round < rounds; ++round)
    for (auto [way, seconds] : std::views::zip(ways, times))
      seconds.push_back(secondsPerCall(way, calls));
  for (auto [way, seconds] : std::views::zip(ways, times)) {
    std::ranges::sort(seconds);
    std::println("{}: {:.2f} us", way.name, 1e6 * seconds[rounds / 2]);
  }
}

} // namespace weft::benchmarks

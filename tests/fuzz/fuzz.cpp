#include "tests/fuzz/fuzz.h"

#include <weft/files.h>

#include <fstream>
#include <iostream>
#include <sys/mman.h>

namespace weft::fuzzing {

void require(bool condition, std::string_view claim) {
  if (condition)
    return;
  std::cerr << "failed: " << claim << '\n';
  std::abort();
}

std::filesystem::path fileOf(std::string_view bytes) {
  static const std::string path = "/proc/self/fd/" + std::to_string(memfd_create("input", 0));
  std::ofstream(path, std::ios::binary) << bytes;
  return path;
}

std::string resealed(std::string_view plan) {
  std::string_view payload = plan.substr(plan.find('\n') + 1);
  return "WEFTPLAN 1 " + fingerprint(payload) + "\n" + std::string(payload);
}

} // namespace weft::fuzzing

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
  try {
    weft::fuzzing::fuzz({data, size});
  } catch (const weft::Error& error) {
    weft::fuzzing::require(error.kind() != weft::Error::Kind::Internal, error.what());
  }
  return 0;
}

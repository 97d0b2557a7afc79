#pragma once

#include <weft/weft.h>

#include "tests/catch.h"

#include <dlfcn.h>

namespace weft::test {

/// The device that `WEFT_TEST_DEVICE` names; the CPU by default.
Device device();

/// A host array of small seeded values.
Array random(DType dtype, const std::vector<std::int64_t>& shape, unsigned seed = 0);
/// A copy on the test device that starts `lead` elements past an aligned address.
Array place(const Buffer& host, int lead = 0);
std::vector<double> values(const Buffer& buffer);

/// A function of the CUDA driver that Weft does not use itself. Throws if it fails.
template <class... Arguments> void callDriver(const char* name, Arguments... arguments) {
  auto* function = reinterpret_cast<int (*)(Arguments...)>(dlsym(dlopen("libcuda.so.1", RTLD_NOW), name));
  if (int status = function ? function(arguments...) : -1)
    throw std::runtime_error(std::string(name) + " gave " + std::to_string(status));
}

/// A stream of its own on a real GPU, in the current context; elsewhere null.
std::shared_ptr<void> makeStream();

/// A number that no earlier run has had, to put into a program that must not be in the cache.
double novelty();

/// Runs a function on the test device, into poisoned results, and compares them and the arguments with what the
/// interpreter gives. The arguments are on the host, and are left as they were. Returns the results.
std::vector<Array> check(const Jit& function, const std::vector<Argument>& arguments, int lead = 0);

} // namespace weft::test

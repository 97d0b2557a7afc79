// Times a call that `saveCall` wrote, from C++ and from C, for interfaces.py.

#include "benchmarks/native_ways.h"

#include <weft/npy.h>

#include <cstdio>

int main(int count, char** words) try {
  using namespace weft;
  if (count != 3)
    throw std::runtime_error("usage: weft-saved-call PROGRAM DEVICE");
  std::filesystem::path file = words[1];
  Function function(Program::load(file));
  std::vector<Array> arrays;
  for (const Parameter& parameter : function.signature().arguments)
    arrays.push_back(
        copyTo(readNpy(file.parent_path() / (parameter.name + ".npy"), parameter.dtype), Device::parse(words[2])));
  benchmarks::NativeCall call(function, std::move(arrays));
  benchmarks::printMedians(call.ways());
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}

#include <weft/runtime.h>

#define CATCH_CONFIG_RUNNER
#include "tests/catch.h"
#include "tests/cpp/support.h"

#include <iostream>

int main(int count, char** words) { // NOLINT(bugprone-exception-escape)
  constexpr int skipped = 77;
  if (weft::test::device().isCuda() && weft::cudaDeviceCount() == 0) {
    std::cout << "skipped: no GPU\n";
    return skipped;
  }
  return std::min(Catch::Session().run(count, words), 1);
}

#define CATCH_CONFIG_RUNNER
#include "tests/catch.h"

int main(int count, char** words) { return Catch::Session().run(count, words); } // NOLINT(bugprone-exception-escape)

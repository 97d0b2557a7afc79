#pragma once

// Debian 12 has Catch2 2; later systems have 3.
#if __has_include(<catch2/catch_all.hpp>)
#include <catch2/catch_all.hpp>
#define WEFT_CONTAINS Catch::Matchers::ContainsSubstring
#else
#include <catch2/catch.hpp>
#define WEFT_CONTAINS Catch::Matchers::Contains
#endif

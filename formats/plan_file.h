#pragma once

// Plans as bytes. docs/plans.md gives the format, which users' files depend on: tests/plans has one of each version.

#include "ir/plan.h"

namespace weft {

inline constexpr std::string_view planMagic = "WEFTPLAN";
inline constexpr std::size_t maxPlanBytes = std::size_t{1} << 30;

std::string encodePlan(const Plan& plan);

/// Throws, naming the file, if the bytes are not a whole plan of a version that this release knows.
Plan decodePlan(std::string_view bytes, std::string_view fileName);

} // namespace weft

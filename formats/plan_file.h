#pragma once

#include "ir/plan.h"

namespace weft {

/// A plan as bytes: a magic word, a checksum, then CBOR. `key` says what it is a plan of.
std::string encodePlan(const Plan& plan, std::string_view key);

/// Returns nothing if the bytes are damaged or belong to another key.
std::optional<Plan> decodePlan(std::string_view bytes, std::string_view key);

} // namespace weft

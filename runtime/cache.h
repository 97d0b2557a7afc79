#pragma once

#include "ir/plan.h"

namespace weft::runtime {

// The disk cache holds one file for each key. It only ever saves time: every failure reads as a miss.

Plan loadCached(const std::string& key);
void addToCache(const std::string& key, const Variant& variant);

} // namespace weft::runtime

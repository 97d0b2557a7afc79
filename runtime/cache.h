#pragma once

#include "ir/plan.h"

namespace weft::runtime {

// The disk cache holds one file for each key. It only ever saves time: every failure reads as a miss.

/// A plan with no variants if there is none.
Plan loadCached(const std::string& key);
void storeInCache(const std::string& key, Plan plan);
void addToCache(const std::string& key, const Variant& variant);

} // namespace weft::runtime

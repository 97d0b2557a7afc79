#pragma once

#include "runtime/variants.h"

namespace weft::api {

/// What equal programs share.
struct Shared {
  runtime::Variants loaded;
  /// By cache key, so that another device of the same kind need not compile them again. The lock of `loaded` guards it.
  std::map<std::string, std::vector<Variant>> compiled;
};

/// That of the programs with this fingerprint. It lives while a function holds it or it is among the most recent.
std::shared_ptr<Shared> sharedBy(const std::string& fingerprint);

} // namespace weft::api

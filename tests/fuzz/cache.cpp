#include <weft/cache.h>
#include <weft/files.h>

#include "runtime/cache.h"
#include "tests/fuzz/fuzz.h"

namespace weft {

void fuzzing::fuzz(std::string_view bytes) {
  // A seed's key is the 32 characters after the name of that field.
  std::size_t field = bytes.find("ckeyx ");
  std::string key(field == bytes.npos ? "" : bytes.substr(field + 6, 32));
  if (key.find_first_not_of("0123456789abcdef") != key.npos)
    key.clear();
  clearCache();
  writeFile(cacheInfo().folder / (key + ".weftcache"), {bytes.size() % 8 ? resealed(bytes) : bytes},
            Sharing::OwnerOnly);
  try {
    std::size_t variants = runtime::loadCached(key).variants.size();
    runtime::addToCache(key, Variant());
    require(runtime::loadCached(key).variants.size() >= std::min<std::size_t>(variants + 1, 64),
            "an entry takes another variant, whatever it held");
  } catch (const Error& error) {
    require(false, error.what());
  }
}

} // namespace weft

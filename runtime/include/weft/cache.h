#pragma once

#include <weft/error.h>

#include <filesystem>

#pragma GCC visibility push(default)
namespace weft {

struct CacheInfo {
  /// `WEFT_CACHE_DIR`, else `weft` under `XDG_CACHE_HOME` or `~/.cache`.
  std::filesystem::path folder;
  /// Why the folder is not used; empty if it is.
  std::string problem;
  std::int64_t entries = 0;
  std::int64_t bytes = 0;
  /// `WEFT_CACHE_MIB`, in bytes. Past it, the entries that were used longest ago are removed.
  std::int64_t limit = 0;
};

CacheInfo cacheInfo();
/// Removes the cache's entries from disk and leaves any other file. Running programs are not affected.
void clearCache();

} // namespace weft
#pragma GCC visibility pop

#include "runtime/cache.h"

#include <weft/cache.h>
#include <weft/files.h>

#include "formats/plan_file.h"
#include "ir/fail.h"

#include <cstring>
#include <sys/stat.h>
#include <unistd.h>
#include <utility>

namespace weft {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view extension = ".weftcache";
constexpr std::size_t maxVariants = 64;

fs::path cacheFolder() {
  for (auto [variable, below] : {std::pair("WEFT_CACHE_DIR", ""), {"XDG_CACHE_HOME", "weft"}, {"HOME", ".cache/weft"}})
    if (const char* value = std::getenv(variable); value && *value)
      return *below ? fs::path(value) / below : value;
  return {};
}

/// Entries hold code that will be run, so nobody else may be able to write them.
std::string whyUntrusted(const fs::path& path) {
  struct stat status{};
  if (::stat(path.c_str(), &status) != 0)
    return std::strerror(errno);
  if (status.st_uid != ::geteuid())
    return "it belongs to another user";
  return status.st_mode & (S_IWGRP | S_IWOTH) ? "others can write to it" : "";
}

std::string prepare(const fs::path& folder) {
  if (folder.empty())
    return "none of WEFT_CACHE_DIR, XDG_CACHE_HOME and HOME is set";
  std::error_code ignored;
  fs::path leaf = folder.has_filename() ? folder : folder.parent_path();
  fs::create_directories(leaf.parent_path(), ignored);
  ::mkdir(leaf.c_str(), S_IRWXU);
  return whyUntrusted(folder);
}

fs::path entryPath(const fs::path& folder, const std::string& key) { return folder / (key + std::string(extension)); }

std::vector<fs::directory_entry> entries(const fs::path& folder) {
  std::vector<fs::directory_entry> found;
  std::error_code ignored;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, ignored))
    if (entry.path().extension() == extension)
      found.push_back(entry);
  return found;
}

} // namespace

Plan runtime::loadCached(const std::string& key) {
  fs::path folder = cacheFolder(), path = entryPath(folder, key);
  if (!whyUntrusted(folder).empty() || !whyUntrusted(path).empty())
    return {};
  try {
    Plan plan = decodePlan(readFile(path, maxPlanBytes), "");
    return std::exchange(plan.key, {}) == key ? plan : Plan();
  } catch (const Error&) {
    return {};
  }
}

void runtime::storeInCache(const std::string& key, Plan plan) {
  fs::path folder = cacheFolder();
  if (!prepare(folder).empty())
    return;
  plan.key = key;
  try {
    writeFile(entryPath(folder, key), {encodePlan(plan)}, Sharing::OwnerOnly);
  } catch (const std::runtime_error&) {
    return;
  }
}

void runtime::addToCache(const std::string& key, const Variant& variant) {
  // Two processes that add at once may lose one variant, which is then compiled again.
  Plan plan = loadCached(key);
  if (plan.variants.size() >= maxVariants)
    plan.variants.erase(plan.variants.begin());
  plan.variants.push_back(variant);
  storeInCache(key, std::move(plan));
}

CacheInfo cacheInfo() {
  CacheInfo info{cacheFolder(), prepare(cacheFolder())};
  for (const fs::directory_entry& entry : entries(info.folder)) {
    std::error_code gone;
    std::uintmax_t bytes = entry.file_size(gone);
    info.entries += gone ? 0 : 1;
    info.bytes += gone ? 0 : static_cast<std::int64_t>(bytes);
  }
  return info;
}

void clearCache() {
  for (const fs::directory_entry& entry : entries(cacheFolder()))
    if (std::error_code error; !fs::remove(entry, error) && error)
      fail("cannot remove {}: {}", entry.path().string(), error.message());
}

} // namespace weft

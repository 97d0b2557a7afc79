#include "runtime/cache.h"

#include <weft/cache.h>
#include <weft/files.h>

#include "formats/plan_file.h"
#include "ir/fail.h"

#include <algorithm>
#include <charconv>
#include <fstream>
#include <sys/stat.h>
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

std::string prepare(const fs::path& folder) {
  if (folder.empty())
    return "none of WEFT_CACHE_DIR, XDG_CACHE_HOME and HOME is set";
  std::error_code ignored;
  fs::path leaf = folder.has_filename() ? folder : folder.parent_path();
  fs::create_directories(leaf.parent_path(), ignored);
  ::mkdir(leaf.c_str(), S_IRWXU);
  return whyShared(folder);
}

fs::path entryPath(const fs::path& folder, const std::string& key) { return folder / (key + std::string(extension)); }

/// An entry, or the draft of one.
struct File {
  fs::path path;
  std::int64_t bytes;
  fs::file_time_type used;
};

std::vector<File> filesIn(const fs::path& folder) {
  std::vector<File> found;
  std::error_code unreadable;
  for (fs::directory_iterator next(folder, unreadable); next != fs::directory_iterator(); next.increment(unreadable)) {
    if (next->path().extension() != extension && !isDraft(next->path()))
      continue;
    std::error_code gone;
    File file{next->path(), static_cast<std::int64_t>(next->file_size(gone)), next->last_write_time(gone)};
    if (!gone && file.bytes >= 0)
      found.push_back(file);
  }
  return found;
}

std::int64_t byteLimit() {
  constexpr std::int64_t usualMib = 1024, mostMib = std::int64_t{1} << 30;
  const char* setting = std::getenv("WEFT_CACHE_MIB");
  std::string_view text = setting ? setting : "";
  std::int64_t mib = -1;
  if (std::from_chars(text.begin(), text.end(), mib).ptr != text.end() || mib < 0)
    mib = usualMib;
  return std::min(mib, mostMib) << 20;
}

// Listing the folder for each new entry would take longer than compiling does. So a ledger keeps the total, as its own
// length: a byte for each unit written. Processes append to it with no lock, and it errs on the high side.
constexpr std::string_view ledgerName = ".weft-ledger";
constexpr std::int64_t ledgerUnit = 1024;

std::int64_t unitsOf(std::int64_t bytes) { return (bytes + ledgerUnit - 1) / ledgerUnit; }

/// Returns the new total, or nothing if the folder has no ledger.
std::optional<std::int64_t> addToLedger(const fs::path& ledger, std::int64_t units) {
  std::error_code missing;
  if (!fs::exists(ledger, missing))
    return std::nullopt;
  std::ofstream(ledger, std::ios::app) << std::string(units, '.');
  std::uintmax_t total = fs::file_size(ledger, missing);
  return missing ? std::nullopt : std::optional<std::int64_t>(total);
}

/// Enters a file that is about to be written, and makes room for it. Returns false if there can be none.
bool makeRoom(const fs::path& folder, std::int64_t bytes) {
  std::int64_t limit = unitsOf(byteLimit()), total = unitsOf(bytes);
  if (total > limit)
    return false;
  if (addToLedger(folder / ledgerName, total).value_or(INT64_MAX) <= limit)
    return true;
  std::vector<File> files = filesIn(folder);
  std::ranges::sort(files, std::greater(), &File::used);
  // A tenth is left free, so that this is seldom needed.
  bool isFull = false;
  for (const File& file : files) {
    isFull |= total + unitsOf(file.bytes) > limit - limit / 10;
    if (std::error_code gone; isFull)
      fs::remove(file.path, gone);
    else
      total += unitsOf(file.bytes);
  }
  writeFile(folder / ledgerName, {std::string(total, '.')}, Sharing::OwnerOnly);
  return true;
}

} // namespace

// Entries hold code that will be run, so nobody else may be able to write to them or to their folder.
Plan runtime::loadCached(const std::string& key) {
  fs::path folder = cacheFolder(), path = entryPath(folder, key);
  if (!whyShared(folder).empty())
    return {};
  try {
    Plan plan = decodePlan(readFile(path, maxPlanBytes, Sharing::OwnerOnly), "");
    std::error_code readOnly;
    fs::last_write_time(path, fs::file_time_type::clock::now(), readOnly);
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
    if (std::string bytes = encodePlan(plan); makeRoom(folder, std::ssize(bytes)))
      writeFile(entryPath(folder, key), {bytes}, Sharing::OwnerOnly);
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
  CacheInfo info{.folder = cacheFolder(), .problem = prepare(cacheFolder()), .limit = byteLimit()};
  for (const File& file : filesIn(info.folder)) {
    info.entries += isDraft(file.path) ? 0 : 1;
    info.bytes += file.bytes;
  }
  return info;
}

void clearCache() {
  auto remove = [](const fs::path& path) {
    if (std::error_code error; !fs::remove(path, error) && error)
      fail("cannot remove {}: {}", path.string(), error.message());
  };
  fs::path folder = cacheFolder();
  for (const File& file : filesIn(folder))
    remove(file.path);
  if (std::error_code missing; !folder.empty() && fs::exists(folder / ledgerName, missing))
    remove(folder / ledgerName);
}

} // namespace weft

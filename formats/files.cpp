#include <weft/files.h>

#include "ir/fail.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <algorithm>
#include <cstring>
#include <fcntl.h>
#include <random>
#include <sys/stat.h>
#include <unistd.h>
#include <utility>

namespace weft {
namespace {

namespace fs = std::filesystem;

class Descriptor {
public:
  explicit Descriptor(int number) : number_(number) {}
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;
  ~Descriptor() { close(); }
  operator int() const { return number_; }
  bool close() { return number_ < 0 || ::close(std::exchange(number_, -1)) == 0; }

private:
  int number_;
};

bool writeAll(int file, std::string_view bytes) {
  while (!bytes.empty()) {
    ssize_t written = ::write(file, bytes.data(), bytes.size());
    if (written < 0 && errno != EINTR)
      return false;
    bytes.remove_prefix(std::max<ssize_t>(written, 0));
  }
  return true;
}

std::string whyShared(const struct stat& status) {
  if (status.st_uid != ::geteuid())
    return "it belongs to another user";
  return status.st_mode & (S_IWGRP | S_IWOTH) ? "others can write to it" : "";
}

constexpr std::string_view draftPrefix = ".weft-", draftSuffix = ".tmp";

/// Process ids would not do: containers that share a folder repeat them.
std::string draftName() {
  std::random_device random;
  return fmt::format("{}{:08x}{:08x}{}", draftPrefix, random(), random(), draftSuffix);
}

} // namespace

std::string whyShared(const fs::path& path) {
  struct stat status{};
  return ::stat(path.c_str(), &status) == 0 ? whyShared(status) : std::strerror(errno);
}

std::string_view withoutByteOrderMark(std::string_view text) {
  return text.substr(text.starts_with("\xEF\xBB\xBF") ? 3 : 0);
}

bool isDraft(const fs::path& path) {
  return path.filename().string().starts_with(draftPrefix) && path.extension() == draftSuffix;
}

std::string readFile(const fs::path& path, std::size_t limit, Sharing sharing) {
  Descriptor file(::open(path.c_str(), O_RDONLY | O_CLOEXEC));
  struct stat status{};
  if (file < 0 || ::fstat(file, &status) != 0)
    fail("cannot read {}: {}", path.string(), std::strerror(errno));
  // The open file is asked, since its name may since have been given to another.
  if (sharing == Sharing::OwnerOnly && !whyShared(status).empty())
    fail("{} is not trusted: {}", path.string(), whyShared(status));
  limit = std::min<std::size_t>(limit, ::sysconf(_SC_PHYS_PAGES) * ::sysconf(_SC_PAGESIZE));
  std::string bytes;
  std::size_t used = 0;
  // A pipe has no size, so reading goes on until the end whatever was announced.
  for (ssize_t got = 1; got != 0; used += std::max<ssize_t>(got, 0)) {
    if (std::max<std::size_t>(used, status.st_size) > limit)
      fail("{} is larger than the limit of {} bytes", path.string(), limit);
    if (used == bytes.size())
      bytes.resize_and_overwrite(std::max<std::size_t>({2 * used, static_cast<std::size_t>(status.st_size) + 1, 4096}),
                                 [](char*, std::size_t size) { return size; });
    got = ::read(file, bytes.data() + used, bytes.size() - used);
    if (got < 0 && errno != EINTR)
      fail("cannot read {}: {}", path.string(), std::strerror(errno));
  }
  bytes.resize(used);
  return bytes;
}

void writeFile(const fs::path& path, std::initializer_list<std::string_view> pieces, Sharing sharing) {
  struct stat old{};
  bool exists = ::stat(path.c_str(), &old) == 0, isStream = exists && !S_ISREG(old.st_mode);
  fs::path target = exists && !isStream ? fs::canonical(path) : path;
  fs::path draft = isStream ? target : target.parent_path() / draftName();
  bool allowed = !exists || ::access(path.c_str(), W_OK) == 0;
  mode_t mode = (exists ? old.st_mode & 0777 : 0666) & (sharing == Sharing::OwnerOnly ? 0600 : 0777);
  Descriptor file(allowed ? ::open(draft.c_str(), O_WRONLY | O_CLOEXEC | (isStream ? 0 : O_CREAT | O_EXCL), mode) : -1);
  bool written = file >= 0;
  for (std::string_view piece : pieces)
    written = written && writeAll(file, piece);
  // What replaces a user's file keeps its permissions, whatever the umask, and is on the disk before the old one goes.
  if (written && exists && !isStream && sharing == Sharing::Usual) {
    ::fchmod(file, mode);
    written = ::fdatasync(file) == 0;
  }
  if (written && file.close() && (isStream || ::rename(draft.c_str(), target.c_str()) == 0))
    return;
  std::string cause = std::strerror(errno);
  if (!isStream)
    ::unlink(draft.c_str());
  fail("cannot write {}: {}", path.string(), cause);
}

std::string fingerprint(std::string_view bytes) {
  XXH128_hash_t hash = XXH3_128bits(bytes.data(), bytes.size());
  return fmt::format("{:016x}{:016x}", hash.high64, hash.low64);
}

} // namespace weft

#include "api/recent.h"

#include <weft/function.h>

#include <list>

namespace weft {
namespace {

class Recent {
public:
  /// Dropping one unloads code and may wait for a GPU, so callers do that once they have let go of the lock.
  using Kept = std::list<std::pair<std::string, std::shared_ptr<api::Shared>>>;

  std::shared_ptr<api::Shared> find(const std::string& fingerprint) {
    Kept evicted;
    std::scoped_lock lock(mutex_);
    Entry& entry = entries_[fingerprint];
    std::shared_ptr<api::Shared> shared = entry.shared.lock();
    if (!shared)
      entry.shared = shared = std::make_shared<api::Shared>();
    if (entry.place)
      kept_.erase(*entry.place);
    entry.place = kept_.emplace(kept_.begin(), fingerprint, shared);
    evicted = evict();
    return shared;
  }

  void setLimit(std::size_t count) {
    Kept evicted;
    std::scoped_lock lock(mutex_);
    limit_ = count;
    evicted = evict();
  }

private:
  struct Entry {
    std::weak_ptr<api::Shared> shared;
    std::optional<Kept::iterator> place;
  };

  Kept evict() {
    Kept evicted;
    while (kept_.size() > limit_) {
      entries_.at(kept_.back().first).place.reset();
      evicted.splice(evicted.end(), kept_, std::prev(kept_.end()));
    }
    if (entries_.size() > sweepAt_) {
      std::erase_if(entries_, [](const auto& entry) { return entry.second.shared.expired(); });
      sweepAt_ = 2 * entries_.size();
    }
    return evicted;
  }

  ForkSafeMutex mutex_;
  std::size_t limit_ = 1024, sweepAt_ = 0;
  Kept kept_;
  std::map<std::string, Entry> entries_;
};

Recent& recent() {
  static auto* instance = new Recent; // Never destroyed: the driver may be gone by the time statics are.
  return *instance;
}

} // namespace

std::shared_ptr<api::Shared> api::sharedBy(const std::string& fingerprint) { return recent().find(fingerprint); }

void keepPrograms(std::size_t count) { recent().setLimit(count); }

} // namespace weft

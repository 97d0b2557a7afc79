#include "runtime/replays.h"

#include <algorithm>

namespace weft::runtime {

std::shared_ptr<const Recording> Replays::find(const Key& key,
                                               const std::function<std::unique_ptr<Recording>()>& record) {
  constexpr std::size_t remembered = 8;
  std::scoped_lock lock(mutex_);
  auto found = std::ranges::find(seen_, key, &Seen::key);
  if (found == seen_.end())
    seen_.push_front({key});
  else
    seen_.splice(seen_.begin(), seen_, found);
  if (seen_.size() > remembered) {
    // Recording costs several calls. Where that was wasted, it takes more repeats to be tried again.
    if (seen_.back().recording && seen_.back().times < 4 * timesNeeded_)
      timesNeeded_ *= 2;
    seen_.pop_back();
  }
  Seen& seen = seen_.front();
  if (++seen.times == timesNeeded_ && !seen.recording)
    seen.recording = record();
  return seen.recording;
}

} // namespace weft::runtime

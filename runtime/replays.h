#pragma once

#include "runtime/engine.h"

#include <list>
#include <mutex>

namespace weft::runtime {

/// Recordings of a variant's calls that repeat exactly, as a model's do under a caching allocator. A replay launches
/// just what the call would have, on the same addresses, so nothing is copied and no memory is held.
class Replays {
public:
  /// All that the launches' arguments depend on.
  using Key = std::vector<std::uint64_t>;
  /// Below this many launches, a graph saves less than finding it costs.
  static constexpr std::size_t fewestLaunches = 8;

  /// Null unless such a call has come often enough, of late, to pay for `record`.
  std::shared_ptr<const Recording> find(const Key& key, const std::function<std::unique_ptr<Recording>()>& record);

private:
  struct Seen {
    Key key;
    std::int64_t times = 0;
    std::shared_ptr<const Recording> recording = {};
  };

  std::mutex mutex_;
  /// The most recent first.
  std::list<Seen> seen_;
  std::int64_t timesNeeded_ = 3;
};

} // namespace weft::runtime

#pragma once

#include <mutex>

namespace weft {

/// A mutex that `fork` waits for. A plain one that another thread holds would stay locked in the child for good, with
/// what it guards half changed.
class ForkSafeMutex {
public:
  void lock();
  void unlock();

private:
  std::mutex mutex_;
};

} // namespace weft

#include "ir/fork_safe_mutex.h"

#include <pthread.h>

namespace weft {
namespace {

/// A thread reads this while it holds any such mutex, and `fork` writes it. Readers queue behind a waiting `fork`, so
/// that threads which compile in turn cannot hold it up for ever.
constexpr pthread_rwlock_t openGate = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;
pthread_rwlock_t gate = openGate;
thread_local int held = 0;

[[maybe_unused]] const int registered =
    pthread_atfork([] { pthread_rwlock_wrlock(&gate); }, [] { pthread_rwlock_unlock(&gate); }, [] { gate = openGate; });

} // namespace

void ForkSafeMutex::lock() {
  if (held++ == 0)
    pthread_rwlock_rdlock(&gate);
  mutex_.lock();
}

void ForkSafeMutex::unlock() {
  mutex_.unlock();
  if (--held == 0)
    pthread_rwlock_unlock(&gate);
}

} // namespace weft

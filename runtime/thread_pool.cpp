#include "runtime/thread_pool.h"

#include <unsupported/Eigen/CXX11/ThreadPool>

#include <pthread.h>
#include <sched.h>

namespace weft::runtime {
namespace {

std::atomic<Eigen::ThreadPool*> currentPool;

Eigen::ThreadPool& pool() {
  // A forked child has none of the pool's threads, so it abandons the pool and makes its own.
  [[maybe_unused]] static const int registered = pthread_atfork(nullptr, nullptr, [] { currentPool = nullptr; });
  Eigen::ThreadPool* current = currentPool;
  if (current)
    return *current;
  auto fresh = std::make_unique<Eigen::ThreadPool>(threadCount() - 1);
  return currentPool.compare_exchange_strong(current, fresh.get()) ? *fresh.release() : *current;
}

/// A helper may start after the caller has returned, so it shares this and touches the body only once it holds a range.
struct Job {
  const std::function<void(std::int64_t, std::int64_t)>& body;
  std::int64_t tasks, grain;
  std::atomic<std::int64_t> next, done;

  void work() {
    for (std::int64_t first = 0; (first = next.fetch_add(grain)) < tasks;) {
      std::int64_t end = std::min(first + grain, tasks);
      body(first, end);
      done += end - first;
    }
  }
};

} // namespace

int threadCount() {
  static const int count = [] {
    const char* setting = std::getenv("WEFT_NUM_THREADS");
    if (long wanted = setting ? std::strtol(setting, nullptr, 10) : 0; wanted > 0)
      return static_cast<int>(std::min(wanted, 1024L));
    cpu_set_t cores;
    return sched_getaffinity(0, sizeof cores, &cores) == 0 ? CPU_COUNT(&cores) : 1;
  }();
  return count;
}

void parallelFor(std::int64_t tasks, int threads, const std::function<void(std::int64_t, std::int64_t)>& body) {
  constexpr std::int64_t rangesPerThread = 16;
  auto job = std::make_shared<Job>(body, tasks, std::max<std::int64_t>(tasks / (threads * rangesPerThread), 1));
  for (int helper = 1; helper < threads; ++helper)
    pool().Schedule([job] { job->work(); });
  job->work();
  while (job->done < tasks)
    std::this_thread::yield();
}

} // namespace weft::runtime

#pragma once

#include <cstdint>
#include <functional>

namespace weft::runtime {

/// `WEFT_NUM_THREADS`, or else the cores that this process may run on.
int threadCount();

/// Calls `body(first, end)` on ranges that together make up `[0, tasks)`, on up to `threads` threads, the caller's
/// among them. Any number of threads may call this at once, and so may the child of a fork.
void parallelFor(std::int64_t tasks, int threads, const std::function<void(std::int64_t, std::int64_t)>& body);

} // namespace weft::runtime

#include "runtime/cuda_context.h"

#include "ir/fail.h"

#include <atomic>

namespace weft::runtime::cu {
namespace {

Handle primaryContext(int ordinal) {
  // Threads that race here get the same context, and it is never released.
  static std::array<std::atomic<Handle>, mostDevices> opened;
  Handle context = opened.at(ordinal);
  if (!context) {
    check(driver().retainContext(&context, ordinal), "opening the device");
    opened[ordinal] = context;
  }
  return context;
}

} // namespace

Current::Current(int ordinal, Context context) {
  Handle wanted = context ? context : primaryContext(ordinal), had = nullptr;
  driver().currentContext(&had);
  if (had != wanted) {
    check(driver().setContext(wanted), "making the context current");
    if (had || context)
      previous_ = had;
  }
  if (int actual = -1; context && (driver().contextDevice(&actual) != success || actual != ordinal)) {
    driver().setContext(had);
    fail("the call is on cuda:{}, but its context is not one of that device", ordinal);
  }
}

Current::~Current() {
  if (previous_)
    driver().setContext(*previous_);
}

bool isCapturing(Stream stream) {
  int status = 0;
  return stream && driver().captureStatus(stream, &status) == success && status != 0;
}

} // namespace weft::runtime::cu

#pragma once

// What the two halves of the C API share.

#include <weft/c_runtime.h>
#include <weft/callable.h>

#include "ir/fail.h"

#include <boost/container/small_vector.hpp>

#include <any>

struct weft_function { // NOLINT(readability-identifier-naming)
  template <class Kind> explicit weft_function(const Kind& made) : callable(made), whole(made) {}
  weft::Callable callable;
  /// The `Function` or the `Prepared` that it is.
  std::any whole;
};

namespace weft::c {

/// Keeps the message of the exception that is being handled, and returns its status.
weft_status noteFailure() noexcept;

template <class Action> weft_status guarded(Action action) noexcept {
  try {
    action();
    return WEFT_OK;
  } catch (...) {
    return noteFailure();
  }
}

template <class T> T* needed(T* pointer, std::string_view name) {
  if (!pointer)
    fail("`{}` is null", name);
  return pointer;
}

template <class T> std::span<T> listed(T* first, std::size_t count, std::string_view name) {
  return {count ? needed(first, name) : first, count};
}

using Arguments = boost::container::small_vector<Argument, 8>;
Arguments argumentsOf(const Signature& signature, const weft_call* call);

} // namespace weft::c

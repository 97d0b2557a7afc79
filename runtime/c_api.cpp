#include "runtime/c_api.h"

#include <weft/prepared.h>

#include "ir/dlpack.h"

#include <algorithm>

namespace weft::c {
namespace {

thread_local std::string lastError;

weft_status keep(weft_status status, const char* message) noexcept {
  try {
    lastError = message;
  } catch (const std::bad_alloc&) {
    lastError.clear();
  }
  return status;
}

RunOptions optionsOf(const weft_options* given) {
  if (!given)
    return {};
  if (given->size != sizeof(weft_options))
    fail("the options' `size` is {}; set it to sizeof(weft_options), which is {} in this library", given->size,
         sizeof(weft_options));
  RunOptions options{given->stream, given->workspace, given->workspace_bytes,
                     given->device.device_type ? fromDlpack(given->device) : Device(), given->context};
  if (const weft_allocator* hook = &given->allocator; hook->allocate) {
    needed(hook->release, "release");
    options.allocator = [hook](std::size_t bytes, Device device, Stream stream) -> std::shared_ptr<void> {
      void* data = hook->allocate(hook->user, bytes, toDlpack(device), stream);
      if (!data)
        return nullptr;
      return {data, [=](void* own) { hook->release(hook->user, own, bytes, toDlpack(device), stream); }};
    };
  }
  return options;
}

/// A call in the C++ API's terms.
struct Converted {
  Converted(const weft_function* function, const weft_call* call)
      : callable(needed(function, "function")->callable), given(argumentsOf(callable.signature(), call)) {
    for (const weft_tensor& result : listed(call->results, call->result_count, "results"))
      buffers.push_back(fromDlpack(result));
  }
  std::span<const Argument> arguments() const { return {given.data(), given.size()}; }
  std::span<Buffer> results() { return {buffers.data(), buffers.size()}; }

  const Callable& callable;
  Arguments given;
  boost::container::small_vector<Buffer, 4> buffers;
};

const Prepared& planOf(const weft_function* function) {
  const auto* plan = std::any_cast<Prepared>(&needed(function, "plan")->whole);
  if (!plan)
    fail("{} is not a plan; weft_prepare makes one", function->callable.signature().name);
  return *plan;
}

weft_status describe(const weft_function* function, std::vector<Parameter> Signature::* list, std::size_t index,
                     weft_parameter* out) {
  return guarded([&] {
    const std::vector<Parameter>& all = needed(function, "function")->callable.signature().*list;
    if (index >= all.size())
      fail("the index is {}, but there are only {}", index, all.size());
    const Parameter& own = all[index];
    *needed(out, "the output") = {own.name.c_str(), toDlpack(own.dtype), static_cast<std::int32_t>(own.shape.size()),
                                  own.isScalar, own.written};
  });
}

} // namespace

weft_status noteFailure() noexcept {
  try {
    throw;
  } catch (const Error& error) {
    return keep(static_cast<weft_status>(error.kind()), error.what());
  } catch (const std::filesystem::filesystem_error& error) {
    return keep(WEFT_BAD_INPUT, error.what());
  } catch (const std::bad_alloc&) {
    return keep(WEFT_DEVICE_ERROR, "out of memory");
  } catch (const std::exception& error) {
    return keep(WEFT_INTERNAL_ERROR, error.what());
  } catch (...) {
    return keep(WEFT_INTERNAL_ERROR, "a callback threw an exception");
  }
}

Arguments argumentsOf(const Signature& signature, const weft_call* call) {
  Arguments arguments;
  needed(call, "call");
  for (const weft_tensor& tensor : listed(call->arguments, call->argument_count, "arguments")) {
    Buffer buffer = fromDlpack(tensor);
    const Parameter* parameter =
        arguments.size() < signature.arguments.size() ? &signature.arguments[arguments.size()] : nullptr;
    if (!parameter || !parameter->isScalar)
      arguments.emplace_back(buffer);
    else if (buffer.rank == 0 && buffer.data && !buffer.device.isCuda())
      arguments.emplace_back(buffer.at(0));
    else
      fail("{}: argument {} is a scalar, so it needs a tensor of no axes with data on the CPU", signature.name,
           parameter->name);
  }
  return arguments;
}

} // namespace weft::c

using namespace weft;
using namespace weft::c;

// NOLINTBEGIN(readability-identifier-naming)

int weft_api_version() { return WEFT_API_VERSION; }
const char* weft_version() { return version().data(); } // NOLINT(bugprone-suspicious-stringview-data-usage): a literal.
const char* weft_last_error() { return lastError.c_str(); }
void weft_function_free(weft_function* function) { delete function; }

weft_status weft_plan_load(const char* path, weft_function** plan) {
  return guarded([&] {
    needed(plan, "plan");
    *plan = new weft_function(Prepared::load(needed(path, "path")));
  });
}

weft_status weft_plan_decode(const void* bytes, size_t size, weft_function** plan) {
  return guarded([&] {
    needed(plan, "plan");
    *plan = new weft_function(Prepared::decode({static_cast<const char*>(needed(bytes, "bytes")), size}));
  });
}

weft_status weft_plan_save(const weft_function* plan, const char* path) {
  return guarded([&] { planOf(plan).save(needed(path, "path")); });
}

weft_status weft_plan_largest_workspace(const weft_function* plan, int64_t* bytes) {
  return guarded([&] { *needed(bytes, "bytes") = planOf(plan).largestWorkspace(); });
}

size_t weft_argument_count(const weft_function* function) {
  return function ? function->callable.signature().arguments.size() : 0;
}
size_t weft_result_count(const weft_function* function) {
  return function ? function->callable.signature().results.size() : 0;
}

weft_status weft_argument(const weft_function* function, size_t index, weft_parameter* argument) {
  return describe(function, &Signature::arguments, index, argument);
}

weft_status weft_result(const weft_function* function, size_t index, weft_parameter* result) {
  return describe(function, &Signature::results, index, result);
}

weft_status weft_describe_results(const weft_function* function, const weft_call* call, int64_t* shapes,
                                  const weft_options* options) {
  return guarded([&] {
    const Callable& callable = needed(function, "function")->callable;
    Arguments arguments = argumentsOf(callable.signature(), call);
    std::vector<Buffer> results =
        callable.describeResults({arguments.data(), arguments.size()}, optionsOf(options).device);
    if (results.size() != call->result_count)
      fail("{}: gives {} results but the call has room for {}", callable.signature().name, results.size(),
           call->result_count);
    for (std::size_t i = 0; i < results.size(); ++i) {
      weft_tensor tensor = toDlpack(results[i]);
      tensor.shape = needed(shapes, "shapes") + i * WEFT_MAX_RANK;
      tensor.strides = nullptr;
      needed(call->results, "results")[i] = tensor;
      std::ranges::copy(results[i].shape(), tensor.shape);
    }
  });
}

weft_status weft_compile(const weft_function* function, const weft_call* call, const weft_options* options,
                         int64_t* workspace_bytes) {
  return guarded([&] {
    Converted own(function, call);
    std::int64_t bytes = own.callable.workspaceBytes(own.arguments(), own.results(), optionsOf(options).queue());
    if (workspace_bytes)
      *workspace_bytes = bytes;
  });
}

weft_status weft_run(const weft_function* function, const weft_call* call, const weft_options* options) {
  return guarded([&] {
    Converted own(function, call);
    own.callable.run(own.arguments(), own.results(), optionsOf(options));
  });
}

weft_status weft_trim(const weft_function* function, const weft_call* call, const weft_options* options) {
  return guarded([&] {
    Converted own(function, call);
    own.callable.trim(own.arguments(), own.results(), optionsOf(options).queue());
    for (std::size_t i = 0; i < own.buffers.size(); ++i)
      if (!call->results[i].strides && !own.buffers[i].isDense())
        fail("result {} is not row-major once trimmed, so it needs strides", i);
    for (std::size_t i = 0; i < own.buffers.size(); ++i)
      std::ranges::copy(own.buffers[i].shape(), call->results[i].shape);
  });
}

weft_status weft_synchronize(weft_device device, const weft_options* options) {
  return guarded([&] { synchronize(fromDlpack(device), optionsOf(options).queue()); });
}

// NOLINTEND(readability-identifier-naming)

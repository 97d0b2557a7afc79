#pragma once

#include <weft/runtime.h>
#include <weft/signature.h>

#pragma GCC visibility push(default)
namespace weft {

/// Gives memory on a device, which is freed when the last copy of the pointer goes. A call drops its workspace as soon
/// as the kernels are queued, so on a GPU the memory may be reused only in the order of the stream.
using Allocator = std::function<std::shared_ptr<void>(std::size_t bytes, Device device, Stream stream)>;

struct RunOptions {
  Stream stream = nullptr;
  /// Scratch memory on the call's device, of at least `workspaceBytes`. If null, what is needed is allocated.
  void* workspace = nullptr;
  std::int64_t workspaceBytes = 0;
  /// Where a program with no tensor arguments runs. Any other runs where its arguments are.
  Device device = {};
  Context context = nullptr;
  /// If set, all memory that the call needs comes from here and none from Weft's own pool.
  Allocator allocator = {};

  Queue queue() const { return {stream, context}; }
};

/// What a `Function` and a `Prepared` plan have in common. Cheap to copy; any number of threads may call it at once.
class Callable {
public:
  const Signature& signature() const;

  /// Allocates the results and runs. On a GPU this only queues work on the stream, unless it has to `trim`.
  std::vector<Array> operator()(std::span<const Argument> arguments, const RunOptions& options = {}) const;
  std::vector<Array> operator()(std::initializer_list<Argument> arguments, const RunOptions& options = {}) const {
    return (*this)(std::span(arguments.begin(), arguments.size()), options);
  }

  /// Runs into the caller's buffers, which may have any strides but must not overlap the arguments. Once compiled and
  /// given its workspace, this neither allocates device memory nor synchronises. All buffers must stay valid until the
  /// stream has run the work.
  void run(std::span<const Argument> arguments, std::span<const Buffer> results, const RunOptions& options = {}) const;

  /// A result whose size depends on data fills the start of a buffer of the largest size, and its count is another
  /// result. This waits for the stream, reads the counts, and shrinks such buffers' sizes to what was filled.
  void trim(std::span<const Argument> arguments, std::span<Buffer> results, Queue queue = {}) const;

  /// Whether the arguments fit the signature. If so, `results` describes each result as a dense buffer with no data.
  bool accepts(std::span<const Argument> arguments, std::vector<Buffer>& results, Device otherwise = {}) const;
  /// The same, but throws the reason.
  std::vector<Buffer> describeResults(std::span<const Argument> arguments, Device otherwise = {}) const;
  /// Compiles and loads the call's variant if need be. It looks at strides and alignment too, so give the real buffers.
  std::int64_t workspaceBytes(std::span<const Argument> arguments, std::span<const Buffer> results,
                              Queue queue = {}) const;

  struct KernelTime {
    std::string name;
    double seconds;
  };
  /// As `run`, but waits, and gives the time that each kernel took on the device. On a GPU that includes a launch's
  /// latency, since kernels do not overlap here.
  std::vector<KernelTime> timeKernels(std::span<const Argument> arguments, std::span<const Buffer> results,
                                      const RunOptions& options = {}) const;

  struct State;

protected:
  explicit Callable(std::shared_ptr<const State> state) : state_(std::move(state)) {}
  const State& state() const { return *state_; }

private:
  std::shared_ptr<const State> state_;
};

} // namespace weft
#pragma GCC visibility pop

#pragma once

#include <weft/program.h>
#include <weft/report.h>
#include <weft/runtime.h>

#pragma GCC visibility push(default)
namespace weft {

struct RunOptions {
  Stream stream = nullptr;
  /// Scratch memory on the call's device, of at least `workspaceBytes`. If null, Weft allocates what is needed.
  void* workspace = nullptr;
  std::int64_t workspaceBytes = 0;
  /// Where a program with no tensor arguments runs. Any other runs where its arguments are.
  Device device = {};
};

/// A program that compiles itself as calls need it. Cheap to copy; any number of threads may call it at once.
///
/// Code is specialised on dtypes, stride patterns, alignment and classes of sizes, never on the values of scalars.
/// Functions made from equal programs share it, in memory and on disk.
class Function {
public:
  explicit Function(const Program& program);

  const Program& program() const;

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
  void trim(std::span<const Argument> arguments, std::span<Buffer> results, Stream stream = nullptr) const;

  /// Whether the arguments fit the signature. If so, `results` describes each result as a dense buffer with no data.
  bool accepts(std::span<const Argument> arguments, std::vector<Buffer>& results, Device otherwise = {}) const;
  /// The same, but throws the reason.
  std::vector<Buffer> describeResults(std::span<const Argument> arguments, Device otherwise = {}) const;
  /// Compiles the call's variant if need be.
  std::int64_t workspaceBytes(std::span<const Argument> arguments, std::span<const Buffer> results) const;

  // These look at the arguments' dtypes, shapes, strides and alignment only, so their data may be null. They work
  // whatever is in the cache, and for a target that this machine does not have.
  Report explain(std::span<const Argument> arguments, const Target& target) const;
  std::map<Stage, std::string> dump(std::span<const Argument> arguments, const Target& target,
                                    const std::vector<Stage>& stages) const;

private:
  struct State;
  std::shared_ptr<const State> state_;
};

/// What a device runs.
Target targetOf(Device device);
/// `cpu` for this machine's processor, or a GPU architecture from `sm_75` on.
Target parseTarget(std::string_view name);
/// The stages that can be dumped for a target here. A GPU's `asm` needs `ptxas` and `nvdisasm`.
std::vector<Stage> stagesOf(const Target& target);

/// Counts since the process started.
struct Stats {
  std::int64_t compiles = 0;
  std::int64_t diskHits = 0;
  std::int64_t launches = 0;
};
Stats stats();

std::string_view version();
/// Identifies this build of the library; it is part of every cache key.
const std::string& buildId();

} // namespace weft
#pragma GCC visibility pop

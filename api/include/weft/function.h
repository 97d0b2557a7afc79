#pragma once

#include <weft/compare.h>
#include <weft/prepared.h>
#include <weft/program.h>
#include <weft/report.h>

#pragma GCC visibility push(default)
namespace weft {

/// A program that compiles itself as calls need it. Cheap to copy; any number of threads may call it at once.
///
/// Code is specialised on dtypes, stride patterns, alignment and classes of sizes, never on the values of scalars.
/// Functions made from equal programs share it, in memory and on disk, and threads that need the same code wait for one
/// of them to compile it.
class Function : public Callable {
public:
  explicit Function(const Program& program);

  const Program& program() const;

  /// Compiles now all that calls with sizes in these ranges can need, for a target that this machine need not have. A
  /// dimension that is left out has only its example's value. A CPU target is narrowed to its x86-64 level.
  Prepared prepare(const SizeRanges& ranges, const Target& target) const;

  // These look at the arguments' dtypes, shapes, strides and alignment only, so their data may be null. They work
  // whatever is in the cache, and for a target that this machine does not have. Results are taken to be dense and
  // aligned, unless real buffers are given for them.
  Report explain(std::span<const Argument> arguments, const Target& target, std::span<const Buffer> results = {}) const;
  std::map<Stage, std::string> dump(std::span<const Argument> arguments, const Target& target,
                                    const std::vector<Stage>& stages) const;

  /// Writes a call into a folder, as `program.mlir` and a `.npy` file for each tensor, and returns the first of these.
  /// `weft run` repeats it, with the same strides and alignment, on the same kind of device.
  std::filesystem::path saveCall(const std::filesystem::path& folder, std::span<const Argument> arguments,
                                 std::span<const Buffer> results = {}) const;

  struct Difference {
    /// If its ops take several launches, the one that moves most.
    Report::Kernel kernel;
    /// Which of the kernel's tensors, and which element of it.
    std::string message;
  };
  /// Runs a call one kernel at a time, and compares what each stores with what the interpreter makes of the same
  /// inputs. It stops at the first that differs, so it leaves the results and written arguments unspecified.
  std::optional<Difference> firstDifference(std::span<const Argument> arguments, std::span<const Buffer> results,
                                            const std::function<Tolerance(DType)>& tolerance = Tolerance::of) const;
};

/// What a device runs.
Target targetOf(Device device);
/// `cpu` for this machine's processor, a level from `x86-64-v2` to `x86-64-v4`, or a GPU architecture from `sm_75` on.
Target parseTarget(std::string_view name);
/// The stages that can be dumped for a target here. A GPU's `asm` needs `ptxas` and `nvdisasm`.
std::vector<Stage> stagesOf(const Target& target);

/// The code of this many programs, those most recently made into functions, stays loaded when no function holds it.
/// That of any other is freed, unless a CUDA graph has captured it. The count starts at 1024.
void keepPrograms(std::size_t count);

/// Identifies this build of the library; it is part of every cache key.
const std::string& buildId();

} // namespace weft
#pragma GCC visibility pop

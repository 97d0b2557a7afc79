#pragma once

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
  // whatever is in the cache, and for a target that this machine does not have.
  Report explain(std::span<const Argument> arguments, const Target& target) const;
  std::map<Stage, std::string> dump(std::span<const Argument> arguments, const Target& target,
                                    const std::vector<Stage>& stages) const;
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

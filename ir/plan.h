#pragma once

#include <weft/scalar_op.h>
#include <weft/signature.h>
#include <weft/target.h>

#include "ir/layout.h"

namespace weft {

/// One line of the scalar arithmetic that is done once per call on the host instead of in every thread.
struct HostScalar {
  enum class Source : std::uint8_t { Argument, Size, Constant, Op };
  Source source = Source::Constant;
  DType dtype = DType::I64;
  ScalarOp op = ScalarOp::Cast;
  /// The argument's position, or the earlier lines that are the op's operands.
  std::vector<int> operands = {};
  Size size = {};
  Scalar constant = {};
};

/// Says how to fill one of a kernel's 8-byte parameters.
struct KernelArgument {
  enum class Kind : std::uint8_t {
    Buffer,     ///< The address of buffer `index`: arguments come first, then results, then scratch.
    Size,       ///< The value of `size`.
    Multiplier, ///< With `Shift`, the `Reciprocal` of `size`.
    Shift,
    ScalarLow, ///< The bits of host scalar `index`; `ScalarHigh` is the imaginary part of a c128.
    ScalarHigh,
    FaultFlag, ///< The address of the word through which a kernel reports a bad index.
    FaultCode, ///< What to store there for the signature's fault number `index`.
    TensorMap, ///< The launch's tensor map `index`, which is passed whole.
  };
  Kind kind = Kind::Size;
  int index = 0;
  Size size = {};

  friend bool operator==(const KernelArgument&, const KernelArgument&) = default;
};

/// Divides without dividing: for `0 <= a < 2^31`, `a / d == (2 * a * multiplier >> 32) >> shift`.
struct Reciprocal {
  explicit Reciprocal(std::int64_t divisor);
  std::uint32_t multiplier = 0;
  std::uint32_t shift = 0;
};

/// Tells a GPU's copy engine how to fetch tiles of a buffer of 2-byte elements. A tile is `lines` lines of 128 bytes,
/// at three coordinates: the element in a line, the line, and an offset from the buffer's start in units of 16 bytes.
/// What lies past `length` or `count` reads as zero.
struct TensorMap {
  int buffer = 0;
  /// The elements in a line, the number of lines, and the elements from one to the next.
  Size length, count, stride;
  int lines = 0;
};

struct Launch {
  std::string kernel;
  /// Thread blocks on a GPU; on a CPU, tasks for threads to share. None means that nothing is launched.
  Size blocks;
  /// Threads in a block, on a GPU.
  Size threads = 1;
  /// A rough count of operations, from which a CPU launch decides how many threads are worth waking.
  Size work = {};
  std::vector<KernelArgument> arguments = {};
  /// On a GPU: the bytes of shared memory that are asked for at the launch.
  std::int64_t sharedBytes = 0;
  std::vector<TensorMap> tensorMaps = {};
  /// If not 0, the blocks stay and share the work: at most one runs on each multiprocessor, in whole groups of this
  /// many.
  int persistentGroup = 0;
};

/// Machine code that can be placed at any address.
struct Image {
  /// PTX or cubins for a GPU. For a CPU, code and constants, then one 8-byte slot for each import.
  std::string bytes;
  /// Each kernel's offset; on a GPU that of its cubin, which is 0 if it is not listed.
  std::map<std::string, std::uint64_t> entries = {};
  /// For a CPU: the C library functions whose addresses fill the slots.
  std::vector<std::string> imports = {};
  /// For a cubin that may meet an older driver: the PTX that it was made from.
  std::string source = {};
};

/// How to run a program for all calls whose buffers have these layouts and whose sizes pass these guards.
struct Variant {
  std::vector<Layout> layouts; ///< One for each argument and result.
  std::vector<Condition> guards;
  std::vector<Size> scratchBytes;
  std::vector<HostScalar> scalars;
  std::vector<Launch> launches;
  Image image;
  /// It takes any strides and alignment, and serves all calls but those whose buffers are all dense and aligned.
  bool isGeneral = false;
};

/// What has been compiled of one program for one target.
struct Plan {
  std::vector<Variant> variants;
  /// For an entry of the kernel cache: all that its code depends on.
  std::string key = {};

  // The rest is set in a plan that was prepared ahead of need.
  /// Its requirements include the ranges.
  Signature signature = {};
  Target target = {};
  SizeRanges ranges = {};
  std::int64_t largestWorkspace = 0;
  /// The calls that the compiler refused, with what it said of one of them.
  struct Refusal {
    std::vector<Condition> guards;
    std::string example;
  };
  std::vector<Refusal> refusals = {};
};

inline constexpr std::int64_t scratchAlignment = 256;
/// Room for scratch buffers of these sizes, whatever the alignment of the workspace.
Size workspaceFor(const std::vector<Size>& scratchBytes);

} // namespace weft

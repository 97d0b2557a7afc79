#pragma once

#include <weft/dtype.h>
#include <weft/error.h>

#include <array>
#include <optional>
#include <string>
#include <vector>

#pragma GCC visibility push(default)
namespace weft {

/// The forms that a program takes on its way to machine code. The first four are MLIR.
enum class Stage : std::uint8_t { Input, Simplified, Fused, Kernel, Llvm, Ptx, Asm };

inline constexpr std::array<std::string_view, 7> stageNames{"input", "simplified", "fused", "kernel",
                                                            "llvm",  "ptx",        "asm"};
constexpr std::string_view toString(Stage stage) { return stageNames[static_cast<std::size_t>(stage)]; }

/// What the compiler made of a program for one example call.
struct Report {
  struct Kernel {
    std::string name;
    std::string schedule;
    /// The ops that were fused into it, and the source lines that they came from.
    std::vector<std::string> ops, locations;
    std::int64_t blocks = 0;
    /// Each tensor that it loads or stores, counted once and no larger than the kernel's positions could touch.
    std::int64_t bytes = 0;
    int indexBits = 32;
    /// Known for a GPU kernel where `ptxas` is installed.
    std::optional<int> registers = {}, spilledBytes = {};
    /// The multiplications and additions of its matrix products, with no tile skipped, and their operands' dtype.
    std::int64_t operations = 0;
    DType productType = DType::F32;
    /// It goes on with the ops of the kernel before it, as the later passes of a sort do.
    bool continues = false;
  };
  /// A tensor in memory: an argument, or what a kernel stores.
  struct Tensor {
    /// The argument or the result that it is. Empty if it only passes between kernels.
    std::string name;
    std::string type;
    /// Positions among the kernels. An argument has no writer.
    std::optional<std::size_t> writer;
    std::vector<std::size_t> readers;
    /// Why it is not computed inside its readers, if fusion had a say.
    std::string reason;
  };
  /// A place where fusion stopped: the op's result is stored and then loaded again.
  struct Refusal {
    std::string op, location, reason;
  };

  std::vector<Kernel> kernels;
  std::vector<Tensor> tensors;
  std::vector<Refusal> refusals;
  /// The calls that this variant serves, beyond having the example's stride patterns.
  std::vector<std::string> guards;
  std::int64_t scratchBytes = 0;
};

/// The table that `weft explain` prints.
std::string toString(const Report& report);
std::string toString(const Report::Kernel& kernel);
/// The kernels and the tensors between them, as a graph in Graphviz's language.
std::string toDot(const Report& report);

} // namespace weft
#pragma GCC visibility pop

#pragma once

#include <weft/report.h>
#include <weft/target.h>

#include "ir/formulas.h"
#include "ir/plan.h"

namespace weft::codegen {

/// One program, and the example call that picks its variant.
struct Request {
  std::string_view text;
  Target target;
  /// The signature's symbols and each buffer's `Layout::strideSymbol`s.
  SymbolValues example = {};
  std::vector<Layout> layouts = {};
  /// The layouts are `Layout::general`, and no guard may look at a stride.
  bool isGeneral = false;
  /// The stages whose text is wanted.
  std::vector<Stage> dumps = {};
  /// Appends the LLVM module to the PTX, as comment lines.
  bool embedLlvm = false;
  /// Tells a GPU's profilers which line of the program each instruction is from.
  bool lineTables = false;
};

/// What became of a kernel of the `fused` stage.
struct FusedKernel {
  /// Where one of its results is left: a numbered buffer, which has room for a tensor of this shape.
  struct Stored {
    std::size_t buffer;
    std::vector<std::int64_t> room;
  };
  /// Its launches. There are none if it has nothing to do.
  std::size_t first, end;
  std::vector<Stored> results;
};

struct Compiled {
  /// For a GPU, the image holds PTX.
  Variant variant;
  Report report;
  std::vector<FusedKernel> kernels;
  /// A GPU's `Stage::Asm` is not here: it takes NVIDIA's tools.
  std::map<Stage, std::string> dumps;
};

/// The program cannot run with the example's sizes, nor with any that pass these guards.
struct Refused : Error {
  Refused(const Error& cause, std::vector<Condition> guards) : Error(cause), guards(std::move(guards)) {}
  std::vector<Condition> guards;
};

Compiled compile(const Request& request);

} // namespace weft::codegen

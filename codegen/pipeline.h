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
  SymbolValues example;
  std::vector<Layout> layouts;
  /// The stages whose text is wanted.
  std::vector<Stage> dumps = {};
  /// Appends the LLVM module to the PTX, as comment lines.
  bool embedLlvm = false;
};

struct Compiled {
  /// For a GPU, the image holds PTX.
  Variant variant;
  Report report;
  /// A GPU's `Stage::Asm` is not here: it takes NVIDIA's tools.
  std::map<Stage, std::string> dumps;
};

Compiled compile(const Request& request);

} // namespace weft::codegen

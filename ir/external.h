#pragma once

#include <weft/dtype.h>

#include <vector>

namespace weft {

/// A scalar function in a user's CUDA C++, as one call uses it.
struct External {
  std::string name, source;
  std::vector<DType> operands, results;
  /// What kernels call it by. It differs if anything above does.
  std::string symbol;
};

/// For weighing such a call against memory traffic, as `instructionCost` does.
inline constexpr int externalCost = 12;

} // namespace weft

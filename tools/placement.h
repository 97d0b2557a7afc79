#pragma once

#include "tools/options.h"

namespace weft::cli {

/// A tensor, and the whole allocation that it lies in.
struct Placed {
  Buffer tensor;
  Array memory;

  /// A copy with the same strides and alignment.
  Placed copiedTo(Device device) const;
};

/// A `--layout`: strides, and how far past an aligned address the first element lies, in elements.
class Placement {
public:
  Placement(const Parameter& parameter, std::string_view text);

  /// With its strides, and a pointer that is only good for its alignment.
  Buffer describe(Buffer tensor) const;
  /// Fresh memory for a tensor of this dtype and shape, on its device.
  Placed allocate(const Buffer& tensor) const;

private:
  std::vector<std::int64_t> strides_;
  std::int64_t offset_ = 0;
};

/// By position among the arguments and then the results.
std::map<std::size_t, Placement> placementsOf(const Signature& signature, const Options& options);

} // namespace weft::cli

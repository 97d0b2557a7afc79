#pragma once

#include "tools/options.h"

namespace weft::cli {

/// A program's arguments and the memory behind them.
class Inputs {
public:
  /// Takes files, scalars and sizes from the command line. Tensors without a file get seeded random data if
  /// `withData`, and otherwise only a shape.
  Inputs(const Callable& function, const Options& options, bool withData);

  /// The same values in fresh memory.
  Inputs copiedTo(Device device) const;
  const std::vector<Argument>& arguments() const { return arguments_; }

private:
  Inputs() = default;
  void keep(std::size_t position, const Array& array);

  std::vector<Argument> arguments_;
  std::vector<Array> memory_;
};

/// Each `--size NAME=LOW..HIGH`.
SizeRanges rangesOf(const Signature& signature, const Options& options);

/// Matches each `[NAME=]FILE` to a position in `names`. Files without a name take the free positions in order.
std::map<std::size_t, std::string>
matchFiles(const std::vector<std::string>& given, const std::vector<std::string>& names, std::string_view flag,
           const std::function<std::size_t(std::size_t, const std::string&)>& filled = {});

} // namespace weft::cli

#pragma once

#include <weft/callable.h>

#include <filesystem>

#pragma GCC visibility push(default)
namespace weft {

struct Plan;

/// A program with all its code for one target and a range of sizes. It never compiles, and needs only libweft-runtime.
/// `Function::prepare` and `weft compile` make one. A plan holds machine code: trust it as you would a library.
class Prepared : public Callable {
public:
  /// The limit on a plan file.
  static constexpr std::size_t maxBytes = 1 << 30;

  /// These throw if the plan is damaged or of a later format. A call throws if its device is not the plan's target.
  static Prepared load(const std::filesystem::path& path);
  static Prepared decode(std::string_view bytes, std::string_view fileName = "<bytes>");
  /// Whether bytes start as a plan does.
  static bool isPlan(std::string_view bytes);

  /// An old file is replaced only by a whole new one.
  void save(const std::filesystem::path& path) const;
  std::string encode() const;

  const Target& target() const;
  /// Calls outside these are refused. An i64 scalar that is not listed may have any value.
  const SizeRanges& ranges() const;
  /// A workspace of this many bytes serves every call.
  std::int64_t largestWorkspace() const;
  std::size_t variantCount() const;

  explicit Prepared(Plan plan);
};

} // namespace weft
#pragma GCC visibility pop

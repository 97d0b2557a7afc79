#pragma once

#include <weft/buffer.h>
#include <weft/signature.h>

#include <filesystem>

#pragma GCC visibility push(default)
namespace weft {

/// A verified program in the `weft` dialect. Immutable, cheap to copy, safe to share between threads.
class Program {
public:
  /// The limit on a program's text.
  static constexpr std::size_t maxBytes = 64 << 20;

  /// Takes a `weft.program`, or a `func.func` of `linalg` on tensors, which it imports.
  /// Throws with the line, the column and the cause. `fileName` is only used in messages.
  static Program parse(std::string_view text, std::string_view fileName = "<text>");
  static Program load(const std::filesystem::path& path);

  const Signature& signature() const;
  /// The canonical text, which parses back to the same program.
  const std::string& text() const;
  /// The same with each op's source location.
  const std::string& textWithLocations() const;

  /// Runs the reference interpreter, which is slow, on host buffers. It writes to the results and to written arguments.
  void interpret(std::span<const Argument> arguments, std::span<const Buffer> results) const;

  struct Data;
  explicit Program(std::shared_ptr<const Data> data) : data_(std::move(data)) {}

private:
  std::shared_ptr<const Data> data_;
};

} // namespace weft
#pragma GCC visibility pop

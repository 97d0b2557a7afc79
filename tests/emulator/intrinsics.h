#pragma once

#include <string_view>

namespace weft::emulator {

struct Intrinsic {
  void* address = nullptr;
  /// Whether a call can wait for another thread.
  bool waits = false;
};

/// The host function that stands for an NVVM intrinsic, a libdevice function or one of the hooks below.
Intrinsic findIntrinsic(std::string_view name);

/// `ptr (ptr, i64 bytes, i64 alignment)`: returns the address if the access is legal, and otherwise a harmless one.
inline constexpr std::string_view checkHook = "emulator.check";
/// `ptr ()`: the start of the block's shared memory.
inline constexpr std::string_view sharedHook = "emulator.shared";
/// `void ()`: lets other threads run.
inline constexpr std::string_view pauseHook = "emulator.pause";

} // namespace weft::emulator

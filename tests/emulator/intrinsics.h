#pragma once

#include <cstdint>
#include <string_view>

namespace weft::emulator {

struct Intrinsic {
  void* address = nullptr;
  /// Whether a call can wait for another thread.
  bool waits = false;
};

template <class Function> Intrinsic plain(Function function) { return {reinterpret_cast<void*>(+function), false}; }
template <class Function> Intrinsic waiting(Function function) { return {reinterpret_cast<void*>(+function), true}; }

/// Returns the address if an access there is legal. Otherwise reports a fault, and returns a harmless one.
void* check(void* address, std::size_t bytes, std::size_t alignment);

/// The form of one whose result has several members. Each operand is in the low bytes of a word; the members are
/// packed.
using ListIntrinsic = void(const char* details, const std::uint64_t* operands, std::uint32_t* members);

/// The host function that stands for an NVVM intrinsic, a libdevice function or one of the hooks below.
Intrinsic findIntrinsic(std::string_view name);

/// `ptr (ptr, i64 bytes, i64 alignment)`: `check`.
inline constexpr std::string_view checkHook = "emulator.check";
/// `ptr ()`: the start of the block's shared memory.
inline constexpr std::string_view sharedHook = "emulator.shared";
/// `void ()`: lets other threads run.
inline constexpr std::string_view pauseHook = "emulator.pause";

} // namespace weft::emulator

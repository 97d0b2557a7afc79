#pragma once

#include <weft/size.h>

#include <span>

namespace weft {

/// Python's `//` and `%`, with 0 for a zero divisor and no trap on overflow.
constexpr std::int64_t floorRemainder(std::int64_t a, std::int64_t b) {
  if (b == 0 || b == -1)
    return 0;
  std::int64_t rest = a % b;
  return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}
constexpr std::int64_t floorDivide(std::int64_t a, std::int64_t b) {
  if (b == 0 || b == -1)
    return static_cast<std::int64_t>(static_cast<std::uint64_t>(a) * b);
  return a / b - (a % b != 0 && (a < 0) != (b < 0) ? 1 : 0);
}

/// Sizes compiled to straight-line code over an array of slots, so that a warm call evaluates them in nanoseconds.
class Formulas {
public:
  Formulas() = default;
  /// The symbols take the first slots, in order.
  explicit Formulas(std::span<const std::string> symbols);

  /// Returns the slot that will hold the size's value.
  int add(const Size& size);
  std::size_t slotCount() const { return symbolCount_ + code_.size(); }

  /// Fills the slots after the symbols. Returns false if anything overflowed 64 bits; such values have wrapped.
  bool evaluate(std::int64_t* slots) const { return evaluate(slots, symbolCount_, slotCount()); }
  /// The same for the slots from `first` to just before `end`. Each needs only those before it.
  bool evaluate(std::int64_t* slots, std::size_t first, std::size_t end) const;

private:
  enum class Op : std::uint8_t { Constant, FloorDiv, Mod, Min, Max, Multiply, AddScaled };
  struct Instruction {
    Op op;
    int left, right;
    std::int64_t constant;
  };
  int push(Instruction instruction);
  int compile(const Size& size);

  std::size_t symbolCount_ = 0;
  std::vector<Instruction> code_;
  std::map<Size, int, Size::Order> slots_;
};

using SymbolValues = std::map<std::string, std::int64_t, std::less<>>;

/// Evaluates one size directly. Throws if it overflows 64 bits.
std::int64_t evaluate(const Size& size, const SymbolValues& values);
/// Stops at the first that fails, since later ones may overflow there.
bool allHold(std::span<const Condition> conditions, const SymbolValues& values);

} // namespace weft

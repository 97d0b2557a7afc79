#include "ir/formulas.h"

#include "ir/fail.h"

#include <algorithm>
#include <utility>

namespace weft {

Formulas::Formulas(std::span<const std::string> symbols) : symbolCount_(symbols.size()) {
  for (std::size_t i = 0; i < symbols.size(); ++i)
    slots_.emplace(Size::symbol(symbols[i]), i);
}

int Formulas::add(const Size& size) {
  if (auto found = slots_.find(size); found != slots_.end())
    return found->second;
  int slot = compile(size);
  slots_.emplace(size, slot);
  return slot;
}

int Formulas::push(Instruction instruction) {
  code_.push_back(instruction);
  return static_cast<int>(slotCount()) - 1;
}

int Formulas::compile(const Size& size) {
  if (size.isConstant())
    return push({Op::Constant, 0, 0, size.constant()});
  if (Size::AtomRef atom = size.asAtom()) {
    if (atom->kind == Size::Kind::Symbol)
      bug("size {} has no value", atom->name);
    static_assert(static_cast<int>(Op::Max) == static_cast<int>(Size::Kind::Max));
    return push({static_cast<Op>(atom->kind), add(atom->left), add(atom->right), 0});
  }
  Size::Term last = size.terms().back();
  Size rest = size - Size(last);
  std::int64_t scale = std::exchange(last.coefficient, 1);
  if (rest != 0 || scale != 1)
    return push({Op::AddScaled, add(rest), add(Size(last)), scale});
  Size factor(last.factors.back());
  last.factors.pop_back();
  return push({Op::Multiply, add(Size(last)), add(factor), 0});
}

bool Formulas::evaluate(std::int64_t* slots, std::size_t first, std::size_t end) const {
  bool overflow = false;
  std::int64_t* out = slots + first;
  for (const auto& [op, left, right, constant] : std::span(code_).subspan(first - symbolCount_, end - first)) {
    switch (op) {
    case Op::Constant: *out = constant; break;
    case Op::FloorDiv: *out = floorDivide(slots[left], slots[right]); break;
    case Op::Mod: *out = floorRemainder(slots[left], slots[right]); break;
    case Op::Min: *out = std::min(slots[left], slots[right]); break;
    case Op::Max: *out = std::max(slots[left], slots[right]); break;
    case Op::Multiply: overflow |= __builtin_mul_overflow(slots[left], slots[right], out); break;
    case Op::AddScaled:
      overflow |= __builtin_mul_overflow(slots[right], constant, out);
      overflow |= __builtin_add_overflow(slots[left], *out, out);
      break;
    }
    ++out;
  }
  return !overflow;
}

std::int64_t evaluate(const Size& size, const SymbolValues& values) {
  if (size.isConstant())
    return size.constant();
  std::vector<std::string> symbols;
  std::vector<std::int64_t> slots;
  size.forEachAtom([&](const Size::AtomRef& atom) {
    if (auto found = values.find(atom->name); found != values.end()) {
      symbols.push_back(found->first);
      slots.push_back(found->second);
    }
  });
  Formulas formulas(symbols);
  int slot = formulas.add(size);
  slots.resize(formulas.slotCount());
  if (!formulas.evaluate(slots.data()))
    fail("the size {} does not fit in 64 bits", size);
  return slots[slot];
}

bool allHold(std::span<const Condition> conditions, const SymbolValues& values) {
  return std::ranges::all_of(conditions, [&](const Condition& c) { return c.passes(evaluate(c.value, values)); });
}

} // namespace weft

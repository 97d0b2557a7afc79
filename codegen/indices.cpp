#include "codegen/indices.h"

#include "codegen/arithmetic.h"

namespace weft::codegen {

using Kind = Size::Kind;

constexpr std::int64_t immediateRange = 1 << 16;

Indices::Indices(Kernel& kernel, const Space& space, bool wide)
    : kernel_(&kernel), space_(&space), facts_(space.facts()), dtype_(wide ? DType::I64 : DType::I32) {
  for (const auto& [name, buffer] : space.counts)
    bound_[name] = minimum(maximum(kernel.load(DType::I64, kernel.buffer(buffer)), 0),
                           emit(space.most(Size::symbol(name)), DType::I64));
}

void Indices::ifLaunched(Val number, const Size& blocks, llvm::function_ref<void()> body) {
  if (space_->usesCount(blocks))
    kernel_->when(number.to(dtype_) < (*this)(blocks), body);
  else
    body();
}

Size Indices::bind(const std::string& name, Val value, std::optional<Facts::Range> range) {
  bound_[name] = value;
  facts_.addVariable(name, std::move(range));
  return Size::symbol(name);
}

bool Indices::isVector(const Size& size) const {
  return size.anySymbol([&](const std::string& name) { return bound_.contains(name) && bound_.at(name).lanes(); });
}

Val Indices::host(KernelArgument::Kind kind, const Size& size, DType dtype) {
  return kernel_->parameter({.kind = kind, .size = space_->inProgramSymbols(size)}, dtype);
}

Val Indices::emit(const Size& size, DType dtype) {
  if (size.isConstant())
    return kernel_->constant(Scalar(size.constant()).cast(dtype));
  if (auto found = emitted_[dtype].find(size); found != emitted_[dtype].end())
    return found->second;
  Val value;
  if (size.constant() != 0) {
    value = emit(size.withoutConstant(), dtype) + size.constant();
  } else if (size.terms().size() == 1) {
    value = emitTerm(size.terms()[0], dtype);
  } else {
    // Neighbouring elements differ in their host terms and a vector's lanes in their vector terms. Adding those last
    // lets the rest be shared.
    auto lateness = [&](const Size::Term& term) {
      return isVector(Size(term)) ? 2 : facts_.varies(Size(term)) ? 0 : 1;
    };
    Size last(*std::ranges::max_element(size.terms().rbegin(), size.terms().rend(), {}, lateness));
    value = emit(size - last, dtype) + emit(last, dtype);
  }
  return emitted_[dtype][size] = value;
}

Val Indices::emitTerm(const Size::Term& term, DType dtype) {
  Size::Term fixed{1, {}};
  Vals varying;
  for (const Size::AtomRef& atom : term.factors)
    if (onDevice(Size(atom)))
      varying.push_back(emitAtom(atom).to(dtype));
    else
      fixed.factors.push_back(atom);
  Val value =
      fixed.factors.empty() ? emit(term.coefficient, dtype) : host(KernelArgument::Kind::Size, Size(fixed), dtype);
  if (!fixed.factors.empty() && term.coefficient != 1)
    value = value * term.coefficient;
  if (Size(term).asAtom() && !varying.empty())
    return varying[0];
  for (Val factor : varying)
    value = factor * value;
  return value;
}

Val Indices::emitAtom(const Size::AtomRef& atom) {
  if (atom->kind == Kind::Symbol)
    return bound_.at(atom->name);
  DType dtype = widthFor(Size(atom));
  if (auto found = emitted_[dtype].find(Size(atom)); found != emitted_[dtype].end())
    return found->second;
  const Size &a = atom->left, &b = atom->right;
  Val value;
  if (atom->kind == Kind::Min || atom->kind == Kind::Max) {
    value = (atom->kind == Kind::Min ? minimum : maximum)(emit(a, dtype), emit(b, dtype));
  } else if (onDevice(b) || !facts_.nonNegative(b)) {
    value =
        emitReal(atom->kind == Kind::Mod ? ScalarOp::Remainder : ScalarOp::FloorDivide, emit(a, dtype), emit(b, dtype));
  } else {
    Size divisor = facts_.simplify(max(b, 1));
    if (atom->kind == Kind::Mod)
      value = emit(a, dtype) - divide(a, divisor, dtype) * emit(divisor, dtype);
    else
      value = divisor == b ? divide(a, b, dtype) : divide(a, divisor, dtype) * emit(min(b, 1), dtype);
  }
  return emitted_[dtype][Size(atom)] = value;
}

/// Floor division by a positive size that the host knows.
Val Indices::divide(const Size& dividend, const Size& divisor, DType dtype) {
  DType bits = dtype == DType::I32 ? DType::U32 : DType::U64;
  Val a = emit(dividend, dtype);
  // For a negative a, floor(a / b) is ~(~a / b).
  Val sign = facts_.nonNegative(dividend) && !ElementGraph::usesBound(dividend) ? Val() : a >> (8 * bytesOf(dtype) - 1);
  Val magnitude = (sign ? a ^ sign : a).to(bits), quotient;
  // A larger divisor would wrap. The host's multiplier for one is 0, which gives the right quotient.
  if (dtype == DType::I64 || (divisor.isConstant() && divisor.constant() <= INT32_MAX)) {
    quotient = magnitude / emit(divisor, dtype).to(bits);
  } else {
    Val product =
        (magnitude << 1).to(DType::U64) * host(KernelArgument::Kind::Multiplier, divisor, bits).to(DType::U64);
    quotient = (product >> 32).to(bits) >> host(KernelArgument::Kind::Shift, divisor, bits);
  }
  return sign ? quotient.to(dtype) ^ sign : quotient.to(dtype);
}

Val Indices::holds(const Shape& conditions) {
  Val all;
  for (const Size& condition : conditions) {
    // Neighbouring elements differ only in the constant, which can then be part of the comparison.
    std::int64_t constant = std::abs(condition.constant()) < immediateRange ? condition.constant() : 0;
    Val one = emit(condition - constant, widthFor(condition)) >= -constant;
    all = all ? all & one : one;
  }
  return all ? all : kernel_->constant(true);
}

mlir::Value Indices::address(int buffer, DType element, const Size& offset) {

  std::int64_t immediate = std::abs(offset.constant()) < immediateRange && !isVector(offset) ? offset.constant() : 0;
  mlir::Value pointer = kernel_->advance(kernel_->buffer(buffer), element, (*this)(offset - immediate));
  return immediate ? kernel_->advance(pointer, element, kernel_->constant(immediate)) : pointer;
}

} // namespace weft::codegen

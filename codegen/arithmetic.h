#pragma once

// The code for each scalar op, as `evaluate` defines it, for any target and any number of lanes.

#include "codegen/kernel.h"

namespace weft::codegen {

/// A value of any dtype. `im` is set for complex numbers only.
struct Element {
  Val re, im = {};

  int parts() const { return im ? 2 : 1; }
  Val part(int index) const { return index ? im : re; }
};

Element emitOp(ScalarOp op, llvm::ArrayRef<Element> operands, DType result);

/// An op on real operands that all have one dtype.
Val emitReal(ScalarOp op, Val a, Val b = {});

/// `sum + a * b`
Element multiplyAdd(const Element& a, const Element& b, const Element& sum);

// The parts of `emitOp`, a file each.
Val emitCast(Val value, DType to);
Val emitTranscendental(ScalarOp op, Val a, Val b);
Element emitComplex(ScalarOp op, Element a, Element b);

} // namespace weft::codegen

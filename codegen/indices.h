#pragma once

#include "codegen/kernel.h"
#include "codegen/space.h"

namespace weft::codegen {

/// Emits sizes as kernel values. Whatever the host can compute becomes a parameter.
///
/// It remembers what it has emitted, so a branch or a loop body works on a copy.
class Indices {
public:
  Indices(Kernel& kernel, const Space& space, bool wide);

  Kernel& kernel() const { return *kernel_; }
  const Space& space() const { return *space_; }
  const Facts& facts() const { return facts_; }
  /// i32 or i64.
  DType dtype() const { return dtype_; }

  /// Names a value, which lies in the range wherever it matters, and returns it as a size.
  Size bind(const std::string& name, Val value, std::optional<Facts::Range> range);

  Val operator()(const Size& size) { return emit(size, dtype_); }
  /// The size's true value as an i64, even if it holds a run-time index that does not fit `dtype()`.
  Val exact(const Size& size) { return emit(size, widthFor(size)).to(DType::I64); }
  /// Whether all of the sizes are non-negative.
  Val holds(const Shape& conditions);
  /// Runs `body` unless counts leave fewer blocks or tasks than this one's number, though the launch has room for more.
  void ifLaunched(Val number, const Size& blocks, llvm::function_ref<void()> body);
  /// Whether the size differs from lane to lane.
  bool isVector(const Size& size) const;

  /// The address of an element. A small constant term stays apart, where it becomes an immediate offset.
  mlir::Value address(int buffer, DType element, const Size& offset);

private:
  DType widthFor(const Size& size) const { return ElementGraph::usesBound(size) ? DType::I64 : dtype_; }
  bool onDevice(const Size& size) const { return facts_.varies(size) || space_->usesCount(size); }
  Val emit(const Size& size, DType dtype);
  Val emitTerm(const Size::Term& term, DType dtype);
  Val emitAtom(const Size::AtomRef& atom);
  Val divide(const Size& dividend, const Size& divisor, DType dtype);
  Val host(KernelArgument::Kind kind, const Size& size, DType dtype);

  Kernel* kernel_;
  const Space* space_;
  Facts facts_;
  DType dtype_;
  std::map<std::string, Val> bound_;
  std::map<DType, std::map<Size, Val, Size::Order>> emitted_;
};

} // namespace weft::codegen

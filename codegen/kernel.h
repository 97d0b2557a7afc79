#pragma once

// A typed layer over MLIR's builders, so that an emitter reads like the kernel that it emits.

#include "ir/external.h"
#include "ir/plan.h"

#include <llvm/Support/SaveAndRestore.h>
#include <mlir/Dialect/LLVMIR/LLVMDialect.h>
#include <mlir/IR/Builders.h>

namespace weft::codegen {

class Kernel;

/// A real scalar in a kernel, or a vector of them. Floats narrower than f32 are held as integers of their width.
class Val {
public:
  Val() = default;
  Val(Kernel& kernel, mlir::Value value, DType dtype) : kernel_(&kernel), value_(value), dtype_(dtype) {}

  explicit operator bool() const { return kernel_ != nullptr; }
  Kernel& kernel() const { return *kernel_; }
  mlir::Value value() const { return value_; }
  DType dtype() const { return dtype_; }
  /// 0 for a scalar.
  int lanes() const;

  /// A plain conversion. A float that is out of an integer dtype's range gives an arbitrary value.
  Val to(DType dtype) const;
  /// The same bits as another dtype of the same width.
  Val as(DType dtype) const;
  Val splat(int lanes) const;
  Val operator[](int lane) const;

private:
  Kernel* kernel_ = nullptr;
  mlir::Value value_;
  DType dtype_ = DType::Bool;
};

/// A value, or a literal that takes the dtype of the values beside it.
struct Operand {
  Operand(Val value) : value(value) {}
  template <class T>
    requires std::is_arithmetic_v<T>
  Operand(T number) : literal(number) {}
  Val value;
  Scalar literal;
};

// Scalars mix with vectors. Integer `/` and `%` truncate and need a safe divisor; shifts need a count in range.
Val operator+(const Operand& a, const Operand& b);
Val operator-(const Operand& a, const Operand& b);
Val operator*(const Operand& a, const Operand& b);
Val operator/(const Operand& a, const Operand& b);
Val operator%(const Operand& a, const Operand& b);
Val operator&(const Operand& a, const Operand& b);
Val operator|(const Operand& a, const Operand& b);
Val operator^(const Operand& a, const Operand& b);
Val operator<<(const Operand& a, const Operand& b);
Val operator>>(const Operand& a, const Operand& b);
Val operator<(const Operand& a, const Operand& b);
Val operator<=(const Operand& a, const Operand& b);
inline Val operator>(const Operand& a, const Operand& b) { return b < a; }
inline Val operator>=(const Operand& a, const Operand& b) { return b <= a; }
Val equal(const Operand& a, const Operand& b);
Val operator-(Val a);
Val operator~(Val a);
inline Val isNan(Val a) { return ~equal(a, a); }
Val select(Val condition, const Operand& a, const Operand& b);
/// Calls the LLVM intrinsic of this name, whose operands and result have one type.
Val intrinsic(llvm::StringRef name, std::initializer_list<Operand> operands);
inline Val fma(const Operand& a, const Operand& b, const Operand& c) { return intrinsic("llvm.fma", {a, b, c}); }
inline Val copysign(const Operand& a, const Operand& b) { return intrinsic("llvm.copysign", {a, b}); }
inline Val sqrt(Val a) { return intrinsic("llvm.sqrt", {a}); }
inline Val countBits(Val word) { return intrinsic("llvm.ctpop", {word}); }
Val abs(Val a);
/// These propagate NaN.
Val minimum(const Operand& a, const Operand& b);
Val maximum(const Operand& a, const Operand& b);
/// Picks lanes from `a` followed by `b`.
Val pickLanes(Val a, Val b, llvm::ArrayRef<int> lanes);
/// Whether any lane of a bool is set.
Val any(Val mask);

/// Bools are bytes in memory.
inline DType memoryType(DType dtype) { return dtype == DType::Bool ? DType::U8 : dtype; }

using Vals = llvm::SmallVector<Val, 4>;

/// One function under construction. A subclass for each target supplies parameters and special instructions.
class Kernel {
public:
  Kernel(const Kernel&) = delete;
  Kernel& operator=(const Kernel&) = delete;
  virtual ~Kernel() = default;

  mlir::OpBuilder& builder() { return builder_; }
  template <class Op, class... Args> Op create(Args&&... args) {
    return Op::create(builder_, location_, std::forward<Args>(args)...);
  }
  /// Until the result goes, what is made is put down to this location, unless that is null.
  llvm::SaveAndRestore<mlir::Location> locate(const void* location) {
    return {location_, location ? mlir::Location::getFromOpaquePointer(location) : location_};
  }
  mlir::Type typeOf(DType dtype, int lanes = 0);
  Val constant(const Scalar& value, int lanes = 0);
  Val word(std::uint32_t value) { return constant(Scalar::fromBits(DType::U32, value)); }
  /// The vector 0, 1, 2, ...
  Val laneNumbers(DType dtype, int lanes);
  Val pack(llvm::ArrayRef<Val> scalars);

  /// A value that the host supplies.
  Val parameter(const KernelArgument& argument, DType dtype);
  mlir::Value pointer(const KernelArgument& argument);
  /// Adds an array on the chip, which a block or a task has to itself. Returns its buffer number: -1, then -2, and so
  /// on.
  int addLocal(std::int64_t bytes);
  /// Room for a value like this one, which LLVM keeps in registers.
  mlir::Value addVariable(Val like);
  /// The start of a buffer.
  mlir::Value buffer(int id);
  /// `base + offset` elements. A vector of offsets gives a vector of addresses.
  mlir::Value advance(mlir::Value base, DType element, Val offset);

  /// Of a scalar or a vector that is aligned to its whole size.
  Val load(DType dtype, mlir::Value address, int lanes = 0);
  void store(Val value, mlir::Value address);
  /// Combines an integer into memory that other threads may be combining into too, and returns what was there.
  Val atomic(ScalarOp op, Val value, mlir::Value address);
  /// Stores `value` there only if `expected` is, and returns what was.
  Val compareExchange(Val expected, Val value, mlir::Value address);
  /// The same value, with LLVM kept from looking into how it was made.
  Val opaque(Val value) { return assembly("", "=r,0", {value.value()}, {value.dtype()})[0]; }
  /// Inline assembly with side effects. The emulator knows it by the comment in its first line.
  Vals assembly(const std::string& code, llvm::StringRef constraints, llvm::ArrayRef<mlir::Value> operands,
                llvm::ArrayRef<DType> results = {});

  void when(Val condition, llvm::function_ref<void()> then, llvm::function_ref<void()> otherwise = nullptr);
  Vals choose(Val condition, llvm::function_ref<Vals()> then, llvm::function_ref<Vals()> otherwise);
  void loop(Val begin, Val end, const Operand& step, llvm::function_ref<void(Val)> body);
  /// A loop whose body takes and returns some values.
  Vals accumulate(Val begin, Val end, const Operand& step, Vals state, llvm::function_ref<Vals(Val, Vals)> body);
  Vals repeatWhile(const Vals& initial, llvm::function_ref<Val(const Vals&)> test,
                   llvm::function_ref<Vals(const Vals&)> step);

  /// Calls the C library function of this name, or the target's equivalent, on f32 or f64.
  virtual Val library(std::string_view name, llvm::ArrayRef<Val> operands) = 0;
  /// Each value goes in and comes out in the low bits of a 64-bit word. LLVM merges calls with the same operands.
  Val callExternal(const External& callee, llvm::ArrayRef<Val> operands, int result);
  /// The target's own instruction for an f32 function, within two units in the last place unless it is rough, or
  /// nothing.
  enum class Fast : std::uint8_t { Exp2, Exp2Flushing, ReciprocalFlushing, Rsqrt, RoughTanh, FromE4M3 };
  virtual Val fast(Fast /*function*/, Val /*x*/) { return {}; }
  /// Whether the target converts between f32 and this narrower float in one instruction.
  virtual bool converts(DType narrow) const = 0;

  /// Ends the function and returns how to fill its parameters.
  std::vector<KernelArgument> finish();

protected:
  Kernel(mlir::ModuleOp module, const std::string& name);
  /// Called with the builder at the start of the function.
  virtual mlir::Value addParameter(std::size_t slot, mlir::Type type) = 0;
  virtual mlir::Type pointerType() = 0;
  virtual mlir::Value allocateLocal(int id, std::int64_t bytes) = 0;
  Val call(const std::string& callee, llvm::ArrayRef<Val> operands);
  mlir::LLVM::LLVMFuncOp function() { return function_; }
  mlir::Value hostValue(const KernelArgument& argument, mlir::Type type);

private:
  mlir::Value atEntry(llvm::function_ref<mlir::Value()> make);
  mlir::LLVM::LLVMFuncOp declare(const std::string& name, mlir::Type result, mlir::ValueRange operands);
  Vals wrap(mlir::ValueRange values, const Vals& like);

  mlir::OpBuilder builder_;
  mlir::Location location_;
  mlir::LLVM::LLVMFuncOp function_;
  mlir::Operation* prologueEnd_ = nullptr;
  std::vector<KernelArgument> arguments_;
  std::vector<mlir::Value> parameters_, locals_;
  std::map<std::pair<Scalar, int>, mlir::Value> constants_;
};

/// Values that change as the kernel runs, for state that would otherwise pass through many loops and branches.
class Variables {
public:
  Variables(Kernel& kernel, const Vals& initial);
  Vals get() const;
  void set(const Vals& values) const;

private:
  Vals like_;
  llvm::SmallVector<mlir::Value> places_;
};

} // namespace weft::codegen

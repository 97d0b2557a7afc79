// The operators on kernel values.

#include "codegen/kernel.h"

#include <mlir/Dialect/Arith/IR/Arith.h>

namespace weft::codegen {
namespace {

namespace arith = mlir::arith;
namespace LLVM = mlir::LLVM;

/// Gives literals the dtype of the values among the operands, and all of them the same number of lanes.
Vals unify(std::initializer_list<Operand> operands, int lanes = 0) {
  Val model;
  for (const Operand& operand : operands)
    if (operand.value) {
      model = model ? model : operand.value;
      lanes = std::max(lanes, operand.value.lanes());
    }
  Vals values;
  for (const Operand& operand : operands)
    values.push_back(operand.value ? operand.value.splat(lanes)
                                   : model.kernel().constant(operand.literal.cast(model.dtype()), lanes));
  return values;
}

template <class Float, class Signed, class Unsigned = Signed> Val binary(const Operand& left, const Operand& right) {
  Vals v = unify({left, right});
  Kernel& k = v[0].kernel();
  DType dtype = v[0].dtype();
  if (isFloat(dtype))
    return {k, k.create<Float>(v[0].value(), v[1].value()), dtype};
  if (isSigned(dtype))
    return {k, k.create<Signed>(v[0].value(), v[1].value()), dtype};
  return {k, k.create<Unsigned>(v[0].value(), v[1].value()), dtype};
}

Val compare(const Operand& left, const Operand& right, arith::CmpFPredicate real, arith::CmpIPredicate withSign,
            arith::CmpIPredicate withoutSign) {
  Vals v = unify({left, right});
  Kernel& k = v[0].kernel();
  if (isFloat(v[0].dtype()))
    return {k, k.create<arith::CmpFOp>(real, v[0].value(), v[1].value()), DType::Bool};
  return {k, k.create<arith::CmpIOp>(isSigned(v[0].dtype()) ? withSign : withoutSign, v[0].value(), v[1].value()),
          DType::Bool};
}

} // namespace

int Val::lanes() const {
  auto vector = llvm::dyn_cast<mlir::VectorType>(value_.getType());
  return vector ? static_cast<int>(vector.getNumElements()) : 0;
}

Val Val::to(DType dtype) const {
  if (dtype == DType::Bool && dtype_ != DType::Bool)
    return ~equal(*this, 0);
  mlir::Type type = kernel_->typeOf(dtype, lanes());
  auto make = [&]<class Op>() { return Val(*kernel_, kernel_->create<Op>(type, value_), dtype); };
  bool grows = dtype_ == DType::Bool || bytesOf(dtype) > bytesOf(dtype_);
  if (type == value_.getType())
    return {*kernel_, value_, dtype};
  if (isFloat(dtype_) && isFloat(dtype))
    return grows ? make.operator()<arith::ExtFOp>() : make.operator()<arith::TruncFOp>();
  if (isFloat(dtype_))
    return isSigned(dtype) ? make.operator()<arith::FPToSIOp>() : make.operator()<arith::FPToUIOp>();
  if (isFloat(dtype))
    return isSigned(dtype_) ? make.operator()<arith::SIToFPOp>() : make.operator()<arith::UIToFPOp>();
  if (!grows)
    return make.operator()<arith::TruncIOp>();
  return isSigned(dtype_) ? make.operator()<arith::ExtSIOp>() : make.operator()<arith::ExtUIOp>();
}

Val Val::as(DType dtype) const {
  mlir::Type type = kernel_->typeOf(dtype, lanes());
  return {*kernel_, type == value_.getType() ? value_ : kernel_->create<arith::BitcastOp>(type, value_), dtype};
}

Val Val::splat(int count) const {
  if (count == 0 || lanes() != 0)
    return *this;
  Val single = kernel_->pack({*this});
  return pickLanes(single, single, llvm::SmallVector<int>(count, 0));
}

Val Val::operator[](int lane) const {
  if (lanes() == 0)
    return *this;
  mlir::Value position = kernel_->constant(Scalar(lane).cast(DType::I32)).value();
  return {*kernel_, kernel_->create<LLVM::ExtractElementOp>(value_, position), dtype_};
}

Val operator+(const Operand& a, const Operand& b) { return binary<arith::AddFOp, arith::AddIOp>(a, b); }
Val operator-(const Operand& a, const Operand& b) { return binary<arith::SubFOp, arith::SubIOp>(a, b); }
Val operator*(const Operand& a, const Operand& b) { return binary<arith::MulFOp, arith::MulIOp>(a, b); }
Val operator/(const Operand& a, const Operand& b) {
  return binary<arith::DivFOp, arith::DivSIOp, arith::DivUIOp>(a, b);
}
Val operator%(const Operand& a, const Operand& b) {
  return binary<arith::RemFOp, arith::RemSIOp, arith::RemUIOp>(a, b);
}
Val operator&(const Operand& a, const Operand& b) { return binary<arith::AndIOp, arith::AndIOp>(a, b); }
Val operator|(const Operand& a, const Operand& b) { return binary<arith::OrIOp, arith::OrIOp>(a, b); }
Val operator^(const Operand& a, const Operand& b) { return binary<arith::XOrIOp, arith::XOrIOp>(a, b); }
Val operator<<(const Operand& a, const Operand& b) { return binary<arith::ShLIOp, arith::ShLIOp>(a, b); }
Val operator>>(const Operand& a, const Operand& b) {
  return binary<arith::ShRUIOp, arith::ShRSIOp, arith::ShRUIOp>(a, b);
}
Val minimum(const Operand& a, const Operand& b) {
  return binary<arith::MinimumFOp, arith::MinSIOp, arith::MinUIOp>(a, b);
}
Val maximum(const Operand& a, const Operand& b) {
  return binary<arith::MaximumFOp, arith::MaxSIOp, arith::MaxUIOp>(a, b);
}

Val operator<(const Operand& a, const Operand& b) {
  return compare(a, b, arith::CmpFPredicate::OLT, arith::CmpIPredicate::slt, arith::CmpIPredicate::ult);
}
Val operator<=(const Operand& a, const Operand& b) {
  return compare(a, b, arith::CmpFPredicate::OLE, arith::CmpIPredicate::sle, arith::CmpIPredicate::ule);
}
Val equal(const Operand& a, const Operand& b) {
  return compare(a, b, arith::CmpFPredicate::OEQ, arith::CmpIPredicate::eq, arith::CmpIPredicate::eq);
}

Val operator-(Val a) {
  return isFloat(a.dtype()) ? Val(a.kernel(), a.kernel().create<arith::NegFOp>(a.value()), a.dtype()) : 0 - a;
}
Val operator~(Val a) { return a ^ -1; }

Val abs(Val a) {
  if (isFloat(a.dtype()))
    return intrinsic("llvm.fabs", {a});
  return isSigned(a.dtype()) ? maximum(a, -a) : a;
}

Val select(Val condition, const Operand& a, const Operand& b) {
  Vals v = unify({a, b}, condition.lanes());
  Kernel& k = condition.kernel();
  return {k, k.create<arith::SelectOp>(condition.value(), v[0].value(), v[1].value()), v[0].dtype()};
}

Val intrinsic(llvm::StringRef name, std::initializer_list<Operand> operands) {
  Vals v = unify(operands);
  Kernel& k = v[0].kernel();
  auto values = llvm::map_to_vector(v, [](Val value) { return value.value(); });
  return {k, k.create<LLVM::CallIntrinsicOp>(values[0].getType(), k.builder().getStringAttr(name), values).getResult(0),
          v[0].dtype()};
}

Val pickLanes(Val a, Val b, llvm::ArrayRef<int> lanes) {
  return {a.kernel(), a.kernel().create<LLVM::ShuffleVectorOp>(a.value(), b.value(), lanes), a.dtype()};
}

Val any(Val mask) {
  if (mask.lanes() == 0)
    return mask;
  Kernel& k = mask.kernel();
  return {k, k.create<LLVM::vector_reduce_or>(k.typeOf(DType::Bool), mask.value()), DType::Bool};
}

} // namespace weft::codegen

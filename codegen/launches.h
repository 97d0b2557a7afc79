#pragma once

#include <weft/report.h>

#include "codegen/backend.h"
#include "codegen/flatten.h"

#include <mlir/Dialect/LLVMIR/LLVMDialect.h>

namespace weft::codegen {

/// Turns fused kernels into functions in a module and launches in a variant. Most kernels become one launch; a long
/// reduction or sort becomes several, and a scan may need its scratch cleared first.
class Launches {
public:
  /// The variant's layouts and the scratch of its stored tensors are already set.
  Launches(Backend& backend, mlir::ModuleOp module, Guards& guards, Variant& variant, Report& report)
      : backend_(backend), module_(module), guards_(guards), variant_(variant), report_(report),
        firstScratch_(variant.scratchBytes.size()) {}

  void add(dialect::KernelOp kernel, const Storage& storage);

private:
  void emit(Space space, const std::string& name, const Report::Kernel& about);
  void emit(const std::vector<Pass>& passes, const std::string& name, const Report::Kernel& about);
  /// Returns the name of an earlier function with the same code, and removes this one, or else returns its own.
  std::string share(const std::string& name);
  int addScratch(const Size& bytes);
  int addZeroed(const Size& words, const std::string& name);

  Backend& backend_;
  mlir::ModuleOp module_;
  Guards& guards_;
  Variant& variant_;
  Report& report_;
  /// The scratch buffers from this one on pass between the launches of one kernel, and the next kernel has them again.
  std::size_t firstScratch_, nextScratch_ = 0;
  std::set<std::pair<std::size_t, std::string>> sizesHeld_;
  std::set<std::string> scalarSymbols_;
  std::multimap<std::size_t, mlir::LLVM::LLVMFuncOp> functions_;
};

} // namespace weft::codegen
